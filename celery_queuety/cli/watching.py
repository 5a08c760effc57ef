"""`watch`, and the `--wait` of other commands."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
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

timeout_option = click.option("--timeout", type=Duration(), help="Stop waiting after this. The run goes on.")


@command("watch")
@click.argument("run")
@timeout_option
@click.option("--state", is_flag=True, help="Print the state at the end.")
def watch(queuety: Queuety, out: Output, run: str, timeout: timedelta | None, state: bool) -> Exit:
    """Show a run's progress until it ends."""
    return follow(out, queuety.find_run(run), timeout, state=state)


def follow(out: Output, run: Run, timeout: timedelta | None, *, state: bool = False, **extra: Any) -> Exit:
    on_terminal = sys.stderr.isatty()
    seen: RunInfo | None = None
    told: list[Line] = []
    try:
        for look in _looks(run, timeout):
            if isinstance(look, RunInfo):
                seen = look
            if on_terminal:
                out.redraw(tree.draw(look) if isinstance(look, RunInfo) else [[str(look)]])
                continue
            news: list[Line] = _progress(look) if isinstance(look, RunInfo) else [[str(look)]]
            for line in news:
                if line not in told:
                    out.note(f"{datetime.now():%H:%M:%S}  ", *line)
            told = news
    finally:
        if on_terminal:
            out.redraw([])
    if state or seen is not look or not seen:
        seen = run.describe(state=state)
    print_run(out, seen, **extra)
    if not seen.status.ended:
        out.note(f"Stopped waiting. The run is still {seen.status}.")
        return Exit.TIMED_OUT
    return Exit.OK if seen.status is RunStatus.COMPLETED else Exit.FAILED


def _looks(run: Run, timeout: timedelta | None) -> Iterator[RunInfo | StoreUnavailable]:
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
