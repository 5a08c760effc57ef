import signal
import sys

import httpx
import psutil

from celery_queuety import RunStatus
from tests.dashboard.server import PrintsLink


class Example(PrintsLink):
    def command(self):
        return [sys.executable, "-m", "example_project.dashboard", "--no-browser"]


def test_the_example_has_runs_in_every_status_and_leaves_nothing(tmp_path):
    with Example({"TMPDIR": str(tmp_path)}) as example:
        with httpx.Client(trust_env=False, follow_redirects=True) as visitor:
            overview = visitor.get(example.link).text
        assert [status for status in RunStatus if f"status={status}" not in overview] == []

        started = psutil.Process(example.pid).children()
        example.signal(signal.SIGINT)
        assert example.wait() == 0
    assert started and not any(process.is_running() for process in started)
    assert list(tmp_path.glob("queuety-*")) == []
