"""The objects that users hold: `Queuety`, `Workflow` and `Run`."""
