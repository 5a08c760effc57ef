"""The servers that all sides share, started when first needed."""

from contextlib import ExitStack
from functools import cached_property

from tests.support.postgres import PostgresServer
from tests.support.redis_server import RedisServer


class Lab(ExitStack):
    @cached_property
    def redis(self) -> RedisServer:
        return self.enter_context(RedisServer())

    @cached_property
    def postgres(self) -> PostgresServer:
        return self.enter_context(PostgresServer(max_connections=300))
