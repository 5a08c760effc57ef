"""Steps that wait at gates and die on cue. Each records its starts as [attempt, process id]."""

import ctypes
import os
import signal
import sys
import time

from celery_queuety import current_step, step
from tests.support.probe import Probe

PATIENCE = 200


def begin(name):
    probe = Probe.here()
    return probe, probe.record(name, [current_step().attempt, os.getpid()])


@step
def first(state):
    begin("first")
    return {"first": True}


@step
def last(state):
    begin("last")
    return {"last": True}


@step
def gated(state):
    """Its nth start waits for the gate n."""
    probe, start = begin("gated")
    probe.pass_gate(start, PATIENCE)
    probe.record("returned")
    return {"start": start}


@step
def stalls_once(state):
    probe, start = begin("stalls")
    if start == 1:
        probe.pass_gate("never", PATIENCE)
    return {"start": start}


@step
def slow_to_stop(state):
    """The first start, when it is told to stop, cleans up until a gate opens."""
    probe, start = begin("slow")
    if start == 1:
        try:
            while True:
                time.sleep(0.05)
        finally:
            probe.record("stopping")
            probe.pass_gate("stop", PATIENCE)
    return {"start": start}


@step
def holds_the_gil(state):
    begin("gil")
    ctypes.PyDLL(None).sleep(state["seconds"])


@step
def kills(state):
    begin("kills")
    if state["victim"] == "child":
        os.kill(os.getpid(), signal.SIGKILL)
    elif state["victim"] == "worker":
        os.killpg(0, signal.SIGKILL)
    elif state["victim"] == "exit":
        sys.exit(3)


@step(rate_limit="1/h")
def limited(state):
    begin("limited")


@step
def item(state, number):
    begin(f"item {number}")
    return number * 2
