"""What the steps compute, on both sides. A lost, repeated or stale result changes the final state."""

import random
import time


def pause(state):
    time.sleep(state.get("seconds") or random.uniform(0, 0.04))


def add(state):
    return {"n": state["n"] + 1}


def left(state):
    return {"left": state["n"] * 2}


def middle(state):
    return {"middle": state["n"] * 3}


def right(state):
    return {"right": state["n"] * 5}


def total(state):
    return {"n": state["n"] + state["left"] + state["middle"] + state["right"]}


def scale(state, item):
    return state["n"] * item
