"""One run at a usual size and at ten times that, and one worker process against two."""

from collections.abc import Iterator

from benchmarks.lab import Lab
from benchmarks.load import burst, compare, rounds_of
from benchmarks.options import Options
from benchmarks.report import Table, duration, longest_call, number, ratio, size
from benchmarks.shapes import DIAMOND, Shape, chain_of, parallel_of
from benchmarks.sides import message_sizes
from benchmarks.sides.base import Setup, running
from benchmarks.sides.queuety import QueuetySide


def run(lab: Lab, options: Options) -> Iterator[Table]:
    counts = [options.scaled(1000), options.scaled(10_000)]
    states = [options.scaled(1_000_000), options.scaled(10_000_000)]
    families = [
        [chain_of(count) for count in counts],
        [parallel_of(count) for count in counts],
        [Shape(f"1, 3, 1 over {size(count)}", DIAMOND.widths, count) for count in states],
    ]
    yield Table(
        "Growth",
        "Lone runs. The longest call is from Redis's SLOWLOG, and may be the broker's. "
        "Peak memory is that of the largest worker process.",
        [row for family in families for row in _family(lab, family, options)],
    )
    yield Table("Worker processes", "Runs a second, by the size of the pool.", list(_processes(lab, options)))


def _family(lab: Lab, family: list[Shape], options: Options) -> Iterator[dict[str, str]]:
    # A new worker, so that its memory is this family's doing.
    side = QueuetySide(lab, Setup(settings={"imports": [message_sizes.__name__]}))
    with running(side), side.awake():
        burst(side.starter(DIAMOND), DIAMOND, 10)
        for shape in family:
            earlier = len(message_sizes.logged_sizes(side))
            result = rounds_of(lab, side, shape, 1, options.seconds)
            yield {
                "Shape": shape.title,
                "Time a step": duration(1 / result.rate / shape.steps),
                "Redis memory a step": size(result.per_run("redis_memory") / shape.steps),
                "Peak memory": size(result.most("worker_memory")),
                "Largest message": size(max(message_sizes.logged_sizes(side)[earlier:])),
                "Longest Redis call": longest_call(result.most("longest_call_seconds")),
            }


def _processes(lab: Lab, options: Options) -> Iterator[dict[str, str]]:
    sides = {"One": QueuetySide(lab, Setup(concurrency=1)), "Two": QueuetySide(lab, Setup(concurrency=2))}
    with running(*sides.values()):
        for shape in (DIAMOND, chain_of(20)):
            results = compare(lab, sides, shape, options, lone=False)
            rates = {name: number(result.rate) for name, result in results.items()}
            yield {"Shape": shape.title, **rates, "Gain": ratio(results["Two"].rate / results["One"].rate)}
