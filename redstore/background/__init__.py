"""Runs redstore's coroutines for blocking code, and blocking functions for redstore."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import Any, TypeVar, cast

from redstore.background.event_loop import loop, started
from redstore.errors import ConfigurationError

__all__ = ["CLEANUP_SECONDS", "Task", "call", "compute", "loop", "run", "started"]

T = TypeVar("T")

CLEANUP_SECONDS = 6.0


class Task:
    """A coroutine that a thread has started on the loop."""

    _error: BaseException | None = None
    _result: Any = None
    _done = False

    def __init__(self, work: Coroutine[Any, Any, Any]) -> None:
        try:
            self.loop = loop()
            if asyncio._get_running_loop() is self.loop:
                raise ConfigurationError(
                    "A blocking redstore call was made from an async callback, and would wait for "
                    "itself. Make the callback a plain function."
                )
        except ConfigurationError:
            work.close()
            raise
        self._work, self._context = work, copy_context()
        self._running = self.loop.latch()
        self.loop.post(self._start)

    def _start(self) -> None:
        self._task = asyncio.Task(self._run(), loop=self.loop, context=self._context)

    async def _run(self) -> None:
        # A done callback would wake the thread one pass of the loop later.
        try:
            self._result = await self._work
        except BaseException as error:
            self._error = error
        self._done = True
        self.loop.wake(self._running)

    def cancel(self) -> None:
        """Cancel it and let it clean up, which releases what it holds."""
        # Through `call_soon`, so that it follows the task's first step.
        self.loop.post(lambda: self.loop.call_soon(self._task.cancel))
        if not self._done:
            self._running.acquire(timeout=CLEANUP_SECONDS)

    def result(self) -> Any:
        """Wait for its end. An exception from a signal handler, as on Ctrl-C, cancels it."""
        try:
            self._running.acquire()
        except BaseException:
            self.cancel()
            raise
        if self._error is not None:
            raise self._error
        return self._result


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the loop, with the caller's context variables, and wait for it."""
    return cast(T, Task(work).result())


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function from any loop. A plain one gets a thread, as it may block."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await asyncio.to_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


async def compute(small: bool, function: Callable[..., T], /, *args: Any) -> T:
    """Do some work on a thread, unless it is too `small` to hold up the loop."""
    return function(*args) if small else await asyncio.to_thread(function, *args)
