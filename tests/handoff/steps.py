import os
import signal
import time

from celery import current_task, shared_task, signals
from celery.exceptions import SoftTimeLimitExceeded

from celery_queuety import current_step, step
from tests.support.probe import Probe


def note():
    request = current_task.request
    about = {"worker": request.hostname, "pid": os.getpid(), "at": time.monotonic(), **request.delivery_info}
    Probe.here().record("ran", about)


@step
def first(state):
    note()


@step
def second(state):
    note()


@step
def routed(state):
    note()


@step(rate_limit="5/s")
def limited(state):
    note()


@step
def limited_later(state):
    note()


@step
def meet(state, item=None):
    Probe.here().barrier("met", 3)


@step
def gated(state):
    Probe.here().record("at gate")
    Probe.here().pass_gate("gate")


@step
def tidies_up(state):
    try:
        Probe.here().pass_gate("never")
    except SoftTimeLimitExceeded:
        return {"tidied": True}


@step(max_attempts=2, backoff=0)
def flaky(state):
    if current_step().attempt == 1:
        raise ConnectionError("not yet")


@step(max_attempts=1)
def broken(state):
    raise ValueError("broken")


@step(max_attempts=2, backoff=0)
def killed_once(state):
    if current_step().attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)


@shared_task(bind=True)
def progressing(self):
    self.update_state(state="PROGRESS")
    Probe.here().record("reported")
    Probe.here().pass_gate("gate")


reports_progress = step(progressing)


@shared_task
def bystander(run_id):
    Probe(run_id).record("bystander", Probe(run_id).count("chores"))


@step
def chore(state, item=None):
    """The first queues an ordinary task, and each takes a while until that has run."""
    probe = Probe.here()
    if probe.record("chores") == 1:
        bystander.apply_async([current_step().run_id], queue=state["queue"])
    if not probe.count("bystander"):
        time.sleep(state["seconds"])


def record_signal(signal, sender, **_):
    if sender.name.startswith(__name__) and sender.name != bystander.name:
        Probe(sender.request.args[0]).record("signals", [signal.name, sender.name, sender.request.id])


for each in ("task_prerun", "task_postrun", "task_success", "task_retry", "task_failure"):
    getattr(signals, each).connect(record_signal)
