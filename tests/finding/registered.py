from tests.finding.steps import note, work
from tests.support.worker_app import app

app.queuety.workflow("scheduled").then(note).then(work).register()
