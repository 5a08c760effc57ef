"""A kill between any two of: store write, publish, claim, record and merge."""

import pytest

from tests.faults import steps
from tests.faults.helpers import LEASE, STEPS, TIMEOUT, attempts
from tests.support.probe import Probe

FINAL = {"numbers": [1, 2], "doubled": [2, 4], "first": True, "last": True}


@pytest.mark.parametrize("handoff", [0, 60])
def test_the_run_completes_and_nothing_finished_runs_again(new_cluster, handoff):
    cluster = new_cluster(
        steps=[*STEPS, "tests.faults.crashing"], queuety_lease=LEASE, queuety_handoff=handoff
    )
    flow = (
        cluster.queuety.workflow("crashes", backoff=0)
        .wait_for_signal("go")
        .parallel([steps.first, steps.last])
        .for_each("numbers", steps.item, result_key="doubled")
    )

    def dispatch(die_at):
        run = flow.dispatch({"numbers": [1, 2]})
        Probe(run.id).record("die at", die_at)
        run.signal("go")
        return run

    cluster.start_worker(concurrency=1)
    unharmed = dispatch(die_at=0)
    assert unharmed.get(TIMEOUT) == FINAL
    # Those after the run's last write may not have been counted yet, and may not come before `get` returns.
    boundaries = Probe(unharmed.id).count("boundaries") - 1
    assert boundaries >= 12

    cluster.start_worker(concurrency=4)
    for run in [dispatch(die_at) for die_at in range(1, boundaries + 1)]:
        assert run.get(TIMEOUT) == FINAL
        history = run.history().attempts
        lost = [attempt for attempt in history if attempt.error]
        starts = [attempts(run, name) for name in ("first", "last", "item 1", "item 2")]
        assert len(lost) <= 1
        assert all(each in ([1], [2], [1, 2]) for each in starts)
        assert sum(each != [1] for each in starts) <= len(lost)
        Probe(run.id).wait_for("died")
