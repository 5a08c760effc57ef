"""The worker command and settings that Queuety and canvas share."""

from typing import Any

from celery import Celery

from benchmarks.lab import Lab
from benchmarks.sides.base import Setup, Side, WorkerProgram
from tests.support.worker import QUICK_START


class CelerySide(Side):
    """A subclass's module has a `create_app(settings)`, which its worker calls too."""

    app: Celery

    def __init__(self, lab: Lab, setup: Setup, **settings: Any):
        self.broker_url = lab.redis.new_url()
        self.settings = {"broker_url": self.broker_url, **setup.settings, **settings}
        self.config = {"module": type(self).__module__, "settings": self.settings}
        worker = ["worker", f"--pool={setup.pool}", f"--concurrency={setup.concurrency}", *QUICK_START]
        self.programs = [WorkerProgram(["celery", "-A", "benchmarks.sides.celery_app", *worker], self.config)]

    def disconnect(self) -> None:
        self.app.close()
