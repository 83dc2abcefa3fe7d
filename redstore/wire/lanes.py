"""Batching. A lane borrows a connection, writes the waiting calls at once and reads the replies."""

import asyncio
from collections import deque
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from redstore.wire.batch import WAIT_MILLIS, Batch
from redstore.wire.calls import Call
from redstore.wire.checks import check_server
from redstore.wire.replies import exchange_in_memory, tap_of

if TYPE_CHECKING:
    from redstore.wire.link import Link

_LANES = 4
_BATCH_WORK = 96
_SCRIPT_WORK = 4  # A plain command counts 1.
_BATCH_BYTES = 500_000
_BORROW_SECONDS = 1.0  # The pool renews a connection's credentials only when it is given back.
_FRESH_SECONDS = 0.001
_SLOWEST_BYTES_PER_SECOND = 1_000_000


class Server:
    """The calls that wait for one primary, and the lanes that carry them."""

    def __init__(self, link: "Link", pool: ConnectionPool) -> None:
        self.link = link
        self.pool = pool
        self.queue: deque[Call] = deque()
        self.lanes: set[Lane] = set()
        self.idle: list[Lane] = []
        self.summoned = False
        self.checked = self.ever_checked = link.settings.address.kind == "memory"

    def send(self, call: Call) -> None:
        """Queue a call. All calls of one loop tick leave together."""
        self.queue.append(call)
        if not self.summoned:
            self.summon()

    def summon(self) -> None:
        """Get a lane to come for the queue, unless all are busy: they come when done."""
        while self.idle:
            if self.idle.pop().wake(work=True):
                self.summoned = True
                return
        if len(self.lanes) < _LANES and not self.link.closed:
            self.summoned = True
            self.lanes.add(Lane(self))

    def take(self) -> list[Call]:
        """The next batch. Small batches let the server work while we read earlier replies."""
        batch: list[Call] = []
        size = work = 0
        queue = self.queue
        while queue and work < _BATCH_WORK and size < _BATCH_BYTES:
            call = queue.popleft()
            if call.future.done():
                self.link.settle(call)
            else:
                call.unanswered += 1
                size += len(call.payload)
                work += _SCRIPT_WORK if call.script else 1
                batch.append(call)
        if queue and not self.summoned:
            self.summon()
        return batch

    def watch(self, now: float) -> None:
        """Abort lanes that have stalled, and end those with nothing to do."""
        for lane in self.lanes:
            if now > lane.stalls_at:
                lane.stalls_at = inf
                lane.task.cancel()
        while self.idle and now > self.idle[0].used + _BORROW_SECONDS:
            self.idle.pop(0).wake(work=False)


class Lane:
    """One connection, used by one task."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._link = server.link
        self._connection: AbstractConnection | None = None
        self._waiter: asyncio.Future[bool] | None = None
        self._borrowed = self.used = 0.0
        self.stalls_at = inf
        self.batch: list[Call] = []
        self.task = self._link.spawn(self._run())

    def wake(self, *, work: bool) -> bool:
        """End the wait of an idle lane. False if it has been cancelled meanwhile."""
        if self._waiter is None or self._waiter.done():
            return False
        self._waiter.set_result(work)
        return True

    async def _run(self) -> None:
        server = self._server
        try:
            await self._serve()
        except (Exception, asyncio.CancelledError) as error:
            # A reply may be left unread, so the connection cannot be used again.
            stalled = not isinstance(error, Exception)
            cause = error if isinstance(error, Exception) else TimeoutError("no reply in time")
            for call in self.batch:
                call.stalls += stalled
            server.checked = self._link.settings.address.kind == "memory"
            stranded = self.batch
            if not stranded:
                stranded, server.queue = list(server.queue), deque()
            self.batch = []
            self._link.disconnected(stranded, cause)
            if self._connection:
                await self._connection.disconnect(nowait=True)
        finally:
            self.stalls_at = inf
            server.lanes.discard(self)
            server.summoned = False
        if server.queue:
            server.summon()
        with suppress(RedisError):
            await self._give_back()

    async def _serve(self) -> None:
        server, loop = self._server, self._link.loop
        while True:
            server.summoned = False
            if not server.queue:
                self.stalls_at = inf
                self._waiter = loop.create_future()
                server.idle.append(self)
                if await self._waiter:
                    continue
                return
            now = loop.time()
            connection = self._connection
            if (
                connection is None
                or now - self.used > _FRESH_SECONDS
                or now - self._borrowed > _BORROW_SECONDS
                or not connection.is_connected
            ):
                connection = await self._prepare(now)
            if batch := server.take():
                await self._exchange(connection, batch)

    async def _prepare(self, now: float) -> AbstractConnection:
        """Make sure of a live connection, so that a dead server leaves no write in doubt."""
        server, settings = self._server, self._link.settings
        self.stalls_at = now + settings.stall
        # The loop needs one pass to see that the other side has closed, and acts on it behind us.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        if now - self._borrowed > _BORROW_SECONDS:
            await self._give_back()
        if self._connection is None:
            self._connection = await server.pool.get_connection()  # type: ignore[no-untyped-call]
            self._borrowed = now
        else:
            await server.pool.ensure_connection(self._connection)
        connection: AbstractConnection = self._connection
        if not server.checked:
            await check_server(
                connection,
                settings.address,
                allow_eviction=settings.allow_eviction,
                first=not server.ever_checked,
            )
            server.checked = server.ever_checked = True
        return connection

    async def _give_back(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await self._server.pool.release(connection)

    async def _exchange(self, connection: AbstractConnection, calls: list[Call]) -> None:
        link, settings = self._link, self._link.settings
        self.batch = calls
        batch = Batch(link, calls)
        # A slow reply is given longer each time, or a large one could never arrive.
        patience = settings.stall * (1 << calls[0].stalls)
        patience += len(batch.data) / _SLOWEST_BYTES_PER_SECOND
        self.stalls_at = link.loop.time() + patience + (WAIT_MILLIS / 1000 if batch.confirm else 0)
        try:
            if settings.memory:
                await exchange_in_memory(connection, batch)
                self._on_answered()
            else:
                done = link.loop.create_future()
                tap_of(connection).exchange(batch, done, self._on_answered)
                await done
        except BaseException:
            self.batch = batch.unanswered()
            raise
        finally:
            if batch.unloaded:
                self._load(batch.unloaded)
        self.batch = []
        # A primary without replicas may have been replaced, which only connecting anew can show.
        # A Cluster node that is cut off says so itself.
        if batch.demoted or (batch.alone and settings.address.kind != "cluster"):
            await connection.disconnect(nowait=True)

    def _on_answered(self) -> None:
        """The callers run before we do and often call again at once, so no other lane need come."""
        self.used = self._link.loop.time()
        self._server.summoned = True

    def _load(self, calls: list[Call]) -> None:
        """Send again what met NOSCRIPT, ahead of later calls, with each script's source once."""
        seen = set()
        for call in calls:
            call.unanswered -= 1
            if call.script not in seen:
                seen.add(call.script)
                call.carry_source()
        self._server.queue.extendleft(reversed(calls))
