"""A `parallel` that is wider than its workers.

Messages beyond what the workers can hold would only queue, and a message costs more than a quick step. So
that many branches are sent, and each branch that ends gives its turn to the next, by handoff where it can.
A timer sends all the rest once branches prove slow, a turn is dropped, or more workers arrive.
"""

from __future__ import annotations

from celery_queuety.engine import align, jobs, names
from celery_queuety.engine.records import Job, dump
from celery_queuety.engine.run import Fault, OpenRun
from celery_queuety.engine.storage import Cells
from celery_queuety.engine.transaction import Sequel, Transaction

NEVER_FED = 16
CHECK_AFTER = 1.0


def width(run: OpenRun) -> int:
    """How many branches to send at first, or 0 for all."""
    steps = run.stage.steps
    if len(steps) <= NEVER_FED or not run.tx.engine.limits.handoff or any(step.workflow for step in steps):
        return 0
    cluster = run.tx.engine.cluster
    try:
        lanes = {cluster.route(run, step)[:2] for step in steps}
    except Fault:
        return 0
    slots = cluster.slots(lanes.pop()[0])
    return slots if not lanes and slots < len(steps) else 0


def watch(run: OpenRun, sent: int, turns: int = 0) -> None:
    run.tx.index(names.TIMERS, f"feed {run.id} {run.head.visit}/{sent}/{turns}", run.tx.now + CHECK_AFTER)


def check(run: OpenRun, occasion: str) -> None:
    visit, sent, earlier = map(int, occasion.split("/"))
    if visit != run.head.visit or not run.head.entered:
        return
    turns = int(run.tx.peek(run.results_record, ["turns"])[0] or 0)
    is_brisk = earlier + sent <= turns < len(run.stage.steps) - sent
    if is_brisk and 0 < width(run) <= sent:
        watch(run, sent, turns)
    else:
        align.request(run)


def pass_turn(run: OpenRun, job: Job) -> None:
    """The store numbers the turns, so no two branches contend for the same successor."""
    sent, job.feeds = job.feeds, 0
    if not sent or not jobs.may_start(run, job):
        return
    record, steps = run.results_record, run.stage.steps
    run.tx.add(record, "turns", 1)
    run.tx.prefetch(record, ["turns"])

    def sequel(read: Cells) -> Sequel | None:
        branch = sent - 1 + int(read.get(record, {}).get("turns") or len(steps))
        if branch >= len(steps):
            return None
        unsent = jobs.new_in_stage(run, branch, steps[branch])
        unsent.feeds = sent
        known = {run.record: {"head": run.head_text}, run.jobs_record: {unsent.key: dump(unsent)}}
        return lambda tx: _start(tx, run.id, unsent), known

    run.tx.sequel = sequel


def _start(tx: Transaction, run_id: str, unsent: Job) -> None:
    run = tx.run(run_id)
    job = run and run.job(unsent.key)
    if run and job == unsent:
        jobs.start(run, job)
