"""Reached only through the `imports` setting, as a project's workflows often are."""

from tests.cli.steps import check, prepare
from tests.support.worker_app import app

print("a module that prints when it is imported")

app.queuety.workflow("imported").then(prepare).then(check).register()
