"""The threads on which the loop runs users' blocking functions."""

import _thread
import threading
from _queue import Empty, SimpleQueue
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
_Jobs = SimpleQueue[Callable[[], None]]

_IDLE_SECONDS = 10.0


def start_daemon(target: Callable[..., None], args: tuple[Any, ...]) -> None:
    threading.Thread(target=target, args=args, name="redstore", daemon=True).start()


class Threads(ThreadPoolExecutor):
    """A daemon thread for each call in progress. The base class is only for asyncio's type check.

    The standard pool refuses work once the main thread has returned, is used up by hung calls,
    and waits for them at exit.
    """

    def __init__(self, spawn: Callable[[Callable[[], None]], None] | None) -> None:
        super().__init__()
        self._spawn = spawn  # Under gevent, each call gets a greenlet instead.
        self._idle: deque[_Jobs] = deque()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        job = partial(_settle, future, partial(fn, *args, **kwargs))
        if self._spawn:
            self._spawn(job)
            return future
        try:
            jobs = self._idle.pop()
        except IndexError:
            jobs = SimpleQueue()
            # `Thread.start` waits for the new thread, behind every thread that computes. For a
            # few dozen handlers that outlasts a lease, so a raw thread does the waiting.
            _thread.start_new_thread(self._start, (jobs, future))
        jobs.put(job)
        return future

    def _start(self, jobs: _Jobs, future: Future[Any]) -> None:
        try:
            start_daemon(self._serve, (jobs,))
        except RuntimeError as error:  # The system has no more threads.
            if future.set_running_or_notify_cancel():
                future.set_exception(error)

    def _serve(self, jobs: _Jobs) -> None:
        while True:
            try:
                jobs.get(timeout=_IDLE_SECONDS)()
                self._idle.append(jobs)
            except Empty:
                with suppress(ValueError):  # `submit` has just taken it, so a call is coming.
                    return self._idle.remove(jobs)


def _settle(future: Future[T], call: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except StopIteration:  # An asyncio future refuses it, and would never be done.
            future.set_exception(RuntimeError("A function raised StopIteration."))
        except BaseException as error:
            future.set_exception(error)
