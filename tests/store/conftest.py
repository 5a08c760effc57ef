import functools
import uuid

import pytest

from tests.store.opening import open_url
from tests.support.pgbouncer import PgBouncer


@pytest.fixture(scope="session")
def database_url(request, tmp_path_factory):
    """Return a function that gives the one URL of each kind of store. Tests keep apart by prefix."""
    makers = {
        "memory": lambda: "memory://",
        "redis": lambda: request.getfixturevalue("redis_server").new_url(),
        "sqlite": lambda: f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/store.db",
        "postgresql": lambda: request.getfixturevalue("postgres_server").new_url(),
        "pgbouncer": lambda: request.getfixturevalue("pgbouncer").new_url(),
    }
    return functools.cache(lambda kind: makers[kind]())


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    with PgBouncer(postgres_server) as pooler:
        yield pooler


@pytest.fixture(params=["memory", "redis", "sqlite", "postgresql", "pgbouncer"])
def url(request, database_url):
    return database_url(request.param)


@pytest.fixture
def store(url):
    return open_url(url, queuety_key_prefix=f"t{uuid.uuid4().hex}")
