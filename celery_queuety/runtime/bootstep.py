"""What `celery worker` does for workflows, with no flag and no extra process."""

from __future__ import annotations

from typing import Any

from celery import bootsteps, signals
from celery.apps.worker import Worker
from celery.worker import state as worker_state

from celery_queuety.errors import ConfigurationError
from celery_queuety.runtime.keeper import Keeper
from celery_queuety.runtime.reporting import logger
from celery_queuety.runtime.requests import watch_requests
from celery_queuety.store.memory import MemoryStore


class KeeperStep(bootsteps.StartStopStep):  # type: ignore[misc]
    label = "Queuety"
    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **kwargs: Any) -> None:
        super().__init__(worker, **kwargs)
        queuety = worker.app.queuety
        queuety.catalog.install_all()
        if worker.app.conf.task_always_eager:
            self.enabled = False
            return
        self._worker = worker
        self._runtime = queuety.live_runtime
        in_other_process = isinstance(worker, Worker) or worker.pool_cls.__module__.endswith("prefork")
        if in_other_process and isinstance(self._runtime.plain_store, MemoryStore):
            raise ConfigurationError(
                "queuety_store_url is memory://, which a worker in another process can't share. Use Redis, "
                "or task_always_eager in tests."
            )
        self._keeper = queuety.keeper = Keeper(self._runtime, worker)
        watch_requests()
        signals.worker_shutting_down.connect(self._shutting_down)
        signals.worker_shutdown.connect(self._shut_down)

    def start(self, worker: Any) -> None:
        logger.warning("Workflows are stored in %s", self._runtime.store.location)
        self._keeper.start()

    def _shutting_down(self, **_: Any) -> None:
        self._runtime.begin_shutdown()

    def _shut_down(self, sender: Any, **_: Any) -> None:
        """Bootsteps stop before the pool has finished its tasks. This signal comes after."""
        if sender is not self._worker:
            return
        # It holds the exit code of a cold shutdown, which may be 0.
        if worker_state.should_terminate is None or worker_state.should_terminate is False:
            self._keeper.stop()
        else:
            self._keeper.sweeper.finish()  # a thread may still be in a step, so the lease must run its course
