"""Calls made on an instrumented worker, which stands for a web process: each task is a span."""

from celery import current_app, shared_task
from opentelemetry import context

from tests.frameworks.steps import broken, dies_once, first, flaky, second


@shared_task
def start_eventful(key):
    workflow = current_app.queuety.workflow
    child = workflow("child").then(first)
    stages = workflow("eventful").then(first).then(second).then(flaky).then(dies_once).then(child)
    stages.sleep(0.1).then(broken).dispatch(idempotency_key=key)


@shared_task
def start_outside_any_span(keys):
    token = context.attach(context.Context())
    workflow = current_app.queuety.workflow("plain").then(first).then(second)
    workflow.dispatch_many([{} for _ in keys], idempotency_keys=keys, headers={"tenant": "acme"})
    context.detach(token)
