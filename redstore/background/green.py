"""What the background loop needs in a process that gevent has patched.

The loop stays on a real thread: on a greenlet, it would count as every other greenlet's running
loop, and any of them that computes would hold up its renewals. Callers and handlers are greenlets.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import gevent
from gevent.event import Event
from gevent.monkey import get_original

start_real_thread = get_original("_thread", "start_new_thread")


def unpatch(selector: Any) -> None:
    """Have an empty selector block its thread. gevent's `poll` would start a second hub there."""
    if hasattr(selector, "_selector_cls"):  # Windows has no `poll`.
        selector._selector = get_original("select", "poll")()


class GreenLatch:
    """A lock, held from the start, that a greenlet waits for and a real thread releases."""

    def __init__(self) -> None:
        self._released = Event()
        self._signal = gevent.get_hub().loop.async_()
        self._signal.start(self._on_signal)

    def _on_signal(self) -> None:
        self._signal.stop()  # Closing it in its own callback crashes gevent.
        self._released.set()

    def release(self) -> None:
        self._signal.send()

    def acquire(self, *, timeout: float | None = None) -> bool:
        return bool(self._released.wait(timeout))


def spawner() -> Callable[[Callable[[], None]], None]:
    """A function with which any thread starts a greenlet on the calling one."""
    return partial(gevent.get_hub().loop.run_callback_threadsafe, gevent.spawn)
