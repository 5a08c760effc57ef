"""How late a sleeping run wakes, among many others."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from benchmarks.copying import Copier
from benchmarks.lab import Lab
from benchmarks.load import percentile
from benchmarks.options import Options
from benchmarks.report import Table, duration
from benchmarks.shapes import State, check
from benchmarks.sides.base import PATIENCE, Setup, running
from benchmarks.sides.queuety import QueuetySide
from celery_queuety import step

WAKERS = 100


@step(result_key="late")
def note_lateness(state: State) -> float:
    return time.time() - state["due"].timestamp()


def run(lab: Lab, options: Options) -> Iterator[Table]:
    side, asleep = QueuetySide(lab, Setup(settings={"imports": [__name__]})), options.scaled(100_000)
    workflow = side.queuety.workflow("sleeper").sleep_until("due").then(note_lateness)
    with running(side), side.awake():
        sleeper = workflow.dispatch({"due": datetime.now(timezone.utc) + timedelta(days=1)})
        Copier(side.queuety, [sleeper]).add(asleep - 1)
        check(side.queuety.count_runs()["sleeper"]["waiting"], asleep, "The count of sleeping runs")
        now = datetime.now(timezone.utc)
        states = [{"due": now + timedelta(seconds=1 + 3 * number / WAKERS)} for number in range(WAKERS)]
        late = [waker.get(PATIENCE)["late"] for waker in workflow.dispatch_many(states)]
    check(min(late) >= 0, True, "That no run woke early")
    row = {
        "Runs asleep": f"{asleep:,}",
        "Late by, p50": duration(percentile(late, 50)),
        "At most": duration(max(late)),
    }
    note = f"From the due time to the start of the next step, for {WAKERS} runs due over three seconds."
    yield Table("Timers", note, [row])
