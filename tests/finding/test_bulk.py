from datetime import timedelta

import pytest

from celery_queuety import DefinitionError, WorkflowNotFound, WorkflowStateError
from tests.support.probe import Probe
from tests.support.waiting import TIMEOUT, wait_until


def just_after_the_end_of(run):
    return run.describe().ended_at + timedelta(microseconds=2)


def test_retry_by_name_goes_by_when_runs_failed(queuety, ended, name):
    retried, early = ended(fail=True), ended(fail=True)
    edge = just_after_the_end_of(early)
    queuety.retry_workflow(retried.id)
    wait_until(lambda: retried.status == "failed", "the second failure")

    def chosen(**options):
        return queuety.retry_workflow(name=name, dry_run=True, **options)

    assert chosen() == chosen(newer_than=3600) == [retried.id, early.id]
    assert chosen(older_than=timedelta(hours=1)) == []
    assert chosen(newer_than=edge) == [retried.id]
    Probe(early.id).open("mended")
    assert queuety.retry_workflow(name=name, older_than=edge) == [early.id]
    assert early.get(timeout=TIMEOUT)["worked"]
    assert retried.status == "failed"


def test_runs_that_are_skipped_do_not_use_up_the_limit(queuety, ended, name):
    ended(fail="for good")
    first, _ = ended(fail=True), ended(fail=True)
    assert queuety.retry_workflow(name=name, limit=1) == [first.id]


def test_purge_by_filter(queuety, ended, idle, name):
    old, failed, waiting = ended(), ended(fail=True), idle.dispatch()
    edge = just_after_the_end_of(failed)
    cancelled, new = idle.dispatch(), ended()
    cancelled.cancel()
    assert queuety.purge_runs(name=name, dry_run=True) == [old.id, cancelled.id, new.id]
    assert queuety.purge_runs(name=name, older_than=edge) == [old.id]
    assert queuety.purge_runs(name=name, limit=1) == [cancelled.id]
    assert queuety.purge_runs(name=name, status="failed") == [failed.id]
    assert [run.id for run in queuety.list_runs(name)] == [new.id, waiting.id]
    with pytest.raises(WorkflowNotFound):
        queuety.find_run(failed.id)


def test_purge_refuses_what_has_not_ended(queuety, idle):
    run = idle.dispatch()
    with pytest.raises(WorkflowStateError, match="Cancel it"):
        queuety.purge_runs(run.id)
    for options in ({}, {"status": "waiting"}, {"id": run.id, "dry_run": True}):
        with pytest.raises(DefinitionError):
            queuety.purge_runs(**options)
    assert run.status == "waiting"


def test_purging_every_run_forgets_the_workflow(queuety, idle, name):
    runs = idle.dispatch_many([{}] * 210)  # more than one page of the index
    for run in runs:
        run.cancel()
    assert queuety.purge_runs(name=name) == [run.id for run in runs]
    assert name not in queuety.count_runs()
