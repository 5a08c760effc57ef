"""Features that meet in awkward ways."""

import pytest
from celery import shared_task

from celery_queuety import Goto, WorkflowFailed, step
from celery_queuety.testing import Sandbox
from tests.support.app import create_app


@step
def release(state):
    pass


@step(compensate=release)
def hold(state):
    pass


@step(max_attempts=1)
def ship(state):
    if state.get("bad"):
        raise ValueError("no address")


@step
def charge(state):
    pass


@step(optional=True)
def stray(state):
    return Goto("nowhere")


@shared_task
def send(template, user_id):
    return [template, user_id]


send_step = step(send)


@pytest.fixture
def queuety():
    return create_app(broker_url="memory://").queuety


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


def test_a_rewind_leaves_a_discarded_childs_undo_to_a_later_cancel(queuety, sandbox):
    child = queuety.workflow("booking").then(hold).then(ship)
    run = queuety.workflow("trip").then(child, label="book").wait_for_signal("paid").dispatch({"bad": True})

    queuety.retry_workflow(run.id, from_label="book", state={"bad": False})
    assert (len(sandbox.calls(hold)), len(sandbox.calls(release))) == (2, 0)

    run.cancel()
    assert (run.status, len(sandbox.calls(release))) == ("cancelled", 2)


def test_an_optional_default_applies_to_a_child_as_a_whole(queuety, sandbox):
    child = queuety.workflow("child").then(ship).then(charge)

    run = queuety.workflow("parent", optional=True).then(child).dispatch({"bad": True})

    assert (run.status, sandbox.calls(charge)) == ("completed", [])


def test_a_missed_deadline_holds_children_until_the_retry(queuety, sandbox):
    child = queuety.workflow("child").sleep(100).then(charge)
    run = queuety.workflow("parent").then(child).must_complete_within(50).dispatch()

    sandbox.advance(200)
    assert (run.status, sandbox.calls(charge)) == ("failed", [])

    queuety.retry_workflow(run.id)
    sandbox.advance(1)
    assert (run.status, len(sandbox.calls(charge))) == ("completed", 1)


def test_beat_leaves_alone_a_run_that_failed_while_paused(queuety, sandbox):
    run = queuety.workflow("held").sleep(5).then(charge).must_complete_within(10).dispatch()
    run.pause()
    sandbox.advance(20)

    assert (run.status, queuety.retry_workflow(name="held")) == ("failed", [])


@pytest.mark.parametrize(("sent_after", "status"), [(2, "completed"), (6, "failed")])
def test_a_signal_to_a_paused_run_counts_only_if_it_beat_the_timeout(queuety, sandbox, sent_after, status):
    run = queuety.workflow("approval").wait_for_signal("ok", timeout=3).dispatch()
    run.pause()
    sandbox.advance(sent_after)
    run.signal("ok")
    sandbox.advance(10)
    run.resume()

    assert run.status == status


def test_a_run_waits_while_its_only_child_does(queuety, sandbox):
    inner = queuety.workflow("inner").wait_for_signal("ok").then(ship).sleep(5)
    run = queuety.workflow("outer").then(queuety.workflow("middle").then(inner)).dispatch()
    assert [found.id for found in queuety.list_runs(status="waiting")] == [run.id]
    while_shipping = []
    sandbox.replace(ship, lambda state: while_shipping.append(run.status))

    run.signal("ok")
    assert (while_shipping, run.status) == (["running"], "waiting")

    sandbox.advance(5)
    assert run.status == "completed"


def test_an_optional_step_that_jumps_nowhere_fails_the_run(queuety, sandbox):
    with pytest.raises(WorkflowFailed, match="nowhere"):
        queuety.workflow("stray").then(stray).then(charge).dispatch().get()


def test_an_item_never_displaces_a_parameter_that_the_state_fills(queuety, sandbox):
    mail = queuety.workflow("mail").for_each("users", send_step, result_key="sent")

    assert mail.dispatch({"users": [1], "template": "hi"}).get()["sent"] == [["hi", 1]]
    with pytest.raises(WorkflowFailed, match="item_key="):
        mail.dispatch({"users": [1], "template": "hi", "user_id": 99}).get()


@pytest.mark.parametrize("last", [charge, hold])
def test_a_cancel_reaches_the_children_of_an_optional_child_that_failed(queuety, sandbox, last):
    grandchild = queuety.workflow("grandchild").sleep(100).then(charge)
    child = step(queuety.workflow("child").parallel([grandchild, ship]), optional=True)
    run = queuety.workflow("root").then(child).wait_for_signal("go").then(last).dispatch({"bad": True})

    run.cancel()
    sandbox.advance(200)

    assert (run.status, sandbox.calls(charge)) == ("cancelled", [])
