"""What `celery -A` loads: one side's app, without importing any other side's library."""

from importlib import import_module

from celery.signals import worker_ready

from benchmarks.sides.base import announce_ready, worker_config

config = worker_config()
app = import_module(config["module"]).create_app(config["settings"])
app.set_default()
worker_ready.connect(announce_ready)
