"""Pause, cancel, undo, hooks and deadlines."""

import pytest

from celery_queuety import WorkflowCancelled, WorkflowFailed, WorkflowStateError, current_step, step
from tests.features.steps import a, b, c, double, hook, undo_a, undo_b, undo_item

A, B = step(a, compensate=undo_a), step(b, compensate=undo_b)


def test_a_paused_run_starts_nothing_and_keeps_its_timers_and_signals(flow, sandbox):
    run = flow.sleep(60).wait_for_signal("go").then(a).dispatch()
    run.pause()
    run.signal("go")
    sandbox.advance(61)
    assert (run.status, sandbox.ran) == ("paused", [])
    run.resume()
    assert run.status == "completed"


def test_a_pause_does_not_give_a_job_more_attempts(flow, sandbox):
    sandbox.keep_backoff()
    sandbox.fail(a)
    run = flow.then(a).dispatch()
    run.pause()
    sandbox.advance(hours=1)
    assert sandbox.ran == [a]
    run.resume()
    sandbox.advance(hours=1)
    assert (run.status, sandbox.ran) == ("failed", [a, a, a])


def test_a_cancelled_run_starts_nothing_and_its_hook_runs_once(flow, sandbox):
    sandbox.keep_backoff()
    sandbox.fail(a)
    run = flow.then(a).then(b).on_cancel(hook).dispatch()
    run.cancel()
    run.cancel()
    sandbox.advance(hours=1)
    assert sandbox.ran == [a, hook]
    assert run.describe().jobs[0].status == "cancelled"
    with pytest.raises(WorkflowCancelled):
        run.get()


def test_a_failed_run_can_be_cancelled_which_undoes_it(flow, sandbox):
    sandbox.fail(c)
    run = flow.then(A).then(c).on_cancel(hook).dispatch()
    assert (run.status, undo_a in sandbox.ran) == ("failed", False)
    run.cancel()
    assert (run.status, sandbox.ran[-2:]) == ("cancelled", [undo_a, hook])


def test_what_does_not_apply_to_the_run_is_refused(flow, queuety, sandbox):
    sandbox.fail(b)
    completed, failed, cancelled = flow.then(a).dispatch(), flow.then(b).dispatch(), flow.sleep(9).dispatch()
    cancelled.cancel()
    for change, reason in [
        (completed.cancel, "is completed, so it can't be cancelled"),
        (failed.pause, "is failed, so it can't be paused"),
        (failed.resume, "not paused. Retry it instead"),
        (cancelled.resume, "is cancelled, not paused"),
        (lambda: queuety.retry_workflow(cancelled.id), "Only a failed run can be retried"),
    ]:
        with pytest.raises(WorkflowStateError, match=reason):
            change()


@pytest.mark.parametrize(("order", "undone"), [([a, b], [undo_b, undo_a]), ([b, a], [undo_a, undo_b])])
def test_a_failure_undoes_branches_newest_first(flow, queuety, sandbox, order, undone):
    sandbox.complete_in_order(*order)
    sandbox.fail(c, error=ValueError("no stock"))
    run = flow.parallel([A, B]).then(c).compensate_on_failure().dispatch()
    assert (run.status, sandbox.ran[-2:]) == ("compensated", undone)
    with pytest.raises(WorkflowFailed, match="no stock"):
        run.get()
    with pytest.raises(WorkflowStateError):
        queuety.retry_workflow(run.id)


def test_a_job_that_did_not_complete_is_not_undone(flow, sandbox):
    sandbox.fail(b)
    flow.then(A).then(B).compensate_on_failure().dispatch()
    assert sandbox.ran == [a, b, b, b, undo_a]


def test_an_undo_sees_what_its_own_job_wrote_and_why_the_run_failed(flow, sandbox):
    seen, charges = [], iter(["first", "second"])
    sandbox.replace(a, lambda state: {"charge": next(charges)})
    sandbox.replace(
        undo_a, lambda state: seen.append((state["charge"], current_step().result, current_step().failure))
    )
    sandbox.fail(c, error=ValueError("no"))
    flow.then(A).then(A).then(c).compensate_on_failure().dispatch()
    assert seen == [(charge, {"charge": charge}, "ValueError: no") for charge in ("second", "first")]


def test_each_item_is_undone_with_its_item_and_its_result(flow, sandbox):
    seen = []
    sandbox.replace(undo_item, lambda state, item: seen.append((item, current_step().result)))
    workflow = flow.for_each("numbers", step(double, compensate=undo_item)).wait_for_signal("go")
    workflow.dispatch({"numbers": [1, 2]}).cancel()
    assert seen == [(2, 4), (1, 2)]


def test_a_failed_undo_is_visible_and_a_retry_resumes_only_the_undo(flow, queuety, sandbox):
    sandbox.fail(undo_a, 3, ConnectionError("bank"))
    run = flow.then(A).then(B).wait_for_signal("go", label="wait").then(c).dispatch()
    run.cancel()
    info = run.describe()
    assert (info.status, info.undoing, info.error.step) == ("failed", True, undo_a.name)
    assert [job.status for job in info.jobs if job.kind == "undo"] == ["completed", "buried"]
    with pytest.raises(WorkflowStateError, match="can't be rewound"):
        queuety.retry_workflow(run.id, from_label="wait")
    with pytest.raises(WorkflowStateError, match="never read a signal"):
        run.signal("go")

    queuety.retry_workflow(run.id)
    assert (run.status, sandbox.ran) == ("cancelled", [a, b, undo_b, *[undo_a] * 4])


def test_a_hook_runs_once_for_each_failure_and_reads_it(flow, queuety, sandbox):
    seen = []
    sandbox.replace(
        hook, lambda state: seen.append((state, current_step().failure, current_step().failure.step))
    )
    sandbox.fail(b, error=ValueError("one"))
    sandbox.fail(c)
    run = flow.parallel([a, step(b, max_attempts=1), c]).on_failure(hook).dispatch()
    sandbox.fail(b, error=ValueError("two"))
    queuety.retry_workflow(run.id)
    assert seen == [({"a": "done"}, f"ValueError: {text}", b.name) for text in ("one", "two")]


def test_a_hook_is_retried_and_its_burial_changes_nothing_else(flow, sandbox):
    sandbox.fail(a, error=ValueError("the cause"))
    sandbox.fail(hook)
    info = flow.then(step(a, max_attempts=1)).on_failure(hook).dispatch().describe()
    assert sandbox.ran == [a, hook, hook, hook]
    assert (info.error, info.jobs[-1].kind, info.jobs[-1].status) == (
        "ValueError: the cause",
        "hook",
        "buried",
    )


def test_a_missed_deadline_fails_the_run_and_a_retry_starts_it_afresh(flow, queuety, sandbox):
    run = flow.then(a).wait_for_signal("go").must_complete_within(60).on_failure(hook).dispatch()
    for failures in (1, 2):
        sandbox.advance(59)
        assert run.status == "waiting"
        sandbox.advance(2)
        assert run.describe().error == "DeadlineExceeded: The run did not complete within 60 s."
        assert sandbox.ran == [a, *[hook] * failures]
        queuety.retry_workflow(run.id)
    run.signal("go")
    sandbox.advance(hours=1)
    assert run.status == "completed"


def test_a_deadline_begins_after_a_countdown_and_runs_through_a_pause(flow, sandbox):
    run = flow.wait_for_signal("go").must_complete_within(60).dispatch(countdown=100)
    sandbox.advance(159)
    run.pause()
    sandbox.advance(2)
    assert run.describe().error.type == "DeadlineExceeded"
