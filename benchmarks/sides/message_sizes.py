"""Imported by a worker, this logs the size of each message that it receives."""

import json
import re
from typing import Any

from celery.signals import task_received

from benchmarks.sides.base import Side, announce

LABEL = "message bytes: "


@task_received.connect
def log_size(request: Any, **_: Any) -> None:
    announce(f"{LABEL}{len(request.message.body) + len(json.dumps(request.message.headers))}")


def logged_sizes(side: Side) -> list[int]:
    return [int(size) for program in side.programs for size in re.findall(rf"{LABEL}(\d+)", program.logs())]
