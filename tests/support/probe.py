import functools
import json
import os

import redis

from tests.support.waiting import TIMEOUT, wait_until

URL_VARIABLE = "TEST_PROBE_URL"


@functools.cache
def _connect(url):
    return redis.Redis.from_url(url)


class Probe:
    """Counters, records, gates and barriers that steps and tests share, on a Redis of their own.

    Names belong to a scope, usually a run's id: a step uses `Probe.here()` and its test `Probe(run.id)`.
    """

    def __init__(self, scope):
        self._scope = scope
        self._redis = _connect(os.environ[URL_VARIABLE])

    @classmethod
    def here(cls):
        from celery_queuety import current_step

        return cls(current_step().run_id)

    def record(self, name, value=None):
        """Append a JSON value under `name`, and return how many there are now."""
        return self._redis.rpush(self._key(name), json.dumps(value))

    def records(self, name):
        return [json.loads(value) for value in self._redis.lrange(self._key(name), 0, -1)]

    def count(self, name):
        return self._redis.llen(self._key(name))

    def wait_for(self, name, count=1, timeout=TIMEOUT):
        """Wait until `name` has `count` records, and return them all."""
        wait_until(lambda: self.count(name) >= count, f"{count} of {name!r}", timeout)
        return self.records(name)

    def barrier(self, name, parties):
        """Return only once `parties` callers have arrived."""
        self.record(name)
        self.wait_for(name, parties)

    def open(self, gate):
        self.record(f"gate {gate}")

    def is_open(self, gate):
        return self.count(f"gate {gate}") > 0

    def pass_gate(self, gate, timeout=TIMEOUT):
        """Block until the gate is opened. Gates start closed."""
        self.wait_for(f"gate {gate}", timeout=timeout)

    def _key(self, name):
        return f"{self._scope}:{name}"
