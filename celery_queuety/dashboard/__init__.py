"""Web pages to watch runs, see why they failed, and resume them."""

from celery_queuety.errors import ConfigurationError

try:
    from celery_queuety.dashboard.app import create_app
    from celery_queuety.dashboard.server import Server
except ModuleNotFoundError as error:
    raise ConfigurationError(
        f"The dashboard needs {error.name}. Install celery-queuety with its dashboard extra: "
        "pip install 'celery-queuety[dashboard]'"
    ) from error

__all__ = ["Server", "create_app"]
