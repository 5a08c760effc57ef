from celery_queuety import PermanentError, step
from tests.support.probe import Probe


@step(name="finding.note")
def note(state):
    Probe.here().record("note")


@step(name="finding.work", max_attempts=1)
def work(state):
    if state.get("fail") and not Probe.here().is_open("mended"):
        raise (PermanentError if state["fail"] == "for good" else ValueError)("no luck")
    return {"worked": True}
