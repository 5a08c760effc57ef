import pytest

from celery_queuety import WorkflowFailed
from tests.frameworks.steps import broken, first, flaky, kills_its_worker
from tests.support.probe import Probe
from tests.support.waiting import TIMEOUT

MODULES = ["tests.frameworks.with_sentry", "tests.frameworks.steps"]


@pytest.fixture(scope="module")
def cluster(open_cluster):
    with open_cluster(steps=MODULES, queuety_handoff=60, queuety_lease=2) as cluster:
        cluster.start_worker(concurrency=1)
        yield cluster


@pytest.fixture
def event_of(cluster):
    """Waits for a run to fail, and returns the only event that the test has caused."""
    probe = Probe("sentry")
    earlier = probe.count("events")

    def event_of(run):
        with pytest.raises(WorkflowFailed):
            run.get(TIMEOUT)
        probe.wait_for("events", earlier + 1)
        # This passes through both the sweeper and the pool, after whatever else they had to report.
        cluster.queuety.workflow("afterwards").then(first).dispatch(countdown=0.01).get(TIMEOUT)
        (event,) = probe.records("events")[earlier:]
        assert event["tags"]["queuety.run_id"] == run.id
        return event["tags"], event["exception"]["values"][-1]

    return event_of


def test_a_burial_is_one_event_with_a_stack_and_failed_attempts_are_none(cluster, event_of):
    tags, exception = event_of(cluster.queuety.workflow("orders").then(flaky).then(broken).dispatch())
    assert (tags["queuety.workflow"], tags["queuety.step"]) == ("orders", broken.name)
    assert exception["type"] == "ValueError"
    assert exception["stacktrace"]["frames"][-1]["function"] == "broken"


def test_the_burial_of_a_handed_off_step_is_one_event(cluster, event_of):
    run = cluster.queuety.workflow("orders", max_attempts=1).then(first).then(flaky).dispatch()
    tags, exception = event_of(run)
    assert (tags["queuety.step"], exception["type"]) == (flaky.name, "ConnectionError")
    assert len({job.task_id for job in run.describe().jobs}) == 1


def test_a_burial_for_a_lost_worker_is_one_event(cluster, event_of):
    cluster.launch_worker("--queues=doomed", pool="solo")
    run = cluster.queuety.workflow("orders").then(kills_its_worker).dispatch(queue="doomed")
    tags, exception = event_of(run)
    assert (tags["queuety.step"], exception["type"]) == (kills_its_worker.name, "WorkerLostError")


def test_a_failure_that_is_no_steps_is_one_event(cluster, event_of):
    tags, exception = event_of(
        cluster.queuety.workflow("late").sleep(60).must_complete_within(0.01).dispatch()
    )
    assert (tags["queuety.workflow"], exception["type"]) == ("late", "DeadlineExceeded")
