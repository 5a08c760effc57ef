import pytest

from tests.handoff.steps import routed


@pytest.fixture(scope="module")
def cluster(open_cluster):
    """Its workers hand off whatever they may, however slow the machine."""
    routes = {routed.name: {"queue": "elsewhere"}}
    with open_cluster(steps=["tests.handoff.steps"], queuety_handoff=600, task_routes=routes) as cluster:
        yield cluster


@pytest.fixture
def workflow(cluster):
    return cluster.queuety.workflow("handoff")
