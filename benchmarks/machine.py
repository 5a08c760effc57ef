"""The hardware and the versions that a run's figures belong to."""

import os
import platform
import re
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks.lab import Lab

LIBRARIES = {"celery-queuety", "celery", "kombu", "redis", "hiredis", "dramatiq", "dramatiq-workflow", "dbos"}


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return models[0] if models else platform.machine()


def describe(lab: Lab) -> str:
    libraries = {f"{each.name} {each.version}" for each in distributions() if each.name in LIBRARIES}
    return (
        f"{processor()}, {os.cpu_count()} cores shared by the client, the workers and the servers, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"Redis server {lab.redis.client().info()['redis_version']} on loopback, without persistence. "
        f"Python {platform.python_version()}, {', '.join(sorted(libraries))}."
    )
