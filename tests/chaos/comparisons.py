"""Thirty three-stage workflows on one worker, with default settings and one kind of fault."""

from tests.chaos.rig import open_rig
from tests.chaos.trial import Trial
from tests.support.waiting import wait_until

RUNS = 30
PATIENCE = 60

# The fault, and how many of the 150 steps have started each time that it strikes.
COMPARISONS = {
    "Pool children killed": (lambda rig: rig.kill_child(rig.workers[0]), range(20, 80, 10)),
    "Worker killed and restarted": (lambda rig: rig.restart_worker(rig.workers[0]), [60]),
    "Broker flushed": (lambda rig: rig.flush_broker(), [60]),
}


def compare(side, name, **rig_options):
    strike, moments = COMPARISONS[name]
    with open_rig(side, **rig_options) as rig:
        rig.start_workers("prefork")
        trial = Trial(rig)
        for _ in range(RUNS):
            trial.start("diamond", seconds=0.2)
        for moment in moments:
            wait_until(lambda: len(rig.starts()) >= moment, f"{moment} steps to start")  # noqa: B023
            strike(rig)
        return trial.judge(len(moments), PATIENCE)
