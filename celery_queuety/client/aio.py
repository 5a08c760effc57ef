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

THREADS = {"calls": 8, "waits": 2}
"""Apart, so that a crowd of waits never holds up a dispatch."""
ANSWER_TIME = 1
"""How long past a wait's timeout the store may take to answer."""


@lru_cache(maxsize=len(THREADS))
def _executor(purpose: str, pid: int) -> ThreadPoolExecutor:
    """Its own, so that a slow store never uses up the loop's. The pid makes a new one after a fork."""
    return ThreadPoolExecutor(THREADS[purpose], thread_name_prefix=f"queuety-{purpose}")


def in_thread(call: Callable[[], T], purpose: str = "calls") -> asyncio.Future[T]:
    executor = _executor(purpose, os.getpid())
    return asyncio.get_running_loop().run_in_executor(executor, contextvars.copy_context().run, call)


async def wait_for_end(listener: Listener, wait: Wait) -> dict[Any, Any]:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(woken.set)

    with listener.watching(wait.run.id, wake):
        while (state := await _look(wait)) is None:
            alarm = loop.call_later(wait.pause(), woken.set)
            try:
                await woken.wait()
            finally:
                alarm.cancel()
            woken.clear()
    return state


async def _look(wait: Wait) -> dict[Any, Any] | None:
    looking, left = in_thread(wait.look, "waits"), wait.time_left()
    try:
        await asyncio.wait([looking], timeout=None if left is None else left + ANSWER_TIME)
        return looking.result() if looking.done() else None
    finally:
        looking.cancel()
