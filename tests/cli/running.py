import json

from celery.bin.celery import celery
from click.testing import CliRunner

from tests.support.waiting import wait_until


class Cli:
    """`celery -A app queuety ...`, in this process. Each call checks the exit code."""

    def __init__(self, app):
        self.app = app

    def __call__(self, *arguments, exit=0, stdin=None):
        words = ["-A", self.app, "queuety", *map(str, arguments)]
        result = CliRunner().invoke(celery, words, input=stdin, catch_exceptions=False, prog_name="celery")
        assert result.exit_code == exit, result.output
        return result

    def json(self, *arguments, **options):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self(*arguments, "--json", **options).stdout, parse_constant=refuse)


def reaching(status, run):
    wait_until(lambda: run.status == status, f"the run to be {status}")
    return run
