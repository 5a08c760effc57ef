"""The chaos harness: `python -m tests.chaos --help`."""
