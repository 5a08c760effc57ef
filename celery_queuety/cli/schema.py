"""`schema`: the SQL store's tables."""

from __future__ import annotations

from celery_queuety import Queuety
from celery_queuety.cli.base import command
from celery_queuety.cli.output import Output


@command("schema", imports=False)
def schema(queuety: Queuety, out: Output) -> None:
    """Print the SQL that creates the store's tables."""
    sql = queuety.schema_sql()
    out.result({"sql": sql}, [[line] for line in sql.expandtabs(4).split("\n")])
