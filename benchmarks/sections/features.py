"""One line for each feature, beside two plain steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks import features
from benchmarks.features import FEATURES, INITIAL, Feature
from benchmarks.lab import Lab
from benchmarks.load import compare
from benchmarks.options import Options
from benchmarks.report import Table, duration, number
from benchmarks.sides.base import Finish, Setup, Start, running
from benchmarks.sides.queuety import QueuetySide


class FeatureSide(QueuetySide):
    def starter(self, feature: Feature) -> Start:
        workflow = feature.build(self.queuety.workflow(feature.title))

        def start() -> Finish:
            run = workflow.dispatch(INITIAL)
            feature.after_dispatch(run)
            return partial(feature.finish, workflow, run)

        return start


def run(lab: Lab, options: Options) -> Iterator[Table]:
    side, rows = FeatureSide(lab, Setup(settings={"imports": [features.__name__]})), []
    brief = replace(options, rounds=1, seconds=options.seconds / 2)
    with running(side):
        for feature in FEATURES:
            (result,) = compare(lab, {"queuety": side}, feature, brief).values()
            rows.append(
                {
                    "A run with": feature.title,
                    "Runs/s": number(result.rate),
                    "Lone p50": duration(result.latency),
                }
            )
    note = (
        f"One round of about {brief.seconds:g} s each. A sleep ends at the workers' next look at the timers."
    )
    yield Table("Features", note, rows)
