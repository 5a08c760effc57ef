"""`for_each` against a chord, far beyond a chord's sizes, and past its limit."""

from collections.abc import Iterator
from time import perf_counter

import redis

from benchmarks.lab import Lab
from benchmarks.load import Measured, burst, rounds_of
from benchmarks.meters import peak
from benchmarks.options import Options
from benchmarks.report import Table, at_least, duration, longest_call, number, ratio, size
from benchmarks.shapes import FanOut, WrongState
from benchmarks.sides.base import Setup, running
from benchmarks.sides.canvas import CanvasSide
from benchmarks.sides.celery_side import CelerySide
from benchmarks.sides.queuety import QueuetySide
from celery_queuety import QueuetyError

TARGET = 5
MOST_ITEMS = 1_000_000


def run(lab: Lab, options: Options) -> Iterator[Table]:
    canvas, ours, rows = CanvasSide(lab, Setup()), QueuetySide(lab, Setup()), []
    with running(canvas, ours):
        for side in (canvas, ours):
            with side.awake():
                burst(side.starter(FanOut(20)), FanOut(20), 4)
        for items in (1000, 10_000, 100_000):
            shape = FanOut(options.scaled(items))
            result, row = _measure(lab, ours, "`for_each`", shape, options)
            if items <= 10_000 and "canvas" in options.sides:
                baseline, baseline_row = _measure(lab, canvas, "chord", shape, options)
                gain = result.rate / baseline.rate
                row |= {"To chord": ratio(gain), "Target": at_least(TARGET, gain)}
                rows.append(baseline_row)
            rows.append(row)
        with ours.awake():
            refusal = _time_refusal(ours)
    note = (
        "Lone runs. Broker depth is the most messages seen queued or unacknowledged. "
        f"A list of {MOST_ITEMS + 1:,} items is refused {duration(refusal)} after `dispatch` is called."
    )
    yield Table("Fan-out", note, rows)


def _measure(
    lab: Lab, side: CelerySide, name: str, shape: FanOut, options: Options
) -> tuple[Measured, dict[str, str]]:
    broker = redis.Redis.from_url(side.broker_url)
    with side.awake(), peak(lambda: broker.llen("celery") + broker.hlen("unacked"), every=0.02) as depth:
        result = rounds_of(lab, side, shape, 1, options.rounds * options.seconds)
    return result, {
        "Items": f"{shape.steps:,}",
        "Side": name,
        "Items/s": number(result.rate * shape.steps),
        "Time an item": duration(1 / result.rate / shape.steps),
        "Peak memory": size(result.most("worker_memory")),
        "Broker depth": f"{depth[0]:,}",
        "Longest Redis call": longest_call(result.most("longest_call_seconds")),
    }


def _time_refusal(side: QueuetySide) -> float:
    start = side.starter(FanOut(MOST_ITEMS + 1))
    began = perf_counter()
    try:
        start()()
    except QueuetyError as error:
        if f"{MOST_ITEMS:,}" not in str(error):
            raise
        return perf_counter() - began
    raise WrongState(f"A list of more than {MOST_ITEMS:,} items was not refused.")
