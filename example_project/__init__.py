"""A small Celery app that had tasks before it had workflows. `make demo` runs it."""
