"""Messages are lost, doubled, late, or only queued."""

import pytest

from tests.faults import steps
from tests.faults.helpers import (
    LEASE,
    STEPS,
    TIMEOUT,
    attempts,
    client_of,
    copy_of_message,
    errors,
    resent,
    started,
    wait_for_patrols,
    wait_until_held,
)
from tests.support.probe import Probe
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_until

BACKLOG = 200


@pytest.fixture
def cluster(new_cluster, redis_server):
    return new_cluster(broker=redis_server, steps=STEPS, queuety_lease=LEASE)


def test_runs_survive_a_purge_and_deleted_queues_where_the_broker_is_the_store(new_cluster, redis_server):
    cluster = new_cluster(broker=redis_server, store=None, steps=STEPS, queuety_lease=LEASE)
    flow = cluster.queuety.workflow("purged").parallel([steps.first, steps.last])
    purged = flow.dispatch()
    assert cluster.app.control.purge() == 2
    deleted = flow.dispatch()
    assert client_of(cluster).delete("celery", "_kombu.binding.celery") == 2
    cluster.start_worker()
    for run in (purged, deleted):
        assert run.get(TIMEOUT) == {"first": True, "last": True}
        assert (attempts(run, "first"), attempts(run, "last")) == ([1], [1])


def test_runs_survive_a_broker_that_is_down_at_dispatch_and_in_the_middle(new_cluster):
    with RedisServer() as broker:
        cluster = new_cluster(broker=broker, steps=STEPS, queuety_lease=LEASE)
        cluster.start_worker()
        flow = cluster.queuety.workflow("broker down")
        middle = flow.then(steps.gated).parallel([steps.first, steps.last]).dispatch()
        started(middle, "gated")
        broker.kill()
        dispatched = flow.then(steps.first).dispatch()
        Probe(middle.id).open(1)
        wait_until(lambda: len(middle.describe().jobs) == 3, "the next stage to open")
        broker.start()
        assert dispatched.get(TIMEOUT) == {"first": True}
        assert middle.get(TIMEOUT) == {"start": 1, "first": True, "last": True}
        assert errors(dispatched) == errors(middle) == []


def test_a_message_that_comes_twice_or_late_has_no_effect(cluster):
    flow = cluster.queuety.workflow("doubled").then(steps.gated).then(steps.last)
    run = flow.dispatch()
    send_again = copy_of_message(cluster)
    send_again()
    worker = cluster.start_worker()

    def double_and_wait(deliveries):
        send_again()
        wait_until(lambda: len(worker.log_lines("steps.gated[", "received")) == deliveries, "the copy")
        assert cluster.queuety.workflow("behind").then(steps.first).dispatch().get(TIMEOUT)

    started(run, "gated")
    double_and_wait(3)
    wait_for_patrols(cluster, leases=1)  # the copies' ends must not hide the attempt that is running
    Probe(run.id).open(1)
    assert run.get(TIMEOUT) == {"start": 1, "last": True}
    double_and_wait(4)
    cluster.queuety.purge_runs(run.id)
    double_and_wait(5)
    assert (attempts(run, "gated"), attempts(run, "last")) == ([1], [1])
    assert not worker.log_lines("ERROR")


def test_jobs_behind_a_busy_worker_or_a_rate_limit_are_not_taken_for_lost(cluster):
    cluster.launch_worker("-Q", "limited", concurrency=1, worker_prefetch_multiplier=BACKLOG)
    cluster.launch_worker(concurrency=1)
    flow = cluster.queuety.workflow("backlog")
    limited = flow.then(steps.limited).dispatch_many([{}] * BACKLOG, queue="limited")
    wait_until_held(cluster, limited[1:])
    busy = flow.then(steps.gated).dispatch()
    started(busy, "gated")
    queued = flow.then(steps.first).dispatch_many([{}] * BACKLOG)
    wait_for_patrols(cluster, leases=2)
    Probe(busy.id).open(1)
    assert all(run.get(TIMEOUT) for run in queued)
    assert resent(cluster) < BACKLOG / 10


def test_a_lost_job_is_sent_again_once_its_busy_queue_has_moved_past_it(cluster):
    flow = cluster.queuety.workflow("passed")
    lost = flow.then(steps.first).dispatch()
    cluster.app.control.purge()
    cluster.start_worker(concurrency=1, worker_prefetch_multiplier=1)
    line = [flow.then(steps.gated).dispatch() for _ in range(8)]

    def keep_the_queue_full():
        line.append(flow.then(steps.gated).dispatch())
        head = line.pop(0)
        Probe(head.id).open(1)
        head.get(TIMEOUT)
        return attempts(lost, "first")

    assert wait_until(keep_the_queue_full, "the lost job to run", TIMEOUT) == [1]
