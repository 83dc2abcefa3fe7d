"""The process's one background loop, and how threads hand work to it."""

import _thread
import asyncio
import os
import selectors
import socket
import sys
import threading
from _queue import Empty, SimpleQueue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Protocol

from redstore.background.threads import Threads, start_daemon
from redstore.errors import ConfigurationError

_PAUSE_SECONDS = 1.0
_BUSY_SECONDS = 0.0005
_STARVED_SECONDS = 0.1
_RECOVERY_SECONDS = 30.0
_SHORT_SWITCH_SECONDS = 0.0005


class Latch(Protocol):
    """A lock, held from the start, that a caller waits for until the loop releases it."""

    def acquire(self, *, timeout: float = ...) -> bool: ...
    def release(self) -> None: ...


def _held_lock() -> Latch:
    lock = threading.Lock()
    lock.acquire()
    return lock


class _SwitchInterval:
    """Has Python switch threads more often while computing threads starve the loop.

    After each system call the loop waits for the GIL, on average one switch interval for each
    such thread. With 64 of them that is 0.3 s, and renewals come too late.
    """

    def __init__(self) -> None:
        self._usual: float | None = None
        self._until = 0.0

    def note(self, now: float, late: float) -> None:
        """Take note of a poll that returned `late` seconds after its timeout."""
        if late > _STARVED_SECONDS:
            self._until = now + _RECOVERY_SECONDS
            if (interval := sys.getswitchinterval()) > 2 * _SHORT_SWITCH_SECONDS:
                self._usual = interval
                sys.setswitchinterval(_SHORT_SWITCH_SECONDS)
        elif self._usual and now > self._until:
            sys.setswitchinterval(self._usual)
            self._usual = None


# Not epoll: a forked child would share the parent's set of sockets, and remove some at exit.
_Poll: Any = getattr(selectors, "PollSelector", selectors.SelectSelector)


class _Selector(_Poll):  # type: ignore[misc]
    """Passes work between threads and the loop, with as few thread switches as possible.

    Each system call gives up the GIL. So a busy loop polls only every `_BUSY_SECONDS`, and wakes
    all waiting threads but the first just before it does.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waking: list[Latch] = []
        self._woke = False
        self._posted: deque[Callable[[], object]] = deque()
        self._polled = 0.0
        self._switching = _SwitchInterval()
        self._asleep = self._has_wakeups = False

    def listen(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._wakeup = self.register(self._reader, selectors.EVENT_READ), selectors.EVENT_READ

    def post(self, callback: Callable[[], object]) -> None:
        self._posted.append(callback)
        if self._asleep:  # A running loop drains the queue anyway, and one byte wakes it.
            self._asleep = False
            self._writer.send(b"!")

    def wake(self, latch: Latch) -> None:
        if self._woke:
            self._waking.append(latch)
        else:  # If it is the only one, the loop has ended its pass by the time that it runs.
            self._woke = True
            latch.release()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = []
        began = monotonic()
        if timeout != 0 or began - self._polled > _BUSY_SECONDS:
            if self._has_wakeups:
                self._reader.recv(4096)
            for latch in self._waking:
                latch.release()
            self._waking, self._woke = [], False
            self._asleep = timeout != 0
            timeout = 0 if self._posted else timeout
            ready = super().select(timeout)
            self._asleep, self._polled = False, monotonic()
            if timeout is not None:
                self._switching.note(self._polled, late=self._polled - began - timeout)
            self._has_wakeups = self._wakeup in ready
            if self._has_wakeups:
                ready.remove(self._wakeup)
        while self._posted:
            self._posted.popleft()()
        return ready


class Loop(asyncio.SelectorEventLoop):
    """An event loop that runs on a daemon thread for the rest of the process's life.

    Any thread may `post` a callback, which must not raise. On the loop, `wake` releases a latch
    that a thread got from `latch()`.
    """

    def __init__(self) -> None:
        if (eventlet := sys.modules.get("eventlet.patcher")) and eventlet.is_monkey_patched(
            "thread"
        ):
            raise ConfigurationError(
                "redstore.sync does not run under eventlet, which would turn the thread that "
                "renews leases into a green one. Use gevent or threads (gunicorn -k gevent, "
                "celery -P gevent)."
            )
        selector = _Selector()
        self.latch: Callable[[], Latch] = _held_lock
        spawn, start = None, start_daemon
        gevent = sys.modules.get("gevent.monkey")
        if gevent and gevent.is_module_patched("threading"):
            from redstore.background import green

            self.latch, spawn, start = green.GreenLatch, green.spawner(), green.start_real_thread
            green.unpatch(selector)
        selector.listen()
        super().__init__(selector)
        self.set_default_executor(Threads(spawn))
        self.post = selector.post
        self.wake = selector.wake
        start(self._serve, ())

    def _serve(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # They go to the task's caller instead.
                self.run_forever()


_current: Loop | None = None
_loop_lock = _thread.RLock()  # gevent leaves this lock and `_queue` alone, unlike `threading`.
_inherited: list[asyncio.AbstractEventLoop | None] = []


def loop() -> Loop:
    """This process's loop, which runs on a daemon thread from its first use."""
    global _current
    if _current is None:
        with _loop_lock:
            if _current is None:
                _current = Loop()
    return _current


def started() -> bool:
    """Whether this process has used its loop."""
    return _current is not None


def _pause_for_fork() -> None:
    """Stop the loop between two callbacks, so that the child inherits no lock that it held."""
    _loop_lock.acquire()
    if _current and asyncio._get_running_loop() is not _current:
        paused: SimpleQueue[None] = SimpleQueue()
        _current.post(partial(_stay_paused, paused))
        with suppress(Empty):
            paused.get(timeout=_PAUSE_SECONDS)


def _stay_paused(paused: SimpleQueue[None]) -> None:
    paused.put(None)
    with _loop_lock:
        pass


def _forget_loop() -> None:
    global _current, _loop_lock
    _inherited.append(_current)  # Collecting it would run the clean-up of the parent's tasks.
    _current, _loop_lock = None, _thread.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause_for_fork,
        after_in_parent=lambda: _loop_lock.release(),
        after_in_child=_forget_loop,
    )
