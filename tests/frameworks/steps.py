import os
import signal

from celery import current_task

from celery_queuety import PermanentError, current_step, step
from tests.support.probe import Probe


@step
def render_page(state, page):
    if page == "slow":
        Probe.here().pass_gate("slow")
    if not page:
        raise PermanentError("a blank page")
    return page.upper()


@step
def first(state):
    return None


@step
def second(state):
    return None


@step(backoff=0.1)
def flaky(state):
    if current_step().attempt == 1:
        raise ConnectionError("not yet")


@step(backoff=0, max_attempts=2)
def broken(state):
    if not state.get("mended"):
        raise ValueError("broken")


@step(backoff=0, max_attempts=2)
def dies_once(state):
    if current_step().attempt == 1:
        os._exit(1)


@step(max_attempts=1)
def kills_its_worker(state):
    os.killpg(0, signal.SIGKILL)


@step
def note_headers(state, item=None):
    request = current_task.request
    seen = [current_step().headers.get("tenant"), request.get("tenant"), request.headers.get("tenant")]
    Probe(state["scope"]).record("headers", seen)


@step
def refuse(state):
    raise PermanentError("refused")
