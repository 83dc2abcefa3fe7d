"""The one event loop on which blocking code runs redstore's coroutines."""

import asyncio
import os
import selectors
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from redstore.errors import ConfigurationError

T = TypeVar("T")

CLEANUP_SECONDS = 6.0
_IDLE_SECONDS = 10.0


class _Threads(ThreadPoolExecutor):
    """A daemon thread for each call in progress. A loop takes an executor of no other class.

    The standard pool refuses work once the main thread has returned, lets hung calls use up its
    room, and waits for them at exit.
    """

    def __init__(self) -> None:
        super().__init__()
        self._idle: deque[SimpleQueue[Callable[[], None]]] = deque()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name="redstore", daemon=True).start()
        inbox.put(partial(_settle, future, partial(fn, *args, **kwargs)))
        return future

    def _serve(self, inbox: SimpleQueue[Callable[[], None]]) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS)()
                self._idle.append(inbox)
            except Empty:
                with suppress(ValueError):  # Then a call is on its way to this inbox.
                    return self._idle.remove(inbox)


def _settle(future: Future[T], call: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


_current: asyncio.AbstractEventLoop | None = None
_starting = threading.RLock()
_inherited: list[asyncio.AbstractEventLoop | None] = []


def loop() -> asyncio.AbstractEventLoop:
    """This process's loop, which runs on a daemon thread from its first use."""
    global _current
    if _current is None:
        with _starting:
            if _current is None:
                # A forked child shares an epoll set, and would take the parent's sockets off it.
                selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
                new = asyncio.SelectorEventLoop(selector)
                new.set_default_executor(_Threads())
                threading.Thread(target=_spin, args=[new], name="redstore", daemon=True).start()
                _current = new
    return _current


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # The task's caller gets them too.
            loop.run_forever()


def _forget_loop() -> None:
    global _current, _starting
    _inherited.append(_current)  # Collecting it would run the clean-up of the parent's tasks.
    _current, _starting = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loop)


class Call:
    """A coroutine that a thread has started on the loop."""

    __slots__ = ("_running", "loop", "task")

    def __init__(self, work: Coroutine[Any, Any, Any]) -> None:
        self.loop = loop()
        if asyncio._get_running_loop() is self.loop:
            work.close()
            raise ConfigurationError(
                "A blocking redstore call was made from an async callback, and would wait for "
                "itself. Make the callback a plain function."
            )
        self._running = threading.Lock()
        self._running.acquire()
        self.loop.call_soon_threadsafe(self._start, work)

    def _start(self, work: Coroutine[Any, Any, Any]) -> None:
        self.task = self.loop.create_task(work)
        self.task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # An interrupted caller never asks for it.
        self._running.release()

    def cancel(self) -> None:
        """Cancel it and let it clean up, which releases what it holds."""
        self.loop.call_soon_threadsafe(lambda: self.task.cancel())
        if not (hasattr(self, "task") and self.task.done()):
            self._running.acquire(timeout=CLEANUP_SECONDS)

    def result(self) -> Any:
        """Wait for its end. An exception from a signal handler, as on Ctrl-C, cancels it."""
        try:
            self._running.acquire()
        except BaseException:
            self.cancel()
            raise
        return self.task.result()


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the loop, with the caller's context variables, and wait for it."""
    result: T = Call(work).result()
    return result
