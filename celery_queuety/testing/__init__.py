"""Run workflows in tests, with no broker and no worker.

For the fixture `queuety_sandbox`, write `pytest_plugins = ["celery_queuety.testing"]` in conftest.py.
PYTEST_DONT_REWRITE keeps pytest from warning when this module was imported before that line.
"""

from celery_queuety.testing.sandbox import Sandbox
from celery_queuety.testing.script import Call

__all__ = ["Call", "Sandbox"]

pytest_plugins = ["celery_queuety.testing.fixtures"]
