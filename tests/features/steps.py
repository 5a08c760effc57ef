"""Steps that a sandbox's tests script, and steps that talk to the probe from real workers."""

import os

from celery_queuety import Goto, PermanentError, current_step, step
from tests.support.probe import Probe
from tests.support.waiting import wait_until


def plain(name):
    @step(name=f"features.{name}")
    def plain_step(state):
        return {name: "done"}

    return plain_step


a, b, c, d = map(plain, "abcd")
undo_a, undo_b, undo_c, hook = map(plain, ["undo_a", "undo_b", "undo_c", "hook"])


@step(name="features.double")
def double(state, item):
    return 2 * item


@step(name="features.undo_item")
def undo_item(state, item):
    pass


@step
def count_to_three(state):
    turn = state.get("turn", 0) + 1
    keys = [*state.get("keys", []), current_step().idempotency_key]
    return Goto("again", {"turn": turn, "keys": keys}) if turn < 3 else {"turn": turn, "keys": keys}


# On real workers. A child has a run id of its own, so the probe's scope travels in the state.


def probe_of(state):
    return Probe(state["scope"])


def noted(name, *, gated=False, broken=False, **options):
    """Records its start. It may wait for the gate of its name, or fail until the gate "repaired" opens."""

    @step(name=f"features.noted.{name}", **options)
    def noted_step(state):
        probe, job = probe_of(state), current_step()
        probe.record("order", name)
        probe.record(name, {"failure": job.failure, "result": job.result})
        if gated:
            probe.pass_gate(name)
        if broken and not probe.is_open("repaired"):
            raise PermanentError(f"{name} is broken")
        return {name: "done"}

    return noted_step


first, last, alert, release, refund = map(noted, ["first", "last", "alert", "release", "refund"])
slow = noted("slow", gated=True)
broken = noted("broken", broken=True)


@step
def meet(state, item):
    """A true item returns only once `parties` of them run at the same time."""
    if item:
        probe_of(state).barrier("meeting", state["parties"])
    return os.getpid()


@step
def meet_as_branch(state):
    meet(state, True)


@step
def gated_item(state, item):
    probe = probe_of(state)
    probe.record("started", item)
    probe.pass_gate(str(item))
    return item


@step(backoff=0)
def fragile_item(state, item):
    probe = probe_of(state)
    probe.record("started", item)
    if item == state["flaky"] and probe.record("flaky") == 1:
        raise ConnectionError("flaky")
    if item == state["broken"] and not probe.is_open("repaired"):
        raise PermanentError("broken")
    return -item


@step(backoff=0)
def deadly_item(state, item):
    if probe_of(state).record(f"item {item}") == 1 and item == state["deadly"]:
        os._exit(1)
    return item


@step
def watchful(state):
    probe = probe_of(state)
    probe.record("before", current_step().cancelled)
    wait_until(lambda: current_step().cancelled, "the cancellation")
    probe.record("noticed")
