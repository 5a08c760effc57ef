"""Each call of the Python API, and each page, on a PostgreSQL store, up to a million stored jobs."""

from collections.abc import Iterator

from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.report import Table
from benchmarks.sections.calls import api_calls
from benchmarks.sections.dashboard import pages
from benchmarks.sides.base import Setup
from benchmarks.stock import JOBS_A_RUN, MIX, REPEATS, time_as_store_grows

MOST_JOBS = 1_000_000


def run(lab: Lab, options: Options) -> Iterator[Table]:
    rows = time_as_store_grows(
        lab, Setup(postgres=True), [1000, MOST_JOBS // JOBS_A_RUN], options, api_calls, pages
    )
    note = f"The median of {REPEATS} calls, with durable commits. A run has {JOBS_A_RUN} jobs. {MIX}"
    yield Table("Calls on PostgreSQL", note, rows)
