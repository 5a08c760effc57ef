"""The worker command and settings that Queuety and canvas share."""

from collections.abc import Callable
from typing import Any

from celery import Celery

from benchmarks.lab import Lab
from benchmarks.sides.base import Setup, Side, WorkerProgram
from tests.support.worker import QUICK_START

APP = "benchmarks.sides.celery_app"


class CelerySide(Side):
    create_app: Callable[[dict[str, Any]], Celery]
    """Makes the client's app, and the worker's."""

    def __init__(self, lab: Lab, setup: Setup, **settings: Any):
        self.broker_url = lab.redis.new_url()
        settings = {"broker_url": self.broker_url, **setup.settings, **settings}
        self.app = self.create_app(settings)
        self.config = {"module": self.create_app.__module__, "settings": settings}
        worker = ["worker", f"--pool={setup.pool}", f"--concurrency={setup.concurrency}", *QUICK_START]
        self.programs = [WorkerProgram(["celery", "-A", APP, *worker], self.config)]

    def disconnect(self) -> None:
        self.app.close()
