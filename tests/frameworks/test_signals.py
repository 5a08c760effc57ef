import pytest

from celery_queuety import PermanentError, signals, step
from tests.support.app import create_app

pytestmark = pytest.mark.quick

KINDS = ("run_started", "run_completed", "run_failed", "run_cancelled", "job_buried")
queuety = create_app().queuety


@step
def work(state):
    return None


plain = queuety.workflow("plain").then(work)


@pytest.fixture
def heard():
    heard = []

    def receive(signal, sender, **details):
        heard.append((signal.name, sender, details))

    for kind in KINDS:
        getattr(signals, kind).connect(receive)
    yield heard
    for kind in KINDS:
        getattr(signals, kind).disconnect(receive)


def kinds(heard):
    return [kind for kind, _, _ in heard]


def test_a_run_starts_once_and_completes_once(sandbox, heard):
    sandbox.fail(work, times=2)
    run = plain.dispatch(idempotency_key="k")
    plain.dispatch(idempotency_key="k")
    details = {"run_id": run.id, "parent_id": None}
    assert heard == [("run_started", "plain", details), ("run_completed", "plain", details)]


def test_a_burial_fails_the_run_and_a_retry_completes_it(sandbox, heard):
    sandbox.fail(work, times=3, error=ValueError("no"))
    run = plain.dispatch()
    queuety.retry_workflow(run.id)
    assert kinds(heard) == ["run_started", "job_buried", "run_failed", "run_completed"]
    failed = {"run_id": run.id, "parent_id": None, "error": "ValueError: no"}
    assert [details for _, _, details in heard[1:3]] == [failed | {"step": work.name, "attempt": 3}, failed]


def test_cancelling_twice_signals_once(sandbox, heard):
    run = plain.sleep(60).dispatch()
    run.cancel()
    run.cancel()
    assert kinds(heard) == ["run_started", "run_cancelled"]


def test_a_child_names_its_parent_and_its_burial_is_told_once(sandbox, heard):
    sandbox.fail(work, error=PermanentError)
    run = queuety.workflow("outer").then(plain).dispatch()
    assert [(kind, sender, details["parent_id"]) for kind, sender, details in heard] == [
        ("run_started", "outer", None),
        ("run_started", "plain", run.id),
        ("job_buried", "plain", run.id),
        ("run_failed", "plain", run.id),
        ("run_failed", "outer", None),
    ]


def test_a_receiver_can_choose_a_workflow_by_name_read_the_run_and_fail_harmlessly(sandbox):
    statuses = []

    def receive(run_id, **_):
        statuses.append(queuety.get_run(run_id).status)
        raise RuntimeError("a faulty receiver")

    name = "".join(["pl", "ain"])  # equal to the workflow's name, but another object
    signals.run_completed.connect(receive, sender=name)
    try:
        assert queuety.workflow("outer").then(plain).dispatch().status == "completed"
    finally:
        signals.run_completed.disconnect(receive, sender=name)
    assert statuses == ["completed"]
