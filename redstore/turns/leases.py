"""The leases that this process holds: one timer renews them all and enforces their timeouts."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from math import inf
from typing import Any

from redstore import telemetry
from redstore.errors import RedstoreError, UnavailableError
from redstore.transport import Notifications, Script, Transport

RELEASE = Script("turns/release")
_RENEW = Script("turns/renew")
CLEANUP_SECONDS = 1.0
# A program whose turns are all shorter than this needs no subscription.
_LISTEN_AFTER_SECONDS = 0.25

TIMEOUT, LOST = b"timeout", b"lost"


class Lease:
    """One hold on one conversation. `redstore.current.Held` describes its first fields."""

    loop: asyncio.AbstractEventLoop
    # Most leases never change these, and setting them on each would cost more than the rest.
    task: asyncio.Task[Any] | None = None
    turn: Any = None
    seat: Any = None
    ended = b""
    limit = inf
    timer: asyncio.TimerHandle | None = None
    since = 0.0
    renewing = renew_again = dropped = False
    _dropping: asyncio.Event | None = None

    def __init__(self, id: bytes, token: bytes, user: bytes = b"") -> None:
        self.id = id
        self.token = token
        self.user = user

    def end(self, reason: bytes) -> None:
        """Stop renewing, and cancel the body if it is running."""
        if not self.ended:
            self.ended = reason
            if self.task:
                self.task.cancel()

    def leave_body(self) -> None:
        """From here on nothing cancels the task."""
        self.task, self.limit = None, inf
        if not self.ended:
            self.turn = None  # The turn refers to us, and a cycle would wait for the collector.
        if self.timer:
            self.timer.cancel()

    async def settled(self) -> None:
        """Wait until its last commit has been answered, or it has been given up."""
        if not self.dropped:
            self._dropping = self._dropping or asyncio.Event()
            await self._dropping.wait()


class Renewer:
    """The leases of one event loop."""

    def __init__(self, transport: Transport, seconds: float) -> None:
        self._transport = transport
        self._client = transport.client()
        self.loop = self._client.loop
        self.seconds = seconds
        self.millis = b"%d" % max(1, round(self.seconds * 1000))
        self.holder = f"{socket.gethostname()} (pid {os.getpid()})".encode()
        self._tick = self.seconds / 4
        self._timer: asyncio.TimerHandle | None = None
        # A conversation has several only if one was taken away while its body still runs.
        self.held: dict[bytes, list[Lease]] = {}
        # A notification can arrive before the claim that it concerns.
        self._notified: set[bytes] = set()
        self._cleanups: set[asyncio.Task[None]] = set()
        self._listening = False
        self._listen_timer: asyncio.TimerHandle | None = None

    def token_of(self, id: bytes) -> bytes:
        """The token of the lease that we are renewing on a conversation, or nothing."""
        held = self.held.get(id)
        return held[-1].token if held and not held[-1].ended else b""

    def _leases(self) -> Iterator[Lease]:
        return chain.from_iterable(self.held.values())

    def listen(self) -> None:
        """Hear of interrupts and broken leases at once, instead of at the next renewal."""
        if not self._listening:
            self._listening = True
            self._transport.local(Notifications).listen(b"lease", self._on_notification)

    def _listen_if_holding(self) -> None:
        self._listen_timer = None
        if self.held:
            self.listen()

    def hold(self, lease: Lease) -> Lease:
        """Renew a lease until it is dropped."""
        lease.loop, lease.since = self.loop, self.loop.time()
        self.held.setdefault(lease.id, []).append(lease)
        if self._timer is None:
            self._timer = self.loop.call_later(self._tick, self._on_tick)
        if not (self._listening or self._listen_timer):
            self._listen_timer = self.loop.call_later(
                _LISTEN_AFTER_SECONDS, self._listen_if_holding
            )
        if self._notified and lease.id in self._notified:
            self._renew(lease)
        return lease

    def enter_body(self, lease: Lease, task: asyncio.Task[Any] | None, timeout: float) -> None:
        """Let `task` be cancelled after `timeout`, or when the lease ends."""
        lease.task = task
        lease.limit = self.loop.time() + timeout
        if timeout <= 2 * self._tick:
            lease.timer = self.loop.call_at(lease.limit, lease.end, TIMEOUT)

    def drop(self, lease: Lease) -> None:
        """Stop renewing a lease."""
        held = self.held.pop(lease.id, None)
        if held and held != [lease]:
            self.held[lease.id] = [other for other in held if other is not lease]
        lease.dropped = True
        if lease._dropping:
            lease._dropping.set()

    def _on_tick(self) -> None:
        now = self.loop.time()
        soon = now + 2 * self._tick
        self._notified.clear()
        for lease in self._leases():
            if lease.limit <= soon and not lease.timer:
                lease.timer = self.loop.call_at(lease.limit, lease.end, TIMEOUT)
            if now - lease.since > self._tick / 2:  # Most turns end sooner, and are never renewed.
                self._renew(lease)
        self._timer = self.loop.call_later(self._tick, self._on_tick) if self.held else None

    def _on_notification(self, id: bytes) -> None:
        if self._timer is None:
            self._timer = self.loop.call_later(self._tick, self._on_tick)
        self._notified.add(id)
        for lease in self.held.get(id, ()) if id else self._leases():
            lease.renew_again = lease.renewing  # That renewal may have run before the news.
            self._renew(lease)

    def _renew(self, lease: Lease) -> None:
        if not (lease.ended or lease.renewing or self._transport.closed):
            lease.renewing = True
            renewal = self._transport.run_urgent(_RENEW, lease.id, lease.token, self.millis)
            renewal.add_done_callback(partial(self._renewed, lease))

    def _renewed(self, lease: Lease, renewal: asyncio.Future[bytes]) -> None:
        # A renewal that failed decides nothing: the commit checks the token.
        verdict = b"" if renewal.exception() else renewal.result()
        again, lease.renew_again, lease.renewing = lease.renew_again, False, False
        if lease.dropped:
            return
        # "Lost" may only mean that our own commit has overtaken the renewal.
        if verdict == LOST and lease.task and not lease.ended:
            telemetry.report(self._transport.layout.namespace, "lease_lost")
            lease.end(verdict)
        elif lease.seat and verdict not in (b"", b"cleared", LOST):
            lease.end(verdict)  # A plain turn learns of these from its commit.
        elif again:
            self._renew(lease)

    async def abandon(self, id: bytes, token: bytes, cause: BaseException | None = None) -> None:
        """Release a lease or ticket after a failure. It goes on if the caller is cancelled.

        If the `cause` is that Redis is away, it is not waited for.
        """
        if not self._client.closed:
            release = self.start_release(id, token)
            if not isinstance(cause, UnavailableError):
                await asyncio.wait([release], timeout=CLEANUP_SECONDS)

    def start_release(self, id: bytes, token: bytes) -> asyncio.Task[None]:
        """Release a lease or ticket in the background."""
        task = self._client.spawn(self._release(id, token))
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)
        return task

    async def _release(self, id: bytes, token: bytes) -> None:
        # A cancelled acquire or commit may still be on its way, and must not be overtaken.
        await self._client.flush(self._transport.layout.partition(id))
        with suppress(RedstoreError):  # Then the lease runs out instead.
            await self._transport.run(RELEASE, id, b"0", token)

    async def aclose(self) -> None:
        """Release what is still held."""
        for timer in filter(None, (self._timer, self._listen_timer)):
            timer.cancel()
        for lease in self._leases():
            self.start_release(lease.id, lease.token)
        self.held.clear()
        if self._cleanups:
            await asyncio.wait(self._cleanups, timeout=CLEANUP_SECONDS)
