"""Dispatches the same keys as its rivals, and prints what it got."""

import json
import sys

from tests.finding.steps import note
from tests.support.probe import Probe
from tests.support.worker_app import app

name, rivals, keys, mode = sys.argv[1], int(sys.argv[2]), range(int(sys.argv[3])), sys.argv[4]
workflow = app.queuety.workflow(name).then(note)
app.queuety.count_runs()  # connects
Probe(name).barrier("start", rivals)
if mode == "many":
    runs = workflow.dispatch_many([{} for _ in keys], idempotency_keys=keys)
else:
    runs = [workflow.dispatch(idempotency_key=key) for key in keys]
print(json.dumps([[run.id, run.created] for run in runs]))
