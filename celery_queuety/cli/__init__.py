"""`celery -A app queuety ...`, which calls only the public API."""
