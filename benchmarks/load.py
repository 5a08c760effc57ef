"""The one load pattern: start a burst of runs, wait for each, and check how each ended."""

import gc
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from benchmarks.lab import Lab
from benchmarks.meters import Usage, metered
from benchmarks.options import Options
from benchmarks.shapes import Workload, check
from benchmarks.sides.base import Side, Start


@dataclass
class Round:
    runs: int
    seconds: float
    usage: Usage


@dataclass
class Measured:
    rounds: list[Round] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        return [each.runs / each.seconds for each in self.rounds]

    @property
    def rate(self) -> float:
        return median(self.rates)

    @property
    def latency(self) -> float:
        return percentile(self.latencies, 50)

    def per_run(self, counter: str) -> float:
        return median(getattr(each.usage, counter) / each.runs for each in self.rounds)

    def most(self, gauge: str) -> float:
        return max(getattr(each.usage, gauge) for each in self.rounds)


def percentile(values: list[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def timed(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def repeat(measure: Callable[[], float], seconds: float) -> list[float]:
    """Take measurements, at least one, until they add up to `seconds`."""
    taken = [measure()]
    while sum(taken) < seconds:
        taken.append(measure())
    return taken


def burst(start: Start, shape: Workload, runs: int) -> float:
    """Return the seconds from the first dispatch to the last result."""
    began = time.perf_counter()
    waits = [start() for _ in range(runs)]
    states = [finish() for finish in waits]
    seconds = time.perf_counter() - began
    for state in states:
        check(state, shape.final, shape.title)
    return seconds


def runs_for(shape: Workload, rate: float, seconds: float) -> int:
    return max(shape.fewest_runs, round(rate * seconds))


def warm_up(start: Start, shape: Workload, seconds: float) -> int:
    """Run growing bursts, and return how many runs take about `seconds`."""
    runs = 1
    while (taken := burst(start, shape, runs)) < seconds / 4:
        runs *= 4
    return runs_for(shape, runs / taken, seconds)


def one_round(lab: Lab, side: Side, start: Start, shape: Workload, runs: int) -> Round:
    # One side's garbage is not for the next to collect.
    gc.collect()
    with metered(lab.redis.client(), side) as usage:
        seconds = burst(start, shape, runs)
    return Round(runs, seconds, usage)


def rounds_of(lab: Lab, side: Side, shape: Workload, runs: int, seconds: float) -> Measured:
    """Measure one side, which is awake, in bursts of `runs` until `seconds` are spent."""
    start, result = side.starter(shape), Measured()
    while sum(each.seconds for each in result.rounds) < seconds:
        result.rounds.append(one_round(lab, side, start, shape, runs))
    return result


def compare(
    lab: Lab, sides: dict[str, Side], shape: Workload, options: Options, lone: bool = True
) -> dict[str, Measured]:
    """Give the sides turns of about equal length, in an order that reverses each round."""
    starts = {name: side.starter(shape) for name, side in sides.items()}
    results = {name: Measured() for name in sides}
    runs = {}
    for name, side in sides.items():
        with side.awake():
            runs[name] = warm_up(starts[name], shape, options.seconds)
    order = list(sides)
    for _ in range(options.rounds):
        for name in order:
            start, result = starts[name], results[name]
            with sides[name].awake():
                result.rounds.append(one_round(lab, sides[name], start, shape, runs[name]))
                runs[name] = runs_for(shape, result.rates[-1], options.seconds)
                # Lone runs take a third as long as the rounds, so a slow one is not repeated in each.
                owed = len(result.rounds) * options.seconds / 3 - sum(result.latencies)
                if lone and owed > 0:
                    result.latencies += repeat(lambda start=start: burst(start, shape, 1), owed)
        order.reverse()
    return results
