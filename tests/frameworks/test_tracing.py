import subprocess
import sys
from collections import Counter

import pytest

from celery_queuety import WorkflowFailed
from tests.support.probe import Probe
from tests.support.waiting import TIMEOUT, wait_until

CALLS = "tests.frameworks.traced_calls"


@pytest.fixture(scope="module")
def cluster(open_cluster):
    modules = ["tests.frameworks.with_tracing", CALLS]
    with open_cluster(steps=modules, queuety_handoff=60, queuety_lease=2) as cluster:
        cluster.start_worker(concurrency=1)
        yield cluster


def run_with(cluster, key):
    (found,) = wait_until(lambda: cluster.queuety.list_runs(idempotency_key=key), "the dispatch")
    return cluster.queuety.get_run(found.id)


def trace_of(run, attempts):
    """The spans of the trace that holds the run's dispatch, once that many attempts have reported."""
    (trace_id,) = Probe(run.id).wait_for("trace")

    def spans():
        found = Probe(trace_id).records("spans")
        return found if attempts_in(found).total() >= attempts else None

    return wait_until(spans, f"{attempts} attempts in one trace")


def attempts_in(spans):
    prefix = "run/tests.frameworks.steps."
    return Counter(name.removeprefix(prefix) for name, _, _ in spans if name.startswith(prefix))


def test_a_run_is_one_trace_across_handoff_backoff_recovery_a_child_a_sleep_and_a_retry(cluster):
    cluster.app.send_task(f"{CALLS}.start_eventful", ["eventful"])
    run = run_with(cluster, "eventful")
    with pytest.raises(WorkflowFailed):
        run.get(TIMEOUT)
    cluster.app.send_task("queuety.retry_workflow", [run.id], {"state": {"mended": True}})
    wait_until(lambda: run.status == "completed", "the retry")
    jobs = run.describe().jobs
    assert jobs[0].task_id == jobs[1].task_id
    # The attempt that died never ended its span.
    expected = Counter(first=2, second=1, flaky=2, dies_once=1, broken=3)
    spans = trace_of(run, expected.total())
    assert attempts_in(spans) == expected
    assert [name for name, _, parent in spans if parent is None] == [f"run/{CALLS}.start_eventful"]


def test_runs_dispatched_outside_any_span_each_get_a_trace(cluster):
    cluster.app.send_task(f"{CALLS}.start_outside_any_span", [["a", "b"]])
    for key in "ab":
        spans = trace_of(run_with(cluster, key), 2)
        assert attempts_in(spans) == {"first": 1, "second": 1}
        known = {span_id for _, span_id, _ in spans}
        assert [name for name, _, parent in spans if parent not in known] == ["dispatch/plain"]


def test_a_process_that_uses_no_integration_imports_none():
    program = """
import sys
from celery import Celery
from celery_queuety import Queuety
app = Celery(broker="memory://")
app.conf.queuety_store_url = "memory://"
workflow = Queuety(app).workflow("w").then("unknown")
workflow.dispatch()
from celery_queuety.testing import Sandbox
with Sandbox():
    assert workflow.dispatch().status == "failed"
print(sorted({"opentelemetry", "sentry_sdk", "django.db", "pytest"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
