"""Starting a run when Django's transaction commits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from django.db import transaction

if TYPE_CHECKING:
    from celery_queuety.client.launching import Launch
    from celery_queuety.client.run import Run


def dispatch_on_commit(launch: Launch, using: str | None) -> Run:
    if transaction.get_autocommit(using):
        return launch.go()[0]
    run = launch.promise()
    transaction.on_commit(lambda: run.become(launch.go()[0]), using)
    return run
