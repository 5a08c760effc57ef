"""The app that a cluster's subprocesses load: `celery -A tests.support.worker_app`."""

import json
import os

from tests.support.app import SETTINGS_VARIABLE, create_app

app = create_app(**json.loads(os.environ[SETTINGS_VARIABLE]))
app.set_default()
