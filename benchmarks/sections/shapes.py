"""Every shape on Redis, against canvas and the peers."""

from collections.abc import Iterator

from benchmarks.cases import CASES, Case
from benchmarks.comparison import measure_cases, method, side_row
from benchmarks.lab import Lab
from benchmarks.load import Measured
from benchmarks.options import Options
from benchmarks.report import Table, at_least, verdict


def run(lab: Lab, options: Options) -> Iterator[Table]:
    cases = [case for key, case in CASES.items() if key in options.shapes]
    rows = [
        side_row(case, name, results) | {"Target": _target(case, name, results)}
        for case, results in measure_cases(lab, cases, options)
        for name in results
    ]
    note = "`no-handoff` is Queuety with `queuety_handoff = 0`. DBOS keeps its data in PostgreSQL."
    yield Table("Shapes", f"{method(options)} {note}", rows)


def _target(case: Case, name: str, results: dict[str, Measured]) -> str:
    targets = {"queuety": case.target, "no-handoff": 1}
    if name not in targets or "canvas" not in results:
        return ""
    ours, canvas = results[name], results["canvas"]
    verdicts = [at_least(targets[name], ours.rate / canvas.rate)]
    if name == "queuety" and case.latency_target:
        met = ours.latency <= case.latency_target * canvas.latency
        verdicts.append(verdict(f"{case.latency_target:g}x latency", met))
    return "; ".join(verdicts)
