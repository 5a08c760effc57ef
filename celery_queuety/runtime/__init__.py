"""All that touches Celery: tasks, messages, handoff, leases and the sweeper."""
