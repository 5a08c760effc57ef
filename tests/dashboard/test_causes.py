"""The calls behind the overview's groups of failures, on a real store."""

import pytest

from celery_queuety import DefinitionError, FailureGroup
from tests.dashboard import steps
from tests.support.probe import Probe
from tests.support.waiting import wait_until

CHARGE, REFUSE = (f"{steps.__name__}.{name}" for name in ("charge_card", "refuse"))


def test_groups_follow_runs_as_they_fail_are_retried_and_are_deleted(new_cluster):
    cluster = new_cluster(steps=[steps.__name__])
    cluster.start_worker(pool="threads")
    queuety = cluster.queuety
    flow = queuety.workflow("a: b").then(steps.charge_card).then(steps.refuse)
    first, second = flow.dispatch(), flow.dispatch()
    refused = flow.dispatch({"card": "valid"}, idempotency_key="k")
    late = queuety.workflow("late").wait_for_signal("never", timeout=0.01).dispatch()
    wait_until(lambda: len(queuety.list_runs(status="failed")) == 4)

    charge, refusal, timeout = queuety.count_failures()
    assert charge == FailureGroup("a: b", CHARGE, "ConnectionError", 2)
    assert refusal == FailureGroup("a: b", REFUSE, "PermanentError", 1)
    assert timeout == FailureGroup("late", None, "SignalTimeout", 1)
    assert [run.id for run in queuety.list_runs("a: b", cause=charge.cause)] == [second.id, first.id]
    assert [run.id for run in queuety.list_runs("late", cause=timeout.cause)] == [late.id]
    assert [run.id for run in queuety.list_runs("a: b", idempotency_key="k", cause=refusal.cause)] == [
        refused.id
    ]
    assert queuety.list_runs("a: b", idempotency_key="k", cause=charge.cause) == []

    for run in (first, second):
        Probe(run.id).open("bank")
    assert queuety.retry_workflow(name="a: b", cause=charge.cause, force=True) == [first.id, second.id]
    late.cancel()
    wait_until(lambda: queuety.count_failures() == [FailureGroup("a: b", REFUSE, "PermanentError", 3)])

    queuety.purge_runs(status="failed")
    assert queuety.count_failures() == []


def test_every_one_of_many_groups_is_counted(queuety):
    sizes = {f"workflow {n}": n % 3 + 1 for n in range(60)}
    for name, size in sizes.items():
        queuety.workflow(name).then(steps.refuse).dispatch_many([{}] * size)
    groups = queuety.count_failures()
    assert {group.name: group.count for group in groups} == sizes
    assert [group.count for group in groups] == sorted(sizes.values(), reverse=True)


@pytest.mark.parametrize("arguments", [{"cause": (None, "KeyError")}, {"name": "order", "cause": "KeyError"}])
def test_a_cause_needs_a_name_a_step_and_an_error(queuety, arguments):
    with pytest.raises(DefinitionError, match="cause goes with name="):
        queuety.list_runs(**arguments)
