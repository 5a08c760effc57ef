import pytest

from celery_queuety import DefinitionError, Finish, WorkflowFailed, WorkflowNotFound, WorkflowStateError, step
from tests.features.steps import a, b, c, d, hook, undo_a, undo_b, undo_c


def child_of(queuety, run, position=0):
    return queuety.get_run([job.child_id for job in run.describe().jobs if job.child_id][position])


def test_a_child_starts_from_the_snapshot_and_only_what_it_wrote_merges_back(flow, inner, sandbox):
    sandbox.replace(c, {"shared": "from c"})
    run = flow.parallel([inner.then(a).then(b), c]).dispatch({"shared": "old"})
    assert sandbox.ran[-1] == b
    assert sandbox.calls(b)[0].state == {"shared": "old", "a": "done"}
    assert run.get() == {"shared": "from c", "a": "done", "b": "done"}


def test_a_result_key_holds_what_the_child_wrote(flow, inner):
    assert flow.then(step(inner.then(a), result_key="out")).dispatch({"n": 1}).get()["out"] == {"a": "done"}


def test_each_item_gets_a_child_of_its_own(flow, inner, sandbox):
    sandbox.replace(a, lambda state: {"seen": state["page"]})
    workflow = flow.for_each("pages", inner.then(a), result_key="out", item_key="page")
    assert workflow.dispatch({"pages": [5, 6]}).get() == {"pages": [5, 6], "out": [{"seen": 5}, {"seen": 6}]}


def test_finish_ends_only_the_child(flow, inner, sandbox):
    sandbox.replace(a, Finish({"early": True}))
    assert flow.then(inner.then(a).then(b)).then(c).dispatch().get() == {"early": True, "c": "done"}


def test_a_failure_passes_up_and_a_retry_resumes_inside_the_child(flow, inner, queuety, sandbox):
    sandbox.fail(c, 3, KeyError("deep"))
    run = flow.then(inner.then(a).then(inner.then(b).then(c))).then(d).dispatch()
    with pytest.raises(WorkflowFailed) as failure:
        run.get()
    assert (failure.value.step, failure.value.error) == (c.name, "KeyError: 'deep'")

    queuety.retry_workflow(run.id)
    assert run.get() == dict.fromkeys("abcd", "done")
    assert sandbox.ran == [a, b, c, c, c, c, d]


def test_an_optional_child_that_fails_merges_nothing(flow, inner, sandbox):
    sandbox.fail(b)
    assert flow.then(step(inner.then(a).then(b), optional=True)).then(c).dispatch().get() == {"c": "done"}


def test_pause_resume_and_cancel_pass_down(flow, inner, queuety, sandbox):
    run = flow.then(inner.then(inner.sleep(60).then(a).on_cancel(hook))).dispatch()
    grandchild = child_of(queuety, child_of(queuety, run))
    for change, status in [(run.pause, "paused"), (run.resume, "waiting"), (run.cancel, "cancelled")]:
        change()
        assert grandchild.status == status
    sandbox.advance(60)
    assert sandbox.ran == [hook]


def test_a_signal_to_the_root_reaches_a_child(flow, inner):
    run = flow.then(inner.wait_for_signal("go")).dispatch()
    run.signal("go", {"by": "root"})
    assert run.get() == {"by": "root"}


def test_undo_reaches_into_a_completed_child(flow, inner, sandbox):
    sandbox.fail(d)
    child = inner.then(step(b, compensate=undo_b)).then(step(c, compensate=undo_c))
    run = flow.then(step(a, compensate=undo_a)).then(child).then(d).compensate_on_failure().dispatch()
    assert (run.status, sandbox.ran[-3:]) == ("compensated", [undo_c, undo_b, undo_a])


def test_a_child_that_undid_itself_starts_afresh_on_a_retry(flow, inner, queuety, sandbox):
    sandbox.fail(b, 1)
    child = inner.then(step(a, compensate=undo_a)).then(step(b, max_attempts=1)).compensate_on_failure()
    run = flow.then(child).dispatch()
    queuety.retry_workflow(run.id)
    assert (run.status, sandbox.ran) == ("completed", [a, b, undo_a, a, b])


def test_a_failed_undo_fails_the_parent_even_of_an_optional_child(flow, inner, queuety, sandbox):
    sandbox.fail(b)
    sandbox.fail(undo_a)
    child = inner.then(step(a, compensate=undo_a)).then(b).compensate_on_failure()
    run = flow.then(step(child, optional=True)).then(c).dispatch()
    assert run.describe().error.step == undo_a.name

    sandbox.restore(undo_a)
    queuety.retry_workflow(run.id)
    assert (run.get(), sandbox.ran[-2:]) == ({"c": "done"}, [undo_a, c])


def test_a_child_is_retried_and_deleted_only_with_its_root(queuety, inner, sandbox):
    sandbox.fail(a)
    run = queuety.workflow("outer").then(inner.then(a)).dispatch()
    child = child_of(queuety, run)
    assert queuety.retry_workflow(name="inner") == []
    for change in (queuety.retry_workflow, queuety.purge_runs, lambda _: child.cancel()):
        with pytest.raises(WorkflowStateError, match=f"is a step of run {run.id}"):
            change(child.id)

    sandbox.restore(a)
    assert queuety.retry_workflow(name="outer") == [run.id]
    assert child.status == "completed"
    queuety.purge_runs(run.id)
    with pytest.raises(WorkflowNotFound):
        queuety.get_run(child.id)


def test_mistakes_are_refused_before_anything_runs(flow, inner):
    with pytest.raises(DefinitionError, match="'inner' has no stages"):
        flow.then(inner).dispatch()
    with pytest.raises(DefinitionError, match="max_attempts can't be set"):
        step(inner.then(a), max_attempts=2)
    with pytest.raises(DefinitionError, match="must be one step, not a workflow"):
        flow.on_failure(inner.then(a))
    nested = inner.then(a)
    for _ in range(21):
        nested = inner.then(nested)
    with pytest.raises(DefinitionError, match="nested more than 20"):
        nested.dispatch()
