"""The only module that needs pytest."""

from collections.abc import Iterator

import pytest

from celery_queuety.testing.sandbox import Sandbox


@pytest.fixture
def queuety_sandbox() -> Iterator[Sandbox]:
    """Runs every workflow that the test dispatches in the test's own process."""
    with Sandbox() as sandbox:
        yield sandbox
