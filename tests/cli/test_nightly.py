"""The night and the morning of docs/how-to/nightly-jobs.md."""

import os
import shlex
import subprocess
import sys
from collections import Counter

from tests.cli.running import Cli
from tests.support.waiting import TIMEOUT, wait_until
from tests.support.worker import QUICK_START, ROOT, Worker

APP = "tests.cli.billing"
TENANTS = 120


def test_failed_tenants_are_put_right_without_repeating_any_work(new_cluster, tmp_path):
    cluster = new_cluster()
    cli, outage = Cli(cluster.app), tmp_path / "outage"
    env = {
        "CELERY_BROKER_URL": cluster.settings["broker_url"],
        "BILLING_STORE_URL": cluster.settings["queuety_store_url"],
        "BILLING_DIRECTORY": str(tmp_path),
        "BILLING_TENANTS": str(TENANTS),
    }

    def wait_for(completed, failed):
        def reached():
            counts = cluster.queuety.count_runs("invoice")["invoice"]
            return (counts["completed"], counts["failed"]) == (completed, failed)

        wait_until(reached, f"{completed} completed and {failed} failed runs")

    def paste(line):
        command = [sys.executable, "-m", *shlex.split(line)]
        options = {"env": {**os.environ, **env}, "cwd": ROOT, "timeout": TIMEOUT}
        return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout

    outage.touch()
    with Worker(APP, *QUICK_START, env=env):
        for _ in range(2):
            cluster.app.send_task("billing.start_invoices")
        wait_for(TENANTS - 13, 13)

        outage.unlink()
        assert cli("retry", "--name", "invoice").stdout == "Retried 12 runs.\n"
        wait_for(TENANTS - 1, 1)

        (last,) = cli.json("list", "--status", "failed")["runs"]
        assert last["idempotency_key"].startswith("tenant-7/")
        advice = paste(f"celery -A {APP} queuety show {last['id'][:8]}").rpartition("Resume it with: ")[2]
        paste(advice + """ --state '{"email": "ops@example.com"}' --wait""")
        wait_for(TENANTS, 0)
    assert set(Counter((tmp_path / "loaded").read_text().split()).values()) == {1}
