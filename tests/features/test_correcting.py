"""`retry_workflow` with `state=` and `from_label=`, and `history()`."""

import pytest

from celery_queuety import DefinitionError, InvalidState, WorkflowStateError, step
from tests.features.steps import a, b, c, d, double

ONCE = step(c, max_attempts=1)


@pytest.mark.parametrize(("later", "final"), [({}, "corrected"), ({"key": "later"}, "later")])
def test_a_correction_overrides_recorded_results_and_later_ones_override_it(
    flow, queuety, sandbox, later, final
):
    sandbox.replace(a, {"key": "recorded", "other": "recorded"})
    sandbox.replace(c, later)
    sandbox.fail(c, 1)
    run = flow.parallel([a, ONCE]).dispatch({"key": "old"})
    queuety.retry_workflow(run.id, state={"key": "corrected"})
    assert sandbox.calls(c)[-1].state == {"key": "corrected"}
    assert run.get() == {"key": final, "other": "recorded"}


def test_a_refused_correction_leaves_the_run_as_it_was(flow, queuety, sandbox):
    sandbox.fail(c)
    run = flow.then(ONCE).dispatch({"key": "old"})
    before = run.describe()
    for state in ({"key": "new", "bad": {1}}, ["key"]):
        with pytest.raises(InvalidState):
            queuety.retry_workflow(run.id, state=state)
    assert run.describe() == before


@pytest.mark.parametrize("nested", [False, True])
def test_the_list_under_a_started_for_each_cannot_change(flow, inner, queuety, sandbox, nested):
    sandbox.fail(double, 1)
    each = inner.for_each("numbers", step(double, max_attempts=1), result_key="doubled")
    run = (flow.then(each) if nested else each).dispatch({"numbers": [1, 2]})
    with pytest.raises(WorkflowStateError, match="so that list can't change"):
        queuety.retry_workflow(run.id, state={"numbers": [3], "other": 1})
    assert (run.status, run.describe().state) == ("failed", {"numbers": [1, 2]})

    queuety.retry_workflow(run.id, state={"numbers": [1, 2], "other": 1})
    assert run.get() == {"numbers": [1, 2], "other": 1, "doubled": [2, 4]}


def test_a_correction_reaches_children_without_becoming_their_result(flow, inner, queuety, sandbox):
    sandbox.fail(c, 1)
    child = inner.then(a).then(inner.then(ONCE))
    run = flow.for_each("items", child, result_key="out").dispatch({"items": [1], "token": "old"})
    queuety.retry_workflow(run.id, state={"token": "new", "a": "corrected"})
    assert sandbox.calls(c)[-1].state == {"items": [1], "item": 1, "token": "new", "a": "corrected"}
    assert run.get()["out"] == [{"a": "corrected", "c": "done"}]


def test_a_rewind_runs_again_from_the_label_with_the_state_as_it_was(flow, queuety, sandbox):
    sandbox.fail(c, 1)
    run = flow.then(a).then(b, label="here").parallel([d, ONCE]).dispatch()
    queuety.retry_workflow(run.id, from_label="here", state={"extra": 1})
    assert sandbox.ran == [a, b, d, c, b, d, c]
    assert sandbox.calls(b)[-1].state == {"a": "done", "extra": 1}
    assert run.status == "completed"


def test_a_rewind_lets_a_for_each_take_a_new_list(flow, queuety, sandbox):
    sandbox.fail(double, 1)
    workflow = flow.for_each("numbers", step(double, max_attempts=1), result_key="doubled", label="each")
    run = workflow.dispatch({"numbers": [1, 2]})
    queuety.retry_workflow(run.id, from_label="each", state={"numbers": [5]})
    assert run.get() == {"numbers": [5], "doubled": [10]}


def test_a_rewind_needs_a_label_that_the_run_has_reached(flow, queuety, sandbox):
    sandbox.fail(c)
    run = flow.then(ONCE, label="start").then(a, label="end").dispatch()
    with pytest.raises(DefinitionError, match=r"has no label 'strat'\. Did you mean 'start'"):
        queuety.retry_workflow(run.id, from_label="strat")
    with pytest.raises(WorkflowStateError, match="never reached the stage labelled 'end'"):
        queuety.retry_workflow(run.id, from_label="end")
    assert run.status == "failed"


def test_history_lists_every_attempt_across_retries(flow, queuety, sandbox):
    sandbox.fail(b, 3, ValueError("no"))
    run = flow.then(a).then(step(b, max_attempts=2)).dispatch()
    queuety.retry_workflow(run.id)
    attempts = run.history().attempts
    assert [(each.step, each.number, each.error) for each in attempts] == [
        (a.name, 1, None),
        *[(b.name, number, "ValueError: no") for number in (1, 2, 3)],
        (b.name, 4, None),
    ]
    times = [time for each in attempts for time in (each.queued_at, each.started_at, each.ended_at)]
    assert times == sorted(times)


def test_history_tells_who_wrote_each_key_and_which_branch_overwrote_another(flow, sandbox):
    for each in (a, b, c):
        sandbox.replace(each, {"key": each.name})
    sandbox.complete_in_order(c, b)
    run = flow.then(a).parallel([b, c]).for_each("pair", double, result_key="out").dispatch({"pair": [1, 2]})
    assert [(write.key, write.step, write.overwrote, write.conflict) for write in run.history().writes] == [
        ("key", a.name, None, False),
        ("key", c.name, a.name, False),
        ("key", b.name, c.name, True),
        ("out", double.name, None, False),
    ]
