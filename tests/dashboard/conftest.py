import pytest

from celery_queuety.dashboard import create_app
from tests.support.app import create_app as create_celery_app


@pytest.fixture
def queuety(probe_server):
    """An eager app. Modules that use real workers have their own."""
    return create_celery_app(task_always_eager=True).queuety


@pytest.fixture
def new_client(queuety):
    def new_client(authorize=lambda request: True, **options):
        return create_app(queuety, authorize=authorize, **options).test_client()

    return new_client


@pytest.fixture
def client(new_client):
    """Signed in, and sending what a browser sends from the dashboard's own pages."""
    client = new_client()
    client.environ_base["HTTP_SEC_FETCH_SITE"] = "same-origin"
    return client
