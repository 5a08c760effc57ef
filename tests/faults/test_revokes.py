"""A job's task is revoked or terminated through Celery."""

import pytest

from tests.faults import steps
from tests.faults.helpers import (
    LEASE,
    STEPS,
    TIMEOUT,
    attempts,
    copy_of_message,
    failure,
    start_workers,
    started,
    wait_for_patrols,
)
from tests.support.probe import Probe
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def cluster(open_cluster, redis_server):
    with open_cluster(broker=redis_server, steps=STEPS, queuety_lease=LEASE) as cluster:
        cluster.workers = start_workers(cluster, ("prefork", "gevent", "threads"))
        yield cluster


def revoke(cluster, pool, run, **options):
    task_id = run.describe().jobs[-1].task_id
    destination = [cluster.workers[pool].hostname]
    assert cluster.app.control.revoke(task_id, destination=destination, reply=True, timeout=30, **options)
    return task_id


@pytest.mark.parametrize("pool", ["prefork", "gevent"])
def test_a_terminated_job_is_buried_until_a_person_retries_it(cluster, pool):
    flow = cluster.queuety.workflow(f"terminated {pool}", queue=pool, backoff=0)
    run = flow.then(steps.first).then(steps.stalls_once).dispatch()
    started(run, "stalls")
    task_id = revoke(cluster, pool, run, terminate=True)
    assert failure(run) == f"TaskRevokedError: Its task {task_id} was terminated."
    assert cluster.queuety.retry_workflow(name=flow.name) == []
    assert attempts(run, "stalls") == [1]

    cluster.queuety.retry_workflow(run.id)
    assert run.get(TIMEOUT) == {"first": True, "start": 2}
    assert attempts(run, "first") == [1]


def test_a_revoked_job_is_buried_and_never_starts_however_many_copies_of_its_message_come(cluster):
    worker, flow = cluster.workers["prefork"], cluster.queuety.workflow("revoked")
    busy = flow.then(steps.gated).dispatch_many([{}, {}], queue="prefork")
    for each in busy:
        started(each, "gated")
    run = flow.then(steps.first).dispatch(queue="later")
    copy_of_message(cluster, "later")()
    received = len(worker.log_lines("received"))
    cluster.app.control.add_consumer("later", destination=[worker.hostname])
    wait_until(lambda: len(worker.log_lines("received")) >= received + 2, "both copies to be prefetched")
    task_id = revoke(cluster, "prefork", run)
    for each in busy:
        Probe(each.id).open(1)
    assert failure(run) == f"TaskRevokedError: Its task {task_id} was revoked."
    wait_until(lambda: len(worker.log_lines("Discarding revoked task")) >= 2, "both copies to be discarded")
    assert attempts(run, "first") == []


def test_a_step_that_celery_does_not_stop_runs_to_its_end_once(cluster):
    flow = cluster.queuety.workflow("unstopped", backoff=0).then(steps.gated)
    runs = {pool: flow.dispatch(queue=pool) for pool in ("prefork", "threads")}
    for pool, run in runs.items():
        started(run, "gated")
        revoke(cluster, pool, run, terminate=pool == "threads")
    wait_for_patrols(cluster, leases=1)
    for run in runs.values():
        Probe(run.id).open(1)
        assert run.get(TIMEOUT) == {"start": 1}
        assert attempts(run, "gated") == [1]
