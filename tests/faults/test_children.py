"""A pool child dies, or is killed at a time limit."""

import os
import signal

import pytest

from celery_queuety import step
from tests.faults import steps
from tests.faults.helpers import (
    ENDLESS_LEASE,
    LATE_ACKS,
    STEPS,
    TIMEOUT,
    attempts,
    errors,
    failure,
    start_workers,
    started,
)


@pytest.fixture(scope="module")
def cluster(open_cluster):
    with open_cluster(steps=STEPS, queuety_lease=ENDLESS_LEASE) as cluster:
        late = cluster.launch_worker("-Q", "late", **LATE_ACKS)
        start_workers(cluster, ("prefork", "gevent", "threads"))
        late.wait_ready()
        yield cluster


def workflow(cluster, queue, **defaults):
    return cluster.queuety.workflow("children", queue=queue, backoff=0, **defaults)


@pytest.mark.parametrize("queue", ["prefork", "late"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_child_uses_one_attempt_of_the_job_that_it_was_running(cluster, queue, number):
    run = workflow(cluster, queue).then(steps.first).then(steps.stalls_once).then(steps.last).dispatch()
    os.kill(started(run, "stalls"), number)
    assert run.get(TIMEOUT) == {"first": True, "start": 2, "last": True}
    assert [attempts(run, name) for name in ("first", "stalls", "last")] == [[1], [1, 2], [1]]
    assert errors(run) == ["WorkerLostError"]


@pytest.mark.parametrize("queue", ["prefork", "late", "gevent"])
def test_a_hard_time_limit_uses_one_attempt(cluster, queue):
    run = workflow(cluster, queue).then(step(steps.stalls_once, time_limit=2)).dispatch()
    assert run.get(TIMEOUT) == {"start": 2}
    assert attempts(run, "stalls") == [1, 2]
    assert run.history().attempts[0].error == "TimeLimitExceeded: The step passed its hard time limit of 2 s."


@pytest.mark.parametrize(
    ("queue", "victim"), [("prefork", "child"), ("late", "child"), ("prefork", "exit"), ("threads", "exit")]
)
def test_a_step_that_always_kills_its_process_is_buried_and_can_be_retried(cluster, queue, victim):
    run = workflow(cluster, queue).then(steps.first).then(steps.kills).dispatch({"victim": victim})
    assert failure(run).type == "WorkerLostError"
    assert attempts(run, "kills") == [1, 2, 3]

    cluster.queuety.retry_workflow(run.id, state={"victim": None})
    assert run.get(TIMEOUT) == {"victim": None, "first": True}
    assert attempts(run, "first") == [1]


def test_a_step_with_one_attempt_is_not_started_again_even_by_beat(cluster):
    flow = cluster.queuety.workflow("once", queue="late").then(step(steps.kills, max_attempts=1))
    run = flow.dispatch({"victim": "child"})
    assert failure(run).type == "WorkerLostError"
    assert cluster.queuety.retry_workflow(name="once") == []
    assert attempts(run, "kills") == [1]


def test_a_fresh_child_for_each_task_loses_nothing(cluster):
    cluster.start_worker("-Q", "fresh", worker_max_tasks_per_child=1)
    flow = workflow(cluster, "fresh").then(steps.first).sleep(0.01).parallel([steps.first, steps.last])
    runs = flow.dispatch_many([{}] * 6)
    assert [run.get(TIMEOUT) for run in runs] == [{"first": True, "last": True}] * 6
    processes = [started(run, "first", count) for run in runs for count in (1, 2)]
    assert len(set(processes)) == 12
    assert not any(map(errors, runs))
