"""The Celery tasks for beat, `celery call` and `celery shell`."""

from __future__ import annotations

from typing import Any

from celery import shared_task

from celery_queuety.client.queuety import Queuety
from celery_queuety.errors import ConfigurationError


@shared_task(name="queuety.retry_workflow", bind=True)  # type: ignore[untyped-decorator]
def retry_workflow(self: Any, id: Any = None, **options: Any) -> list[str]:
    """`Queuety.retry_workflow`, as a task."""
    return queuety_of(self.app).retry_workflow(id, **options)


@shared_task(name="queuety.dispatch_workflow", bind=True)  # type: ignore[untyped-decorator]
def dispatch_workflow(self: Any, name: str, state: dict[Any, Any] | None = None, **options: Any) -> str:
    """`Queuety.dispatch_workflow`, as a task. Returns the run's id."""
    return queuety_of(self.app).dispatch_workflow(name, state, **options).id


def queuety_of(app: Any) -> Queuety:
    queuety: Queuety | None = getattr(app, "queuety", None)
    if queuety is None:
        raise ConfigurationError(
            "This Celery app has no workflows. Write `queuety = Queuety(app)` where it is made."
        )
    return queuety
