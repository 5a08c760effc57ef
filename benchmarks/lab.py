"""The servers that all sides share, started when first needed."""

from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from tests.support.redis_server import RedisServer

if TYPE_CHECKING:
    from tests.support.postgres import PostgresServer


class Lab(ExitStack):
    @cached_property
    def redis(self) -> RedisServer:
        return self.enter_context(RedisServer())

    @cached_property
    def postgres(self) -> "PostgresServer":
        # Workers import this module, and their memory is measured.
        from tests.support.postgres import PostgresServer

        return self.enter_context(PostgresServer(max_connections=300))
