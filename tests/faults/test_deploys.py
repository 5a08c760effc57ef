"""A rolling deploy adds a step that old workers lack."""

from tests.faults import new_steps, steps
from tests.faults.helpers import LEASE, STEPS, TIMEOUT, attempts, errors
from tests.support.waiting import wait_until


def test_a_new_step_waits_for_a_new_worker_without_using_an_attempt(new_cluster):
    cluster = new_cluster(steps=STEPS, queuety_lease=LEASE)
    old = cluster.start_worker()
    flow = cluster.queuety.workflow("deploy", max_attempts=1)
    runs = [
        flow.then(new_steps.added).then(steps.first).dispatch(),
        flow.then(steps.first).then(new_steps.added).dispatch(),
        flow.parallel([steps.first, "tests.faults.new_steps.added"]).dispatch(),
    ]
    wait_until(
        lambda: all(len(old.log_lines(run.id, "lacks the step")) >= 2 for run in runs), "offers", TIMEOUT
    )
    cluster.start_worker(imports=[*STEPS, "tests.faults.new_steps"])
    for run in runs:
        assert run.get(TIMEOUT) == {"first": True, "added": True}
        assert (attempts(run, "added"), errors(run)) == ([1], [])
