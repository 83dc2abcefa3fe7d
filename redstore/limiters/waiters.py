"""This process's waiters for rate limits. See lua/limiters/acquire.lua."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

from redstore.errors import ConfigurationError
from redstore.tasks import woken
from redstore.transport import Notifications, Script, Transport, lists
from redstore.transport.scripts import Argument

_ACQUIRE = Script("limiters/acquire")
_GRANTS_PER_CALL = 64
_JOINS_PER_CALL = 1000
_CLOSING_SECONDS = 1.0


def anchor(id: bytes) -> bytes:
    """What picks an allowance's partition: its key, which puts it beside that conversation."""
    return id.split(b":", 2)[2] or id


class Allowance(NamedTuple):
    """One key of a limiter, as the first arguments of its scripts."""

    id: bytes
    rate: int
    user: bytes

    def run(self, transport: Transport, script: Script, *args: Argument) -> asyncio.Future[Any]:
        return transport.run_in(transport.layout.partition(anchor(self.id)), script, *self, *args)


@dataclass(slots=True)
class _Waiter:
    granted: asyncio.Future[None]
    place: int = 0  # In the queue in Redis, once it is there.


class _Group:
    """The waiters for one allowance. One task asks for all of them, and sleeps until it is due."""

    def __init__(self, name: bytes) -> None:
        self.name = name
        self.new: OrderedDict[bytes, _Waiter] = OrderedDict()
        self.queued: OrderedDict[bytes, _Waiter] = OrderedDict()
        self.cancelled: list[bytes] = []
        self.changed = asyncio.Event()
        self.task: asyncio.Task[None] | None = None

    def wake(self, _: bytes = b"") -> None:
        self.changed.set()

    def cancel(self, ticket: bytes) -> None:
        if not self.new.pop(ticket, None):
            self.queued.pop(ticket, None)
            self.cancelled.append(ticket)
        self.wake()

    def fail(self, error: Exception) -> None:
        for ticket, waiter in [*self.queued.items(), *self.new.items()]:
            self.cancel(ticket)
            if not waiter.granted.done():
                waiter.granted.set_exception(error)

    async def ask(self, transport: Transport, allowance: Allowance) -> float:
        """Make one call. Returns the seconds until the next."""
        self.changed.clear()
        sent = list(islice(self.queued.items(), _GRANTS_PER_CALL))
        # Only the tickets that follow each other from the first on may be granted.
        grantable = len(sent) if len(sent) < len(self.queued) else 0
        joining = [self.new.popitem(last=False) for _ in range(min(len(self.new), _JOINS_PER_CALL))]
        self.queued.update(joining)
        sent += joining
        cancelled, self.cancelled = self.cancelled, []
        tickets = [part for ticket, waiter in sent for part in (ticket, waiter.place or b"")]
        granted, micros, place = await allowance.run(
            transport, _ACQUIRE, self.name, grantable, *lists(tickets, cancelled)
        )
        for offset, (_, waiter) in enumerate(joining):
            waiter.place = place + offset
        for ticket, waiter in sent[:granted]:
            if not waiter.granted.done():
                del self.queued[ticket]
                waiter.granted.set_result(None)
        return 0 if self.new else float(micros / 1e6)


class Waiters:
    """All groups of one event loop."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._process = transport.client().id
        self._notifications = transport.local(Notifications)
        self._groups: dict[Allowance, _Group] = {}
        self._numbers = count()

    def _unique(self, start: bytes) -> bytes:
        return b"%b.%d" % (start, next(self._numbers))

    async def try_acquire(self, allowance: Allowance) -> bool:
        """Take a grant if there is one that nobody waits for."""
        tickets = self._unique(self._process), b""
        return bool((await allowance.run(self._transport, _ACQUIRE, b"", 0, *lists(tickets)))[0])

    async def acquire(self, allowance: Allowance) -> None:
        """Wait for a grant."""
        group = self._groups.get(allowance)
        if group is None:
            group = self._groups[allowance] = _Group(self._unique(self._process))
            group.task = self._transport.spawn(self._serve(allowance, group))
        ticket = self._unique(group.name)
        waiter = group.new[ticket] = _Waiter(asyncio.get_running_loop().create_future())
        group.wake()
        try:
            await waiter.granted
        except asyncio.CancelledError:
            group.cancel(ticket)
            raise

    async def _serve(self, allowance: Allowance, group: _Group) -> None:
        topic = b"limiter:" + group.name
        self._notifications.listen(topic, group.wake)
        try:
            while group.new or group.queued or group.cancelled:
                seconds = await group.ask(self._transport, allowance)
                if seconds and group.queued:
                    await woken(group.changed, asyncio.get_running_loop().time() + seconds)
        except Exception as error:
            group.fail(error)
        finally:
            self._notifications.forget(topic, group.wake)
            del self._groups[allowance]

    async def aclose(self) -> None:
        """End every wait, and give the places up."""
        for group in self._groups.values():
            group.fail(ConfigurationError("The store was closed during the wait for a limiter."))
        if tasks := [group.task for group in self._groups.values() if group.task]:
            await asyncio.wait(tasks, timeout=_CLOSING_SECONDS)
