"""Keeps the event loop awake for a reply that is about to come. Other tasks run meanwhile.

It is for a Redis on the same machine, where putting a core to sleep and waking it takes a quarter
of a round trip. Where it does not help, as through a tunnel or on a shared core, it soon tries only
once in a thousand calls.
"""

import asyncio
from contextvars import Context
from time import perf_counter  # The loop's clock may tick only each millisecond.

_SECONDS = 0.0004
_FEWEST_POLLS = 3  # With fewer, the loop would not have slept anyway.
_MOST_POLLS = 400  # A user's test may have frozen the clock.
_MOST_SKIPPED = 1000


class Polling:
    """For one connection."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._context = loop, Context()
        self._next: asyncio.Handle | None = None
        self._until = 0.0
        self._polls = self._skip = self._skipped = 0

    def start(self) -> None:
        """A call has just been written."""
        self._skipped += 1
        if self._skipped > self._skip:
            self._until = perf_counter() + _SECONDS
            self._polls = self._skipped = 0
            self._poll()

    def _poll(self) -> None:
        self._polls += 1
        if perf_counter() < self._until and self._polls < _MOST_POLLS:
            self._next = self._loop.call_soon(self._poll, context=self._context)
        else:
            self._polls = 0
            self.stop()

    def stop(self) -> None:
        """The reply has come, or is taking too long."""
        if self._next:
            self._next.cancel()
            helped, self._next = self._polls > _FEWEST_POLLS, None
            self._skip = 0 if helped else min(2 * self._skip + 1, _MOST_SKIPPED)
