import contextlib
import os
import re
import subprocess
import sys

import psutil

from tests.support.waiting import wait_until
from tests.support.worker import ROOT


def start(*command, temporary):
    env = {**os.environ, "TMPDIR": str(temporary), "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True)


def processes_using(directory):
    """Redis and every process of the worker write to a log in the demo's temporary directory."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(file.path.startswith(str(directory)) for file in process.open_files()):
                found.append(process)
    return found


def timeline_rows(output):
    """Map each service to its bar and call count in the last timeline that shows it."""
    return {name: (bar, int(calls)) for name, bar, calls in re.findall(r"(\w+) +\|(.*)\| (\d+) call", output)}


def test_make_demo_shows_both_workflows_and_leaves_nothing(tmp_path):
    with start("make", "demo", "--old-file=redis", f"VENV={sys.prefix}", temporary=tmp_path) as demo:
        output = demo.stdout.read()

    assert demo.returncode == 0
    assert "'cents_spent': 14449" in output
    assert "['manual.html', 'manual.pdf']" in output
    assert re.search(r"The run is failed:.*fetch_social_profile +buried +attempts: 3", output, re.DOTALL)
    assert "The run is completed:" in output
    rows = timeline_rows(output)
    bars, calls = zip(*(rows[service] for service in ("social", "payments", "activity")), strict=True)
    assert calls == (4, 1, 1)
    assert any(" " not in moment for moment in zip(*bars, strict=True))
    wait_until(lambda: not processes_using(tmp_path), "the demo's processes to end")
    assert list(tmp_path.glob("queuety-*")) == []


def test_a_killed_demo_leaves_no_process(tmp_path):
    with start(sys.executable, "-m", "example_project.demo", temporary=tmp_path) as demo:
        assert "Started" in demo.stdout.readline()
        assert len(processes_using(tmp_path)) >= 2
        demo.kill()

    wait_until(lambda: not processes_using(tmp_path), "the demo's processes to end")
