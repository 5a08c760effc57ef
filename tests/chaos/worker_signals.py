"""Imported by workers only, as signals are global: they keep a copy of each message that they send."""

from celery import signals

from tests.chaos import journal

signals.before_task_publish.connect(journal.note_message)
