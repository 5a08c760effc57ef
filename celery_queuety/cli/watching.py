"""`watch`, and the `--wait` of other commands."""

from __future__ import annotations

import math
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import dropwhile
from typing import Any

import click

from celery_queuety import Queuety, Run, RunInfo, RunStatus, StoreUnavailable
from celery_queuety.cli import tree, wording
from celery_queuety.cli.base import Exit, command
from celery_queuety.cli.inputs import Duration
from celery_queuety.cli.output import Line, Output
from celery_queuety.cli.showing import print_run

FIRST_PAUSE, USUAL_PAUSE = 0.02, 0.25
REST_PER_SECOND_OF_READING = 4

Look = RunInfo | StoreUnavailable

timeout_option = click.option("--timeout", type=Duration(), help="Stop waiting after this. The run goes on.")


@command("watch")
@click.argument("run")
@timeout_option
@click.option("--state", is_flag=True, help="Print the state at the end.")
def watch(queuety: Queuety, out: Output, run: str, timeout: timedelta | None, state: bool) -> Exit:
    """Show a run's progress until it ends."""
    return follow(out, queuety.find_run(run), timeout, state=state)


def follow(out: Output, run: Run, timeout: timedelta | None, *, state: bool = False, **extra: Any) -> Exit:
    display = _draw_in_place if sys.stderr.isatty() else _log_changes
    try:
        display(out, _looks(run, timeout))
    except KeyboardInterrupt:
        out.note(f"Stopped waiting. Run {run.id} goes on.")
        raise
    final = run.describe(state=state)
    print_run(out, final, **extra)
    if not final.status.ended:
        out.note(f"Stopped waiting. The run is still {final.status}.")
        return Exit.TIMED_OUT
    return Exit.OK if final.status is RunStatus.COMPLETED else Exit.FAILED


def _draw_in_place(out: Output, looks: Iterator[Look]) -> None:
    try:
        for look in looks:
            out.redraw(_fitted(look) if isinstance(look, RunInfo) else [[str(look)]])
    finally:
        out.redraw([])


def _log_changes(out: Output, looks: Iterator[Look]) -> None:
    told: list[Line] = []
    for look in looks:
        lines: list[Line] = _progress(look) if isinstance(look, RunInfo) else [[str(look)]]
        for line in lines:
            if line not in told:
                out.note(f"{datetime.now():%H:%M:%S}  ", *line)
        told = lines


def _looks(run: Run, timeout: timedelta | None) -> Iterator[Look]:
    """Until the run ends or the time is up, through any outage of the store."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout.total_seconds())
    pause = FIRST_PAUSE
    while True:
        began = time.monotonic()
        try:
            look = run.describe(state=False)
        except StoreUnavailable as error:
            yield error
        else:
            yield look
            if look.status.ended:
                return
        now = time.monotonic()
        if now >= deadline:
            return
        # A very wide run is slow to read, and watching it must not keep the store busy.
        time.sleep(min(max(pause, (now - began) * REST_PER_SECOND_OF_READING), deadline - now))
        pause = min(USUAL_PAUSE, pause * 2)


def _fitted(run: RunInfo) -> list[Line]:
    """On a screen that is too short, the stages behind the run give way."""
    lines = tree.draw(run)
    if len(lines) < shutil.get_terminal_size().lines:
        return lines
    ahead = dropwhile(lambda stage: stage.status in ("completed", "skipped"), run.stages)
    return tree.draw(replace(run, stages=tuple(ahead)))


def _progress(run: RunInfo) -> list[Line]:
    return [
        [
            f"{stage.index + 1}/{len(run.stages)} {tree.title(stage)}  ",
            wording.status(stage.status),
            f"  {stage.progress.done:,} of {stage.progress.total:,}" if stage.progress else "",
        ]
        for stage in run.stages
        if stage.status != "pending"
    ]
