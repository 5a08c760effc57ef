import asyncio
import os
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import pytest
from celery import shared_task

from celery_queuety import (
    DefinitionError,
    PermanentError,
    Step,
    WorkflowFailed,
    WorkflowNotFound,
    WorkflowTimeout,
    current_step,
    step,
)
from celery_queuety.testing import Sandbox
from tests.support.app import create_app

pytestmark = pytest.mark.quick

# With no broker and no store, anything that escaped the sandbox would raise.
queuety = create_app().queuety


@step
def release(state):
    return None


@step(compensate=release)
def reserve(state):
    state["order"] = "altered"
    return {"last": "reserve"}


class Charge(Step):
    def handle(self, state):
        return {"last": "charge"}


@step
def ship(state):
    return {"last": "ship"}


@step
def double(state, item):
    return item * 2


@step
def start_shipping(state):
    return {"status_within": queuety.workflow("shipping").then(ship).dispatch().status}


@shared_task(autoretry_for=(ConnectionError,), max_retries=5)
def look_up(order):
    return order


@shared_task
def price(order):
    return 40


@shared_task
def weigh(order):
    return 1


look_up_step = step(look_up, result_key="found")
weigh_step = step(weigh, name="scales")

order = queuety.workflow("order").then(reserve).then(Charge).then(ship)
at_once = queuety.workflow("at_once").parallel([reserve, Charge, ship])


def test_dispatch_runs_the_workflow_and_the_sandbox_lists_its_steps(sandbox):
    assert order.dispatch({"order": 1}).get() == {"order": 1, "last": "ship"}
    assert sandbox.ran == [reserve, Charge, ship]
    assert sandbox.ran != [reserve, ship, Charge]
    assert f"{__name__}.Charge" in sandbox.ran
    assert release not in sandbox.ran
    assert [call.state for call in sandbox.calls(reserve)] == [{"order": 1}]


def test_each_sandbox_begins_empty_and_leaves_nothing_behind():
    with Sandbox() as first:
        first.fail(ship)
        run = order.dispatch()
        with Sandbox():
            with pytest.raises(WorkflowNotFound):
                queuety.get_run(run.id)
            assert order.dispatch().status == "completed"
        assert queuety.get_run(run.id).status == "failed"
    eager = create_app(task_always_eager=True).queuety
    eager.workflow("outside").then(release).dispatch()
    assert release not in first.ran


def test_a_stand_in_is_a_value_a_function_or_a_mock(sandbox):
    async def later(state):
        return {"by": current_step().name}

    shipper = Mock(return_value={"parcel": 7})
    sandbox.replace(reserve, {"price": Decimal("1.5"), "size": (1, 2)})
    sandbox.replace(Charge, later)
    sandbox.replace(ship, shipper)
    before = {"price": Decimal("1.5"), "size": [1, 2], "by": f"{__name__}.Charge"}
    assert order.dispatch().get() == before | {"parcel": 7}
    shipper.assert_called_once_with(before)


def test_a_stand_in_is_held_to_the_real_encoding(sandbox):
    sandbox.replace(reserve, {"tags": {"a"}})
    with pytest.raises(WorkflowFailed, match="tags"):
        order.dispatch().get()
    assert sandbox.ran == [reserve]


def test_a_step_that_only_workers_import_can_be_replaced_and_made_to_fail(sandbox):
    workflow = queuety.workflow("remote").then(step("crm.fetch", result_key="crm"))
    assert workflow.dispatch().describe().error.type == "UnknownStep"
    sandbox.fail("crm.fetch", times=1)
    assert "replace()" in workflow.dispatch().describe().error
    sandbox.replace("crm.fetch", 5)
    assert workflow.dispatch().get() == {"crm": 5}


def test_a_name_that_no_workflow_had_is_reported_at_the_end():
    with pytest.raises(DefinitionError, match=r"No step 'crm\.fecth'"), Sandbox() as sandbox:
        sandbox.fail("crm.fecth")
    with Sandbox() as sandbox:
        sandbox.replace(step("start_shipping"))
        sandbox.replace(ship)
        sandbox.replace("crm.later")
        queuety.workflow("unreached").sleep(60).then("crm.later").dispatch()
    assert "crm.later" not in sandbox.ran


def test_what_ran_is_counted_but_never_hashed_wrongly(sandbox):
    sandbox.fail(ship, times=1)
    order.dispatch()
    assert sandbox.ran.count(ship) == sandbox.ran.count(ship.name) == 2
    assert ship.name in set(map(str, sandbox.ran))
    with pytest.raises(TypeError, match="Counter"):
        set(sandbox.ran)


def test_a_task_stands_for_the_step_that_wraps_it(sandbox):
    sandbox.replace(price, 5)
    run = queuety.workflow("priced").then(step(price, result_key="price")).dispatch({"order": 1})
    assert (run.get()["price"], sandbox.ran) == (5, [price])


def test_items_reach_the_stand_in_and_the_record(sandbox):
    sandbox.replace(double, lambda state, item: -item)
    run = queuety.workflow("each").for_each("numbers", double, result_key="out").dispatch({"numbers": [1, 2]})
    assert run.get()["out"] == [-1, -2]
    assert [call.item for call in sandbox.calls(double)] == [1, 2]


def test_a_step_fails_as_often_as_asked_and_the_clock_jumps_its_backoff(sandbox):
    began = sandbox.now
    sandbox.fail(Charge, times=2)
    assert order.dispatch().status == "completed"
    assert [call.attempt for call in sandbox.calls(Charge)] == [1, 2, 3]
    assert 15 <= (sandbox.now - began).total_seconds() <= 18.1


def test_a_failed_run_is_retried_once_its_step_is_restored(sandbox):
    sandbox.fail(Charge, error=PermanentError("declined"))
    run = order.dispatch()
    assert run.describe().error == "PermanentError: declined"
    sandbox.restore(Charge)
    queuety.retry_workflow(run.id)
    assert run.status == "completed"
    assert sandbox.ran == [reserve, Charge, Charge, ship]


@pytest.mark.parametrize(
    ("error", "attempts", "status"), [(ConnectionError, 5, "completed"), (KeyError, 1, "failed")]
)
def test_an_existing_task_is_retried_by_its_own_rules(sandbox, error, attempts, status):
    sandbox.fail(look_up_step, times=4, error=error)
    assert queuety.workflow("wrapped").then(look_up_step).dispatch({"order": 1}).status == status
    assert len(sandbox.ran) == attempts


def test_undo_steps_are_listed_too(sandbox):
    sandbox.fail(ship, error=PermanentError)
    assert order.compensate_on_failure().dispatch().status == "compensated"
    assert sandbox.ran == [reserve, Charge, ship, release]


def test_eager_settings_change_nothing(sandbox):
    eager = create_app(task_always_eager=True, task_eager_propagates=True).queuety
    sandbox.fail(ship)
    assert eager.workflow("eager").then(ship).dispatch().status == "failed"


@pytest.mark.parametrize(
    ("steps", "last"), [((), "ship"), ((ship, Charge, reserve), "reserve"), ((Charge,), "charge")]
)
def test_branches_complete_in_the_chosen_order(sandbox, steps, last):
    sandbox.complete_in_order(*steps)
    assert at_once.dispatch().get()["last"] == last


def test_the_order_holds_through_a_backoff(sandbox):
    sandbox.complete_in_order(ship, reserve)
    sandbox.fail(ship, times=1)
    assert at_once.dispatch().get()["last"] == "reserve"
    assert sandbox.ran == [Charge, ship, ship, reserve]


def test_a_sleep_ends_only_when_the_clock_has_moved_enough(sandbox):
    run = queuety.workflow("later").sleep(timedelta(days=3)).then(ship).sleep(60).dispatch()
    sandbox.advance(days=2, hours=23)
    assert sandbox.ran == []
    with pytest.raises(WorkflowTimeout, match="advance"):
        run.get()
    sandbox.advance(timedelta(hours=1))
    assert (sandbox.ran, run.status) == ([ship], "waiting")
    sandbox.advance(days=400)
    assert run.status == "completed"


def test_one_long_advance_fires_timers_in_their_order(sandbox):
    workflow = queuety.workflow("late").sleep(10).then(reserve).sleep(10).then(ship).must_complete_within(15)
    run = workflow.dispatch()
    sandbox.advance(hours=1)
    assert run.describe().error.type == "DeadlineExceeded"
    assert sandbox.ran == [reserve]


def test_the_clock_starts_where_asked():
    start = datetime(2030, 1, 1, tzinfo=timezone.utc)
    with Sandbox(now=start) as sandbox:
        run = queuety.workflow("until").sleep_until("at").dispatch({"at": start + timedelta(hours=2)})
        sandbox.advance(hours=1)
        assert run.status == "waiting"
        sandbox.advance(hours=1)
        assert run.status == "completed"


def test_a_kept_backoff_waits_for_the_clock(sandbox):
    sandbox.keep_backoff()
    sandbox.fail(reserve, times=1)
    run = order.dispatch()
    sandbox.advance(4)
    assert [job.status for job in run.describe().jobs] == ["retrying"]
    sandbox.advance(2)
    assert run.status == "completed"


def test_a_signal_moves_a_run_on_and_its_timeout_fails_another(sandbox):
    workflow = queuety.workflow("approval").wait_for_signal("approved", timeout=3600).then(ship)
    answered, ignored = workflow.dispatch(), workflow.dispatch()
    answered.signal("approved", {"by": "finance"})
    sandbox.advance(hours=1)
    assert answered.get() == {"by": "finance", "last": "ship"}
    assert ignored.describe().error.type == "SignalTimeout"
    assert [run.id for run in queuety.list_runs()] == [ignored.id, answered.id]


def test_a_run_that_a_step_dispatches_starts_after_that_step(sandbox):
    assert queuety.workflow("outer").then(start_shipping).dispatch().get() == {"status_within": "running"}
    assert sandbox.ran == [start_shipping, ship]


def test_asyncio_calls_use_the_sandbox(sandbox):
    async def main():
        return await (await order.adispatch()).aget()

    assert asyncio.run(main()) == {"last": "ship"}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda sandbox: sandbox.replace("start_shipping"), "Did you mean '.*[.]start_shipping'"),
        (lambda sandbox: sandbox.fail(f"{__name__}.reserv"), "Did you mean '.*[.]reserve'"),
        (lambda sandbox: sandbox.complete_in_order("start_shipping"), "Did you mean"),
        (lambda sandbox: sandbox.replace(look_up.name), "Did you mean '.*look_up.step'"),
        (lambda sandbox: sandbox.replace(weigh), "Did you mean 'scales'"),
        (lambda sandbox: sandbox.calls("start_shipping"), "Did you mean"),
        (lambda sandbox: "no.such" in sandbox.ran, "No step 'no.such'"),
        (lambda sandbox: sandbox.replace(order), "one of the steps"),
        (lambda sandbox: sandbox.fail(ship, error="broken"), "must be an exception"),
        (lambda sandbox: sandbox.fail(ship, ValueError()), "times"),
        (lambda sandbox: sandbox.advance(days=-1), "from 0"),
        (lambda sandbox: Sandbox(now=datetime(2030, 1, 1)), "time zone"),
    ],
)
def test_misuse_is_explained(sandbox, misuse, message):
    with pytest.raises(DefinitionError, match=message):
        misuse(sandbox)


def test_a_project_gets_the_fixture_with_one_line():
    command = [sys.executable, "-m", "pytest", "-Werror", "-pno:cacheprovider", "-c", os.devnull]
    command += ["--rootdir=.", "--confcutdir=.", "checkout_tests.py"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    project = Path(__file__).parent / "pytest_project"
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
