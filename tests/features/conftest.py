import pytest

from celery_queuety.testing import Sandbox
from tests.support.app import create_app


@pytest.fixture(scope="session")
def queuety():
    return create_app(broker_url="memory://", task_always_eager=True, queuety_max_jumps=20).queuety


@pytest.fixture
def flow(queuety):
    return queuety.workflow("example")


@pytest.fixture
def inner(queuety):
    return queuety.workflow("inner")


@pytest.fixture
def sandbox():
    """Eager mode's rules, with steps that the test scripts and a clock that it moves."""
    with Sandbox() as sandbox:
        yield sandbox
