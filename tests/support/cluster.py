import json
import os
import subprocess

from pytest_celery import (
    CeleryBackendCluster,
    CeleryBrokerCluster,
    CeleryTestBackend,
    CeleryTestBroker,
    CeleryTestSetup,
    CeleryTestWorker,
    CeleryWorkerCluster,
)

from tests.support.app import SETTINGS_VARIABLE, create_app
from tests.support.containers import LocalContainer
from tests.support.waiting import TIMEOUT
from tests.support.worker import QUICK_START, ROOT, Beat, Worker, celery_command

APP = "tests.support.worker_app"


class Cluster(CeleryTestSetup):
    """An app in this process, and workers with the same settings, on empty databases of the given servers.

    `steps` names the modules that workers import. Settings must be JSON. With no `store` server,
    `queuety_store_url` is left to its default.
    """

    def __init__(self, broker, store=None, backend=None, steps=(), **settings):
        self.settings = {
            "broker_url": broker.new_url(),
            "result_backend": backend and backend.new_url(),
            **({"queuety_store_url": store.new_url()} if store else {}),
            "imports": list(steps),
            **settings,
        }
        broker_node = CeleryTestBroker(LocalContainer(broker, self.settings["broker_url"]))
        backend_node = backend and CeleryTestBackend(LocalContainer(backend, self.settings["result_backend"]))
        super().__init__(
            worker_cluster=None,
            broker_cluster=CeleryBrokerCluster(broker_node),
            backend_cluster=backend_node and CeleryBackendCluster(backend_node),
            app=create_app(**self.settings),
        )
        self.queuety = self.app.queuety
        self.processes = []

    def env(self, **settings):
        """Return the variables that give a subprocess this cluster's settings, with some changed."""
        return {SETTINGS_VARIABLE: json.dumps({**self.settings, **settings})}

    def launch_worker(self, *options, pool="prefork", concurrency=2, env=None, **settings):
        """Start a worker without waiting for it. `options` go on its command line."""
        variables = {**self.env(**settings), **(env or {})}
        worker = Worker(APP, *QUICK_START, *options, pool=pool, concurrency=concurrency, env=variables)
        node = CeleryTestWorker(LocalContainer(worker), self.app)
        self._worker_cluster = CeleryWorkerCluster(*(self.worker_cluster or ()), node)
        self.processes.append(worker)
        return worker.launch()

    def start_worker(self, *options, **keywords):
        return self.launch_worker(*options, **keywords).wait_ready()

    def start_beat(self, **settings):
        beat = Beat(APP, env=self.env(**settings))
        self.processes.append(beat)
        return beat.start()

    def celery(self, *arguments, stdin="", **settings):
        """Run `celery -A app ...` to its end, and return the CompletedProcess."""
        return subprocess.run(
            celery_command(APP, *arguments),
            env={**os.environ, **self.env(**settings)},
            cwd=ROOT,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )

    def teardown(self):
        for process in self.processes:
            process.close()
        self.app.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.teardown()
