"""The canvas side's ordinary tasks, in an app that has Queuety too."""

from typing import Any

from celery import Celery

from benchmarks.sides import canvas
from celery_queuety import Queuety


def create_app(settings: dict[str, Any]) -> Celery:
    app = canvas.create_app(settings)
    Queuety(app)
    return app


class CanvasWithQueuetySide(canvas.CanvasSide):
    create_app = staticmethod(create_app)
