"""Queuety against Celery's canvas and its peers, on private servers: `python -m benchmarks --help`."""
