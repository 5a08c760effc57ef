"""Running a coroutine so that Django's async ORM uses the task's own connections."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from asgiref.sync import async_to_sync
from celery._state import _task_stack

CLEANUP_SECONDS = 2


def run_beside(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """The loop gets a new thread, and this one does what `sync_to_async` asks for."""
    task = _task_stack.top
    request = task.request
    begun: list[asyncio.Task[Any] | None] = []
    ended = threading.Event()

    async def main() -> Any:
        begun.append(asyncio.current_task())
        _task_stack.push(task)  # Celery keeps both by thread
        task.request_stack.push(request)
        try:
            return await coroutine
        finally:
            task.request_stack.pop()
            _task_stack.pop()
            ended.set()

    try:
        return async_to_sync(main, force_new_loop=True)()
    finally:
        # A soft time limit interrupts only this thread, and the step must not outlive its attempt.
        # Cleanup that needs this thread would wait for ever, so it is cancelled in its turn.
        for running in filter(None, begun):
            while not ended.is_set():
                with suppress(RuntimeError):  # the loop has just closed
                    running.get_loop().call_soon_threadsafe(running.cancel)
                ended.wait(CLEANUP_SECONDS)
