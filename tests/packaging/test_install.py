"""The package as users get it, run from outside the checkout with only its declared dependencies."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.process import find_program
from tests.support.worker import QUICK_START, ROOT, Worker


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    return run(find_program("uv", also_in=[Path(sys.executable).parent]), *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that a file missing from either shows."""
    directory = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", directory, ROOT)
    [wheel] = directory.glob("*.whl")
    return wheel


@pytest.fixture
def python(tmp_path):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    return tmp_path / "venv/bin/python"


def check_workflow_runs(python, directory, server):
    shutil.copy(Path(__file__).with_name("outside_app.py"), directory)
    env = {"CELERY_BROKER_URL": server.new_url(), "PYTHONPATH": ""}
    with Worker("outside_app", *QUICK_START, python=python, cwd=directory, env=env):
        output = json.loads(run(python, "outside_app.py", cwd=directory, env={**os.environ, **env}))

    assert output["state"] == {"n": 3, "double": 6, "square": 9, "sum": 15}
    assert Path(output["package"]).is_relative_to(directory)


def test_wheel_holds_the_typed_package_and_its_licence_only(wheel):
    names = zipfile.ZipFile(wheel).namelist()

    assert "celery_queuety/py.typed" in names
    assert any(name.endswith("licenses/LICENSE") for name in names)
    top_level = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert top_level == {"celery_queuety", "_celery_queuety_command.py"}


def test_wheel_runs_a_workflow(wheel, python, tmp_path, redis_server):
    uv("pip", "install", "--python", python, wheel)

    check_workflow_runs(python, tmp_path, redis_server)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_pip_install_from_git_runs_a_workflow(python, tmp_path, redis_server):
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", f"git+{ROOT.as_uri()}")

    check_workflow_runs(python, tmp_path, redis_server)
