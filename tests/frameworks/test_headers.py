import pytest

from celery_queuety import DefinitionError, WorkflowFailed, step
from tests.frameworks.steps import note_headers, refuse
from tests.support.app import create_app
from tests.support.probe import Probe
from tests.support.waiting import TIMEOUT


def test_headers_reach_every_kind_of_job_and_no_other_run(new_cluster):
    cluster = new_cluster(steps=["tests.frameworks.steps"], queuety_handoff=60)
    cluster.start_worker(concurrency=1)
    workflow = cluster.queuety.workflow
    run = (
        workflow("tenants")
        .then(note_headers)
        .then(step(note_headers, compensate=note_headers))
        .parallel([note_headers, workflow("child").then(note_headers)])
        .sleep(0.01)
        .for_each("items", note_headers)
        .then(refuse)
        .on_failure(note_headers)
        .compensate_on_failure()
        .dispatch({"scope": "with headers", "items": [1, 2]}, headers={"tenant": "Müller & Co"})
    )
    with pytest.raises(WorkflowFailed):
        run.get(TIMEOUT)
    assert Probe("with headers").wait_for("headers", 8) == [["Müller & Co"] * 3] * 8
    jobs = run.describe().jobs
    assert jobs[0].task_id == jobs[1].task_id
    assert {"undo", "hook"} <= {job.kind for job in jobs}

    workflow("other").then(note_headers).dispatch({"scope": "without headers"}).get(TIMEOUT)
    assert Probe("without headers").records("headers") == [[None] * 3]


@pytest.mark.parametrize(
    "headers",
    [{"id": "x"}, {"task": "x"}, {"queuety_worker": 1}, {"a": b"x"}, {1: "x"}, {"a": "x" * 20_000}, ["a"]],
    ids=lambda headers: repr(headers)[:20],
)
def test_headers_that_would_not_arrive_as_given_are_refused(headers):
    queuety = create_app(task_always_eager=True).queuety
    with pytest.raises(DefinitionError, match="header"):
        queuety.workflow("w").then(refuse).dispatch(headers=headers)
    assert not queuety.list_runs()
