"""A whole worker is killed or frozen."""

import signal

import pytest

from tests.faults import steps
from tests.faults.helpers import (
    LATE_ACKS,
    LEASE,
    POOLS,
    STEPS,
    TIMEOUT,
    attempts,
    errors,
    failure,
    start_workers,
    started,
    wait_until_held,
)
from tests.support.probe import Probe
from tests.support.waiting import wait_until


@pytest.fixture
def cluster(new_cluster):
    return new_cluster(steps=STEPS, queuety_lease=LEASE)


@pytest.mark.parametrize("acks", [{}, LATE_ACKS], ids=["early", "late"])
def test_running_and_prefetched_jobs_of_a_killed_worker_are_sent_again(cluster, acks):
    workers = start_workers(cluster, concurrency=1, **acks)
    flow = cluster.queuety.workflow("killed", backoff=0).then(steps.first)
    running = [flow.then(steps.stalls_once).dispatch(queue=pool) for pool in POOLS]
    for run in running:
        started(run, "stalls")
    waiting = {pool: flow.dispatch(queue=pool) for pool in POOLS}
    wait_until_held(cluster, [waiting["prefork"], waiting["threads"]])
    for worker in workers.values():
        worker.kill()

    cluster.start_worker("-Q", ",".join(POOLS), pool="threads", **acks)
    for run in running:
        assert run.get(TIMEOUT) == {"first": True, "start": 2}
        assert (attempts(run, "first"), attempts(run, "stalls")) == ([1], [1, 2])
        assert errors(run) == ["WorkerLostError"]
    for run in waiting.values():
        assert run.get(TIMEOUT) == {"first": True}
        assert attempts(run, "first") == [1]


def test_a_step_that_always_kills_its_worker_is_buried_with_that_reason(cluster):
    cluster.start_worker("-Q", "elsewhere", pool="solo")
    worker = cluster.start_worker(pool="solo")
    flow = cluster.queuety.workflow("poison", max_attempts=2, backoff=0).then(steps.kills)
    run = flow.dispatch({"victim": "worker"})
    worker.wait(TIMEOUT)
    worker.launch().wait(TIMEOUT)
    assert failure(run) == f"WorkerLostError: The worker {worker.hostname} was lost while it ran the step."
    assert attempts(run, "kills") == [1, 2]

    cluster.queuety.retry_workflow(run.id, state={"victim": None})
    worker.launch()
    assert run.get(TIMEOUT) == {"victim": None}


def test_a_frozen_workers_result_is_discarded(cluster):
    frozen = cluster.start_worker()
    flow = cluster.queuety.workflow("frozen", backoff=0).then(steps.gated).then(steps.last)
    run = flow.dispatch()
    started(run, "gated")
    frozen.signal_group(signal.SIGSTOP)
    cluster.start_worker(pool="threads")
    started(run, "gated", 2)

    Probe(run.id).open(1)
    frozen.signal_group(signal.SIGCONT)
    frozen.wait_for_log("attempt 1 is discarded", timeout=TIMEOUT)
    assert run.describe().state == {}
    Probe(run.id).open(2)
    assert run.get(TIMEOUT) == {"start": 2, "last": True}
    assert attempts(run, "last") == [1]


def test_a_cold_shutdown_is_a_lost_worker_and_not_a_revoke(cluster):
    workers = start_workers(cluster, ("prefork", "gevent"))
    flow = cluster.queuety.workflow("cold", backoff=0).then(steps.stalls_once)
    runs = [flow.dispatch(queue=pool) for pool in workers]
    for run, worker in zip(runs, workers.values(), strict=True):
        started(run, "stalls")
        worker.signal(signal.SIGQUIT)
    wait_until(lambda: not any(worker.running for worker in workers.values()), "the workers to exit")
    cluster.start_worker("-Q", "prefork,gevent", pool="threads")
    assert [run.get(TIMEOUT) for run in runs] == [{"start": 2}] * 2
    assert [errors(run) for run in runs] == [["WorkerLostError"]] * 2
