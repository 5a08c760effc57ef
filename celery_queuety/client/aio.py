"""The same calls, kept off an asyncio event loop."""

from __future__ import annotations

import asyncio
import contextvars
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from celery_queuety.client.run import Wait
    from celery_queuety.runtime.waiting import Listener

T = TypeVar("T")

THREADS = 4


@lru_cache(maxsize=1)
def _executor(pid: int) -> ThreadPoolExecutor:
    """Its own, so that a slow store never uses up the loop's. The pid makes a new one after a fork."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="queuety")


async def in_thread(call: Callable[[], T]) -> T:
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_executor(os.getpid()), contextvars.copy_context().run, call)


async def wait_for_end(listener: Listener, wait: Wait) -> dict[Any, Any]:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(woken.set)

    with listener.watching(wait.run.id, wake):
        while (state := await in_thread(wait.look)) is None:
            alarm = loop.call_later(wait.pause(), woken.set)
            try:
                await woken.wait()
            finally:
                alarm.cancel()
            woken.clear()
    return state
