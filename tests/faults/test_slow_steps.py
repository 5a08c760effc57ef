"""A slow step on a live worker is never started again."""

import signal

import psutil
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
    start_workers,
    started,
    wait_for_patrols,
    wait_until_held,
)
from tests.support.probe import Probe
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_until


@pytest.fixture
def broker():
    with RedisServer() as broker:
        yield broker


def test_steps_outlast_many_leases_and_then_a_warm_shutdown(new_cluster):
    cluster = new_cluster(steps=STEPS, queuety_lease=LEASE)
    workers = start_workers(cluster)
    flow = cluster.queuety.workflow("slow", backoff=0)
    runs = [flow.then(steps.gated).then(steps.last).dispatch(queue=pool) for pool in POOLS]
    gil = flow.then(steps.holds_the_gil).dispatch({"seconds": 2 * LEASE}, queue="prefork")
    for run in runs:
        started(run, "gated")
    started(gil, "gil")
    cluster.start_worker("-Q", ",".join(POOLS), pool="threads")
    wait_for_patrols(cluster, leases=1.5)
    for worker in workers.values():
        worker.signal(signal.SIGTERM)
    wait_for_patrols(cluster, leases=2)

    assert all(worker.running for worker in workers.values())
    for run in runs:
        Probe(run.id).open(1)
    assert [run.get(TIMEOUT) for run in runs] == [{"start": 1, "last": True}] * len(POOLS)
    assert [attempts(run, "gated") for run in runs] == [[1]] * len(POOLS)
    assert gil.get(TIMEOUT) and attempts(gil, "gil") == [1]
    assert [worker.wait(TIMEOUT) for worker in workers.values()] == [0] * len(POOLS)


def test_a_step_cancelled_on_a_lost_connection_is_not_started_again_until_it_has_stopped(new_cluster, broker):
    cluster = new_cluster(
        broker=broker,
        steps=STEPS,
        queuety_lease=LEASE,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        **LATE_ACKS,
    )
    start_workers(cluster, ("prefork", "gevent", "threads"))
    flow = cluster.queuety.workflow("cancelled", backoff=0)
    stoppable = [flow.then(steps.slow_to_stop).dispatch(queue=pool) for pool in ("prefork", "gevent")]
    unstoppable = flow.then(steps.gated).dispatch(queue="threads")
    for run in stoppable:
        started(run, "slow")
    started(unstoppable, "gated")

    broker.restart()
    for run in stoppable:
        Probe(run.id).wait_for("stopping")
    wait_for_patrols(cluster, leases=1.5)
    assert [attempts(run, "slow") for run in stoppable] == [[1], [1]]

    Probe(unstoppable.id).open(1)
    assert unstoppable.get(TIMEOUT) == {"start": 1}
    for run in stoppable:
        Probe(run.id).open("stop")
    assert [run.get(TIMEOUT) for run in stoppable] == [{"start": 2}] * 2
    assert [errors(run) for run in stoppable] == [["WorkerLostError"]] * 2


def test_a_step_that_reached_a_child_as_the_connection_broke_is_not_started_again(new_cluster, broker):
    cluster = new_cluster(broker=broker, steps=STEPS, queuety_lease=LEASE)
    worker = cluster.start_worker(concurrency=1)
    flow = cluster.queuety.workflow("unaccepted", backoff=0)
    flow.then(steps.first).dispatch().get(TIMEOUT)
    [child] = psutil.Process(worker.pid).children()
    wait_until(lambda: not any(cluster.app.control.inspect([worker.hostname], 30).active().values()), "rest")
    child.suspend()
    run = flow.then(steps.gated).dispatch()
    wait_until_held(cluster, [run])
    broker.kill()
    worker.wait_for_log("Cannot connect")
    child.resume()
    started(run, "gated")
    broker.start()
    wait_for_patrols(cluster, leases=1.5)
    assert errors(run) == []

    child.kill()
    Probe(run.id).open(2)
    assert run.get(TIMEOUT) == {"start": 2}
