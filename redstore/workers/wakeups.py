"""When a worker should next look at each partition."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf
from typing import Any

from redstore.tasks import woken
from redstore.transport import Notifications, Transport

_PEEK_SECONDS = 0.3
_PROBE_SECONDS = 5.0
_CLOCK_STEP_SECONDS = 1.0


class Wakeups:
    """Claims tell it the next moment with work, and notifications tell it of earlier ones.

    For notifications that are lost, it peeks at one partition of each server a few times a second.
    While none get through, not even its own probes, it peeks at all of them.
    """

    def __init__(self, transport: Transport, kind: bytes, claim: Callable[[], object]) -> None:
        self._transport = transport
        self._kind = kind
        self._claim = claim
        self._loop = asyncio.get_running_loop()
        layout = transport.layout
        self.moments = [0.0] * layout.partitions
        self._details = {b"%d:%b" % (tag, kind): each for each, tag in enumerate(layout.tags)}
        self._skews = [inf] * layout.partitions
        # Those whose server's clock may have stepped back, as it may have before we started.
        self._rechecks = set(range(layout.partitions))
        self._peeks: dict[int, asyncio.Future[Any]] = {}
        self._rounds = count()
        self._heard_at = self._probed_at = -inf
        self._woken = asyncio.Event()
        self._until = inf
        self._notifications = transport.local(Notifications)
        self._notifications.listen(b"due", self._on_notification, b"due:" + kind)
        self._timer = self._loop.call_later(_PEEK_SECONDS, self._peek)

    def wake(self) -> None:
        """End the current `wait`."""
        self._woken.set()

    def look(self, partition: int, at: float = 0.0) -> None:
        """Look at a partition by the loop time `at`, at the latest."""
        if at < self.moments[partition]:
            self.moments[partition] = at
            if at < self._until:
                self.wake()

    def look_everywhere(self) -> None:
        """Look at every partition now."""
        for partition in range(len(self.moments)):
            self.look(partition)

    def any_ready(self, besides: int | None = None) -> bool:
        """Whether a partition is to be looked at now."""
        moments = self.moments
        if besides is not None:
            moments = moments[:besides] + moments[besides + 1 :]
        return bool(moments) and min(moments) <= self._loop.time()

    def take_recheck(self, partition: int) -> bool:
        """Whether the next claim should look for work that a step of the clock has hidden."""
        wanted = partition in self._rechecks
        self._rechecks.discard(partition)
        return wanted

    def learn(self, partition: int, now_micros: int, next_micros: int, *, recheck: bool) -> None:
        """Take in the server's time and the next moment with work, from a claim."""
        skew = now_micros / 1e6 - self._loop.time()
        if recheck or skew + _CLOCK_STEP_SECONDS < self._skews[partition] < inf:
            self._rechecks.add(partition)
            self.look(partition)
        self._skews[partition] = skew
        if next_micros:
            self.look(partition, next_micros / 1e6 - skew)

    async def wait(self, until: float) -> None:
        """Sleep until the loop time `until`, or until something changes."""
        self._until = until
        await woken(self._woken, until)

    def _on_notification(self, detail: bytes) -> None:
        if not detail:
            self.look_everywhere()
            return
        self._heard_at = self._loop.time()
        if detail in self._details:
            self.look(self._details[detail])
            self._claim()  # A pass of the event loop sooner than the end of `wait`.

    def _peek(self) -> None:
        self._timer = self._loop.call_later(_PEEK_SECONDS, self._peek)
        layout, now, round = self._transport.layout, self._loop.time(), next(self._rounds)
        if layout.partitions > 1 and now > max(self._heard_at, self._probed_at) + _PROBE_SECONDS:
            self._probed_at = now
            channel = layout.channel(b"due:" + self._kind)
            probe = self._transport.read(0, "PUBLISH", channel, "due probe")
            probe.add_done_callback(asyncio.Future.exception)
        deaf = now > self._heard_at + _PROBE_SECONDS + 2 * _PEEK_SECONDS
        for partitions in self._transport.known_servers():
            for partition in partitions if deaf else [partitions[round % len(partitions)]]:
                if partition not in self._peeks:
                    key = layout.key(partition, b"due", self._kind)
                    peek = self._transport.read(partition, "ZRANGE", key, 0, 0, "WITHSCORES")
                    peek.add_done_callback(partial(self._peeked, partition))
                    self._peeks[partition] = peek

    def _peeked(self, partition: int, peek: asyncio.Future[Any]) -> None:
        del self._peeks[partition]
        if not peek.cancelled() and not peek.exception() and (head := peek.result()):
            self.look(partition, float(head[1]) / 1e6 - self._skews[partition])

    def close(self) -> None:
        """Stop listening and peeking."""
        self._notifications.forget(b"due", self._on_notification)
        self._timer.cancel()
        for peek in self._peeks.values():
            peek.cancel()
