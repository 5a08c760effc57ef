"""Private servers, real workers and a probe, for the tests, the demos and the benchmark.

Only `cluster` needs pytest.
"""
