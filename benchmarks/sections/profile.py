"""Which process spends a run's CPU time, on the shapes that are nearest to their floor."""

from collections.abc import Iterator

import psutil

from benchmarks.cases import CASES
from benchmarks.lab import Lab
from benchmarks.load import burst, warm_up
from benchmarks.options import Options
from benchmarks.report import Table, duration
from benchmarks.shapes import Shape, chain_of
from benchmarks.sides.base import Setup, Side, running
from benchmarks.sides.catalog import create_side

SHAPES = [chain_of(1), *(CASES[name].shape for name in ("1-2-1-2-1", "chain-20", "chain-200"))]


def run(lab: Lab, options: Options) -> Iterator[Table]:
    sides = {name: create_side(name, lab, Setup()) for name in ("canvas", "queuety", "no-handoff")}
    rows = []
    with running(*sides.values()):
        for shape in SHAPES:
            for name, side in sides.items():
                with side.awake():
                    spent = cpu_per_run(lab, side, shape, 3 * options.seconds)
                times = {part: duration(seconds) for part, seconds in spent.items()}
                rows.append(
                    {"Shape": shape.title, "Side": name, **times, "Total": duration(sum(spent.values()))}
                )
    yield Table("CPU time a run", "User and system time of each process, over one burst.", rows)


def cpu_per_run(lab: Lab, side: Side, shape: Shape, seconds: float) -> dict[str, float]:
    start = side.starter(shape)
    runs = warm_up(start, shape, seconds)
    main, *pool = side.processes()
    redis = psutil.Process(lab.redis.pid)
    parts = {"Client": [psutil.Process()], "Worker's main": [main], "Pool": pool, "Redis": [redis]}

    def so_far() -> dict[str, float]:
        return {part: sum(sum(each.cpu_times()[:2]) for each in group) for part, group in parts.items()}

    before = so_far()
    burst(start, shape, runs)
    return {part: (total - before[part]) / runs for part, total in so_far().items()}
