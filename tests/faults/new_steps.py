"""A step that only the workers of a later deploy import."""

from celery_queuety import step
from tests.faults.steps import begin


@step
def added(state):
    begin("added")
    return {"added": True}
