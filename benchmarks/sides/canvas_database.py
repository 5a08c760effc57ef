"""Celery's database result backend, less a wait that no setting controls and that would flatter Queuety."""

from typing import Any

from celery.backends.database import DatabaseBackend


class PromptDatabaseBackend(DatabaseBackend):
    def apply_chord(self, *args: Any, **options: Any) -> None:
        """Look at a new chord after one polling interval, rather than after a second."""
        super().apply_chord(*args, **options | {"countdown": self.app.conf.result_chord_retry_interval})
