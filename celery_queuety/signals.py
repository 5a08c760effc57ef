"""Celery-style signals about runs.

The sender is the workflow's name, and each passes `run_id` and `parent_id`. A signal fires once, in the
process that made the change, after the store has recorded it.
"""

from celery.utils.dispatch import Signal

_RUN = {"run_id", "parent_id"}

run_started = Signal(name="run_started", providing_args=_RUN)
run_completed = Signal(name="run_completed", providing_args=_RUN)
run_failed = Signal(name="run_failed", providing_args=_RUN | {"error"})
run_cancelled = Signal(name="run_cancelled", providing_args=_RUN)
job_buried = Signal(name="job_buried", providing_args=_RUN | {"error", "step", "attempt"})
