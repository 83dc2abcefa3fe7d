"""Waiting for a lease. One task asks Redis for all of a process's waiters on a key."""

import asyncio
from collections import OrderedDict
from itertools import count
from math import inf
from typing import Any

from redstore import telemetry
from redstore.errors import BusyError, RedstoreError, UnavailableError
from redstore.keys import show
from redstore.tasks import woken
from redstore.transport import Notifications, Script, Transport
from redstore.transport.groups import Group, Groups
from redstore.turns.leases import CLEANUP_SECONDS, RELEASE, Renewer

_ACQUIRE = Script("turns/acquire")
_ACQUIRE_EACH = Script("turns/acquire_each")
_COMMIT_EACH = Script("turns/commit_each")
_POLL_SECONDS = 0.25
_POLLS_A_SECOND = 1000
_MISSED_POLLS = 8
_CLOSED = "The store was closed during the wait for a turn. Open another."


class WaitQueues:
    """The wait queues that one event loop is in."""

    def __init__(self, transport: Transport, renewer: Renewer) -> None:
        self.transport = transport
        self.client = transport.client()
        self.notifications = transport.local(Notifications)
        self.renewer = renewer
        self.commits = Groups(transport, lambda group: group.run(_COMMIT_EACH, (), Group.answer))
        holder = renewer.millis, renewer.holder
        self._firsts = Groups(transport, lambda group: group.run(_ACQUIRE_EACH, holder, self._got))
        self._crowd = 8 * transport.layout.partitions
        self._group_names = map((self.client.id + b"-%d").__mod__, count())
        self._trying: dict[bytes, bytes] = {}  # The tickets of first attempts under way.
        self.open: dict[bytes, WaitQueue] = {}
        self.pace()

    def pace(self) -> None:
        """Set how long a waiter pauses if it is not notified: longer when very many wait."""
        lease = self.renewer.seconds
        self.poll = min(max(_POLL_SECONDS, len(self.open) / _POLLS_A_SECOND), lease / 4)
        # A dead waiter holds the others up for no longer than a dead holder does.
        self._timeout = b"%d" % (min(_MISSED_POLLS * self.poll, lease) * 1000)

    def is_crowded(self) -> bool:
        """Whether so many turns are under way that their calls are best sent in groups."""
        return len(self._trying) + len(self.renewer.held) >= self._crowd

    def _got(self, group: Group, slots: Any) -> None:
        group.answer(slots)
        for future, (id, ticket, _) in group.calls.items():
            if future.cancelled():  # Its own release may have come before a retry of the group.
                self.renewer.start_release(id, ticket)

    def ask(
        self, id: bytes, ticket: bytes, user: bytes, load: bytes, joining: list[bytes] | None = None
    ) -> asyncio.Future[Any]:
        """Run lua/turns/acquire.lua. `joining` is None if nobody else of ours is waiting."""
        renewer = self.renewer
        arguments = id, ticket, renewer.millis, renewer.holder, user, load, self._timeout
        others = () if joining is None else (b"1", *joining)
        return self.transport.run(_ACQUIRE, *arguments, renewer.token_of(id), *others)

    async def acquire(
        self, id: bytes, user: bytes, wait: float, *, load: bytes
    ) -> tuple[bytes, list[bytes]]:
        """Wait for a conversation's lease. Returns its token, and what `load` asks for.

        Most are free, so the first to come tries once before there is any `WaitQueue`.
        """
        loop = self.renewer.loop
        started = loop.time()
        if id in self._trying or id in self.open:
            granted = await self._queue(id).wait(_TurnWaiter(loop, user, load), started + wait)
        else:
            group = next(self._group_names)
            ticket = self._trying[id] = group + b".0"
            try:
                grouped = load == b"slot" and self.is_crowded()
                reply = await self._firsts.add([id, ticket, user]) if grouped else None
                if reply is None:
                    reply = await self.ask(id, ticket, user, load)
            except BaseException as error:
                self._end_attempt(id, next(self._group_names))
                await self.renewer.abandon(id, ticket, error)
                raise
            if type(reply) is list:
                self._end_attempt(id, group)
                granted = ticket, reply
            else:
                queue = self._queue(id)
                self._end_attempt(id, group)
                granted = await queue.wait(_TurnWaiter(loop, user, load, ticket), started + wait)
        if telemetry.observer:
            telemetry.observer.waited(self.transport.layout.namespace, loop.time() - started)
        return granted

    async def aclose(self) -> None:
        """Send the waiters away, so that none takes a lease that the closing store gives up."""
        leaving = [task for queue in self.open.values() if (task := queue.close())]
        leaving += [self.renewer.start_release(*attempt) for attempt in self._trying.items()]
        if leaving:
            await asyncio.wait(leaving, timeout=CLEANUP_SECONDS)

    def _queue(self, id: bytes) -> "WaitQueue":
        if id not in self.open:
            self.open[id] = WaitQueue(self, id)
        return self.open[id]

    def _end_attempt(self, id: bytes, group: bytes) -> None:
        del self._trying[id]
        if id in self.open:
            self.open[id].start(group)


class _TurnWaiter:
    def __init__(
        self, loop: asyncio.AbstractEventLoop, user: bytes, load: bytes, ticket: bytes = b""
    ) -> None:
        self.future: asyncio.Future[list[bytes]] = loop.create_future()
        self.user = user
        self.load = load
        self.ticket = ticket


class WaitQueue:
    """The waiters of this process for one conversation. One task asks for all, in order."""

    def __init__(self, queues: WaitQueues, id: bytes) -> None:
        self._queues = queues
        self._id = id
        self._group = b""
        self._numbers = count(1)
        self._waiters: OrderedDict[_TurnWaiter, None] = OrderedDict()
        self._joining: list[_TurnWaiter] = []
        self._overdue: list[_TurnWaiter] = []
        self._gone: list[bytes] = []
        self._released = queues.renewer.loop.create_future()  # Done once Redis knows of `_gone`.
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self, group: bytes) -> None:
        """Begin to ask Redis, once the first attempt has been answered."""
        self._group = group
        self._task = self._queues.client.spawn(self._run())

    def close(self) -> asyncio.Task[None] | None:
        """Fail every waiter. Returns the task that gives up their tickets."""
        for waiter in list(self._waiters):
            self._dismiss(waiter, UnavailableError(_CLOSED))
        return self._task

    async def wait(self, waiter: _TurnWaiter, until: float) -> tuple[bytes, list[bytes]]:
        """Join the queue. A waiter that has a ticket made the first attempt, and is in front."""
        self._waiters[waiter] = None
        if waiter.ticket:
            self._waiters.move_to_end(waiter, last=False)
        else:
            self._joining.append(waiter)
        self._woken.set()
        loop = self._queues.renewer.loop
        timer = loop.call_at(until, self._give_up, waiter) if until < inf else None
        try:
            slot = await waiter.future
        except asyncio.CancelledError:
            if waiter in self._waiters:
                self._leave(waiter)
                if waiter.ticket:  # The process may be about to exit, as after Ctrl-C.
                    await asyncio.wait([self._released], timeout=CLEANUP_SECONDS)
            elif not waiter.future.cancelled() and not waiter.future.exception():
                await self._queues.renewer.abandon(self._id, waiter.ticket)
            raise
        finally:
            if timer:
                timer.cancel()
        return waiter.ticket, slot

    def _give_up(self, waiter: _TurnWaiter) -> None:
        self._overdue.append(waiter)
        self._woken.set()

    def _leave(self, waiter: _TurnWaiter) -> None:
        del self._waiters[waiter]
        if waiter.ticket:
            self._gone.append(waiter.ticket)
        self._woken.set()

    def _dismiss(self, waiter: _TurnWaiter, error: RedstoreError) -> None:
        if waiter in self._waiters and not waiter.future.done():
            self._leave(waiter)
            waiter.future.set_exception(error)

    def _wake(self, _: bytes) -> None:
        self._woken.set()

    async def _run(self) -> None:
        queues = self._queues
        notifications = queues.notifications
        notifications.listen(self._group, self._wake)
        failure: RedstoreError = UnavailableError(_CLOSED)
        try:
            while self._waiters or self._gone:
                self._woken.clear()
                pause = await (self._release() if self._gone else self._ask())
                if pause and self._waiters:
                    await woken(self._woken, queues.renewer.loop.time() + pause)
        except RedstoreError as error:
            failure = error
        finally:
            notifications.forget(self._group, self._wake)
            del queues.open[self._id]
            queues.pace()
            for waiter in list(self._waiters):
                self._dismiss(waiter, type(failure)(*failure.args))

    async def _release(self) -> float:
        gone, self._gone = self._gone, []
        released, self._released = self._released, self._queues.renewer.loop.create_future()
        try:
            await self._queues.transport.run(RELEASE, self._id, int(bool(self._waiters)), *gone)
        finally:
            released.set_result(None)
        return 0

    async def _ask(self) -> float:
        """Ask for the first waiter, and queue the new ones. Returns how long to pause."""
        self._queues.pace()
        head = next(iter(self._waiters))
        was_queued = head.ticket
        joining = [waiter for waiter in self._joining if waiter in self._waiters]
        self._joining = []
        for waiter in joining:
            waiter.ticket = waiter.ticket or b"%b.%d" % (self._group, next(self._numbers))
        tickets = [waiter.ticket for waiter in joining if waiter is not head]
        overdue, self._overdue = self._overdue, []
        others = tickets if len(self._waiters) > 1 else None
        reply = await self._queues.ask(self._id, head.ticket, head.user, head.load, others)

        if type(reply) is list:
            self._overdue += overdue
            if head in self._waiters and not head.future.done():
                del self._waiters[head]
                head.future.set_result(reply)
            return 0 if self._overdue else self._queues.poll
        new, left, held, holder = reply.split(b" ", 3)
        if new == b"1" and was_queued:  # We were silent for too long, and taken for dead.
            self._joining = list(self._waiters)
        for waiter in overdue:
            self._dismiss(waiter, self._busy(int(held), holder))
        return min(self._queues.poll, (int(left) + 1) / 1000 if int(left) else inf)

    def _busy(self, held_millis: int, holder: bytes) -> BusyError:
        name = show(self._id)
        cause = "has others waiting ahead"
        if holder:
            cause = f"has been held for {held_millis / 1000:.0f} s by {show(holder)}"
        return BusyError(f"{name} {cause}. See `redstore inspect {name}`.")
