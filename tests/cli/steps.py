from celery_queuety import PermanentError, step
from tests.support.probe import Probe


@step(name="cli.prepare")
def prepare(state):
    Probe.here().record("prepare")
    return {"prepared": True}


@step(name="cli.check", max_attempts=1)
def check(state):
    if (message := state.get("error")) and not Probe.here().is_open("mended"):
        raise (PermanentError if state.get("permanent") else ValueError)(message)
    return {"prepared": "twice"}


@step(name="cli.check_item", max_attempts=1, optional=True)
def check_item(state, item):
    if item == "bad":
        raise ValueError("a bad item")


@step(name="cli.chatter")
def chatter(state):
    print("chatter")
