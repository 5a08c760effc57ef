"""Each command, from the start of its process to its exit, on a small store and a large one."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial

from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.report import Table
from benchmarks.sides.base import Setup
from benchmarks.sides.celery_side import APP
from benchmarks.stock import MIX, NAME, Call, StockedSide, time_as_store_grows
from tests.support.worker import ROOT, celery_command

# A status in braces stands for the id of a run that has it.
COMMANDS = [
    "--help",
    "list",
    "list --counts",
    "show {completed}",
    "watch {completed}",
    "graph {completed}",
    f"dispatch {NAME}",
    "retry {failed}",
    "signal {waiting} go",
    "pause {waiting}",
    "resume {paused}",
    "cancel {waiting}",
    "purge {cancelled}",
    "metrics",
]


def run(lab: Lab, options: Options) -> Iterator[Table]:
    rows = time_as_store_grows(lab, Setup(), [1000, 100_000], options, _commands)
    note = (
        f"One run of each `celery -A app queuety` command. `--help` shows what starting Python costs. {MIX}"
    )
    yield Table("Commands", note, rows)


def _commands(side: StockedSide) -> Iterator[tuple[str, list[Call]]]:
    for command in COMMANDS:
        words = [side.runs(word[1:-1], 1)[0].id if word[0] == "{" else word for word in command.split()]
        label = " ".join("ID" if word[0] == "{" else word for word in command.split())
        yield f"`{label}`", [partial(_execute, side, *words)]
    # It asks the workers what they serve.
    with side.awake():
        yield "`doctor`", [partial(_execute, side, "doctor")]


def _execute(side: StockedSide, *words: str) -> None:
    command, env = celery_command(APP, "queuety", *words), os.environ | side.programs[0].env
    done = subprocess.run(
        command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"`{' '.join(words)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
