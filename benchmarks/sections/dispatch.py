"""What starting a run costs the caller."""

from collections.abc import Callable, Iterator
from statistics import median
from time import perf_counter

from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.report import Table, at_least, duration, ratio
from benchmarks.shapes import DIAMOND, check
from benchmarks.sides.base import Finish, Setup, Side, running
from benchmarks.sides.canvas import CanvasSide
from benchmarks.sides.queuety import QueuetySide, build, waiter

BASELINE = "a loop of canvas `apply_async`"
TARGETS = {"a loop of `dispatch`": 2, "`dispatch_many`": 5}


def run(lab: Lab, options: Options) -> Iterator[Table]:
    canvas, ours = CanvasSide(lab, Setup()), QueuetySide(lab, Setup())
    few, many = options.scaled(100), options.scaled(1000)
    start_canvas, workflow = canvas.starter(DIAMOND), build(ours.queuety, DIAMOND)
    ways = {
        BASELINE: (canvas, lambda: [start_canvas() for _ in range(few)]),
        "a loop of `dispatch`": (
            ours,
            lambda: [waiter(workflow.dispatch(DIAMOND.initial)) for _ in range(few)],
        ),
        "`dispatch_many`": (
            ours,
            lambda: [waiter(run) for run in workflow.dispatch_many([DIAMOND.initial] * many)],
        ),
    }
    times = {name: [] for name in ways}
    with running(canvas, ours):
        for side in (canvas, ours):
            _time_a_run(side, lambda side=side: [side.starter(DIAMOND)()])
        for _ in range(options.rounds):
            for name, way in ways.items():
                times[name].append(_time_a_run(*way))
    rows = []
    for name, taken in times.items():
        gain = median(times[BASELINE]) / median(taken)
        target = at_least(TARGETS[name], gain) if name in TARGETS else ""
        rows.append(
            {"Call": name, "Time a run": duration(median(taken)), "To canvas": ratio(gain), "Target": target}
        )
    note = (
        f"{few:,} runs of {DIAMOND.title} in a loop and {many:,} at once, which the workers begin afterwards."
    )
    yield Table("Dispatch", note, rows)


def _time_a_run(side: Side, start_all: Callable[[], list[Finish]]) -> float:
    began = perf_counter()
    waits = start_all()
    seconds = perf_counter() - began
    with side.awake():
        for finish in waits:
            check(finish(), DIAMOND.final, DIAMOND.title)
    return seconds / len(waits)
