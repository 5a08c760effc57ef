import uuid

import pytest

from tests.store.opening import SERVER_FIXTURES, open_url, server_of


@pytest.fixture(scope="session")
def urls():
    """One database of each kind. Tests keep apart by prefix."""
    return {"memory": "memory://"}


@pytest.fixture(params=["memory", *SERVER_FIXTURES])
def url(request, urls):
    if request.param not in urls:
        urls[request.param] = server_of(request, request.param).new_url()
    return urls[request.param]


@pytest.fixture
def store(url):
    return open_url(url, queuety_key_prefix=f"t{uuid.uuid4().hex}")
