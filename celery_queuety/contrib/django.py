"""Starting a run when Django's transaction commits."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from django.db import transaction

if TYPE_CHECKING:
    from celery_queuety.client.launching import Launch
    from celery_queuety.client.run import Run


def dispatch_on_commit(launch: Launch, using: str | None) -> Run:
    if transaction.get_autocommit(using):
        return launch.go()[0]
    connection = transaction.get_connection(using)

    def execute(sql: str, parameters: dict[str, Any]) -> list[Any]:
        with connection.cursor() as cursor:
            cursor.execute(re.sub(r":(\w+)", r"%(\1)s", sql), parameters)
            return list(cursor.fetchall()) if cursor.description else []

    if connection.in_atomic_block and (joined := launch.join(connection.vendor, execute)):
        transaction.on_commit(lambda: launch.begin_committed(joined), using)
        return joined[0]
    run = launch.promise()
    transaction.on_commit(lambda: run.become(launch.go()[0]), using)
    return run
