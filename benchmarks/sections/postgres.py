"""The shapes with a PostgreSQL store, against canvas with its database result backend, and DBOS."""

from collections.abc import Iterator
from dataclasses import replace

import psycopg

from benchmarks.cases import CASES, Case
from benchmarks.comparison import measure_cases, method, side_row
from benchmarks.lab import Lab
from benchmarks.load import Measured
from benchmarks.options import Options
from benchmarks.report import Table, at_least, verdict
from benchmarks.sides.base import Setup

TARGET = 2
AHEAD_OF_DBOS = [CASES[key].shape for key in ("1-3-1", "1-2-1-2-1", "chain-20", "chain-200")]


def run(lab: Lab, options: Options) -> Iterator[Table]:
    cases = [
        replace(case, setup=Setup(postgres=True), sides=("canvas", "queuety", "dbos"))
        for key, case in CASES.items()
        if key in options.shapes and case.setup == Setup()
    ]
    rows = [
        side_row(case, name, results) | {"Target": _target(case, results) if name == "queuety" else ""}
        for case, results in measure_cases(lab, cases, options)
        for name in results
    ]
    with psycopg.connect(lab.postgres.url) as connection:
        version = connection.info.parameter_status("server_version").split()[0]
    note = f"PostgreSQL {version} with durable commits. Redis is still Celery's broker."
    yield Table("Shapes on PostgreSQL", f"{method(options)} {note}", rows)


def _target(case: Case, results: dict[str, Measured]) -> str:
    rate, verdicts = results["queuety"].rate, []
    if "canvas" in results:
        verdicts.append(at_least(TARGET, rate / results["canvas"].rate))
    if "dbos" in results and case.shape in AHEAD_OF_DBOS:
        verdicts.append(verdict("ahead of DBOS", rate > results["dbos"].rate))
    return "; ".join(verdicts)
