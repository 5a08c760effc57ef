"""A Redis master, its replica and a Sentinel that watches them."""

import contextlib

import redis

from tests.support.ports import HOST, free_port
from tests.support.process import Process, find_program
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_until

MASTER_NAME = "store"


class Sentinel(Process):
    def __init__(self, master):
        self._program = find_program("redis-sentinel", "valkey-sentinel")
        super().__init__()
        self.port = free_port()
        (self.directory / "sentinel.conf").write_text(
            f"bind {HOST}\n"
            f"port {self.port}\n"
            f"sentinel monitor {MASTER_NAME} {HOST} {master.port} 1\n"
            f"sentinel down-after-milliseconds {MASTER_NAME} 2000\n"
            f"sentinel failover-timeout {MASTER_NAME} 5000\n"
        )

    def command(self):
        return [self._program, "sentinel.conf"]

    def ready(self):
        if "+slave" not in self.logs():
            return False
        with redis.Redis(HOST, self.port) as client:
            return client.sentinel_slaves(MASTER_NAME)[0]["master-link-status"] == "ok"


class ReplicatedRedis(contextlib.ExitStack):
    """`options` are the transport options that go with its URL."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.master = stack.enter_context(RedisServer("--repl-diskless-sync-delay", 0))
            self.replica = stack.enter_context(RedisServer("--replicaof", HOST, self.master.port))
            self.wait_for_replica()
            self.sentinel = stack.enter_context(Sentinel(self.master))
            self.push(stack.pop_all())
        self.options = {"master_name": MASTER_NAME}
        return self

    def new_url(self):
        return f"sentinel://{HOST}:{self.sentinel.port}/{self.master.new_url().rpartition('/')[2]}"

    def wait_for_replica(self):
        """Return once the replica has all that the master has acknowledged."""
        with self.master.client() as client:
            client.incr("replicated")
            wait_until(lambda: client.wait(1, 100), "the replica to catch up")
