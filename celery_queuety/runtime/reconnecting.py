"""Keeps a worker up when its Redis broker, which is usually also the store, goes down.

Celery 5.7 cleans up a lost connection with `collect()` and then `close()`. The first fails to close the
channel, and if that holds unacknowledged messages the second ends the worker with an AttributeError.
"""

from __future__ import annotations

from typing import Any

from celery import bootsteps


class ForgetBrokenChannel(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.consumer.connection:Connection",)

    def start(self, consumer: Any) -> None:
        connection = consumer.connection
        collect = connection.collect

        def collect_and_forget(*args: Any, **kwargs: Any) -> None:
            try:
                collect(*args, **kwargs)
            finally:
                connection._default_channel = None

        connection.collect = collect_and_forget
