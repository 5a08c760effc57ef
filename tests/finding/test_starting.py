import json
import os
import subprocess
import sys
import uuid

import pytest

from celery_queuety import DefinitionError, InvalidState, WorkflowNotFound, step
from tests.finding.steps import note, work
from tests.support.probe import Probe
from tests.support.waiting import TIMEOUT, wait_until
from tests.support.worker import ROOT


def test_beat_dispatches_and_retries_by_name(cluster, queuety):
    schedule = {
        "start": {
            "task": "queuety.dispatch_workflow",
            "schedule": 0.2,
            "args": ["scheduled", {"fail": True}],
            "kwargs": {"idempotency_key": "once"},
        },
        "retry": {
            "task": "queuety.retry_workflow",
            "schedule": 0.2,
            "kwargs": {"name": "scheduled", "max_times": 1000, "newer_than": 3600},
        },
    }
    beat = cluster.start_beat(beat_schedule=schedule)
    run = queuety.get_run(wait_until(lambda: queuety.list_runs("scheduled"), "beat's run")[0].id)
    wait_until(lambda: run.describe().jobs[-1].attempts >= 3, "beat's retries")
    Probe(run.id).open("mended")
    wait_until(lambda: run.status == "completed", "beat's last retry")
    assert run.get() == {"fail": True, "worked": True}
    beat.kill()
    assert len(queuety.list_runs("scheduled")) == Probe(run.id).count("note") == 1


def test_register(queuety, flow, name):
    with pytest.raises(WorkflowNotFound, match="register"):
        queuety.dispatch_workflow(name)
    assert flow.register() is flow
    queuety.workflow(name).then(note).then(work).register()
    with pytest.raises(DefinitionError, match="already registered"):
        flow.then(note).register()
    assert queuety.dispatch_workflow(name, {"a": 1}).get(timeout=TIMEOUT) == {"a": 1, "worked": True}


def test_processes_that_race_for_keys_start_each_run_once(cluster, queuety):
    name, modes, keys = "raced", ("one", "one", "many"), 60
    racers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.finding.racer", name, str(len(modes)), str(keys), mode],
            env={**os.environ, **cluster.env()},
            cwd=ROOT,
            stdout=subprocess.PIPE,
        )
        for mode in modes
    ]
    answers = [json.loads(racer.communicate(timeout=2 * TIMEOUT)[0]) for racer in racers]
    for for_one_key in zip(*answers, strict=True):
        (run_id,) = {run_id for run_id, _ in for_one_key}
        assert sum(created for _, created in for_one_key) == 1
        queuety.get_run(run_id).get(timeout=TIMEOUT)
        assert Probe(run_id).count("note") == 1
    assert sum(queuety.count_runs(name)[name].values()) == keys


@pytest.mark.parametrize("fail", [False, True])
def test_a_key_holds_until_its_run_is_deleted(queuety, flow, ended, fail):
    key = uuid.uuid4()
    first = ended(key, fail=fail)
    again = flow.dispatch({"other": "state"}, idempotency_key=str(key))
    assert (again, again.created, first.created) == (first, False, True)
    assert "other" not in again.describe().state
    assert queuety.workflow("another").sleep(3600).dispatch(idempotency_key=key).created
    queuety.purge_runs(first.id)
    assert flow.dispatch(idempotency_key=key).created


def test_queue_and_priority_reach_every_job_that_sets_none(new_cluster):
    cluster = new_cluster(steps=["tests.finding.steps"])
    own = step(work, queue="own", priority=9)
    flow = cluster.queuety.workflow("routed").then(note).parallel([note, own])
    run = flow.dispatch(queue="given", priority=3)

    def received(queue):
        """The worker's next message, which is put back."""
        with cluster.app.connection_for_read() as connection:
            source = cluster.app.amqp.queues[queue](connection.default_channel)
            message = wait_until(source.get, f"a message on {queue}")
            message.requeue()
            return message.headers["task"], message.properties["priority"]

    assert received("given") == ("finding.note", 3)
    cluster.start_worker("--queues=given", pool="solo")
    Probe(run.id).wait_for("note", 2)
    assert received("own") == ("finding.work", 9)


def test_dispatch_many_keeps_the_order_across_batches(queuety, idle, name):
    runs = idle.dispatch_many({"number": number} for number in range(600))
    assert [run.id for run in queuety.list_runs(name, limit=1000)] == [run.id for run in reversed(runs)]
    assert [runs[n].describe().state["number"] for n in (0, 250, 599)] == [0, 250, 599]


def test_dispatch_many_with_keys_starts_only_the_new(flow):
    earlier = flow.dispatch(idempotency_key="a")
    runs = flow.dispatch_many([{"n": n} for n in range(5)], idempotency_keys=["a", "b", "b", None, None])
    assert [run.created for run in runs] == [False, True, False, True, True]
    assert runs[0] == earlier
    assert [run.get(timeout=TIMEOUT).get("n") for run in runs] == [None, 1, 1, 3, 4]


def test_dispatch_many_starts_none_if_one_is_refused(queuety, idle, name):
    with pytest.raises(InvalidState, match=r"states\[300\]"):
        idle.dispatch_many([{}] * 300 + [{"socket": object()}])
    with pytest.raises(DefinitionError, match="2 states but 1"):
        idle.dispatch_many([{}, {}], idempotency_keys=["a"])
    with pytest.raises(DefinitionError, match="a list of keys"):
        idle.dispatch_many([{}, {}], idempotency_keys="ab")
    assert idle.dispatch_many([]) == queuety.list_runs(name) == []
