"""Carries calls to their servers until each is answered or its deadline has passed."""

import asyncio
import os
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import Context
from itertools import takewhile
from typing import Any, TypeVar

import hiredis
from redis.asyncio import ConnectionPool
from redis.exceptions import RedisClusterException, RedisError

from redstore import telemetry
from redstore.errors import OutcomeUnknownError, RedstoreError, TooLargeError, UnavailableError
from redstore.keys import show
from redstore.limits import MIB, WRITE_BYTES
from redstore.transport import faults
from redstore.transport.calls import Call
from redstore.transport.connections import Server
from redstore.transport.credentials import TokenStream
from redstore.transport.handshake import Handshake
from redstore.transport.scripts import Arguments, Script
from redstore.transport.settings import Settings
from redstore.transport.topology import connect

T = TypeVar("T")

_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.2


class Client:
    """Everything that a store keeps for one event loop in one process."""

    def __init__(self, settings: Settings, loop: asyncio.AbstractEventLoop) -> None:
        self.settings = settings
        self.loop = loop
        self.id = os.urandom(6).hex().encode()
        self.closed = False
        self.locals: dict[Any, Any] = {}
        try:
            self.topology = connect(settings.address, settings.memory)
        except (TypeError, RedisError, RedisClusterException) as error:
            raise faults.bad_options(error) from None
        self._handshake = Handshake(self)
        self._in_memory = settings.memory is not None
        self._gates = settings.layout.gates
        self._servers: dict[ConnectionPool, Server] = {}
        self._routes: dict[int, Server] = {}
        self._pending: dict[Call, None] = {}
        self._parked: dict[int, list[Call]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._refreshing: asyncio.Task[None] | None = None
        self._unreachable: Exception | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._was_late = False
        self.unavailable_at = -1.0  # When Redis last failed to take or confirm a call.
        self._tick = min(settings.deadline / 20, 0.1)
        if isinstance(tokens := settings.address.options.get("credential_provider"), TokenStream):
            tokens.listen(self)

    def reconnect(self) -> None:
        """Replace every connection."""
        for server in self._servers.values():
            server.reconnect()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a task that ends with the client at the latest, outside the caller's context."""
        task = self.loop.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def script(self, partition: int, script: Script, subject: bytes, args: Arguments) -> Call:
        """A call of a script, ready to submit."""
        build = script.build(self._in_memory)
        command = (b"EVALSHA", build.sha, b"1", self._gates[partition], *args, *build.tail)
        call = self.command(partition, command, subject)
        call.script, call.writes = build, build.writes
        return call

    def command(self, partition: int, command: Arguments, subject: bytes) -> Call:
        """A call of a plain command, ready to submit."""
        body = hiredis.pack_command(command)  # type: ignore[arg-type]
        if len(body) > WRITE_BYTES:
            raise TooLargeError(
                f"A write to {show(subject)} is past the limit of {WRITE_BYTES // MIB} MiB. "
                "Split it."
            )
        call = Call(asyncio.Future(loop=self.loop), self.loop.time(), partition, body, subject)
        self._pending[call] = None
        if self._watchdog is None:
            self._watchdog = self.loop.call_later(self._tick, self._watch, call.started)
        return call

    def submit(self, call: Call) -> asyncio.Future[Any]:
        """Send a call as soon as the namespace is checked and, for a write, a writer is open."""
        handshake = self._handshake
        if (handshake.checked and not call.script) or handshake.admit(call):
            if (server := self._routes.get(call.partition)) and not call.urgent:
                server.ordinary.send(call)
            else:
                self.route(call)
        return call.future

    def route(self, call: Call) -> asyncio.Future[Any]:
        """Hand a call to the server of its partition."""
        try:
            server = self.server(call.partition)
        except RedisClusterException as error:
            self.disconnected([call], self._unreachable or error)
        else:
            (server.urgent if call.urgent else server.ordinary).send(call)
        return call.future

    def server(self, partition: int) -> Server:
        """The server that a partition was last known to be on."""
        if partition not in self._routes:
            pool = self.topology.pool_for(self._gates[partition])
            if pool not in self._servers:
                self._servers[pool] = Server(self, pool)
            self._routes[partition] = self._servers[pool]
        return self._routes[partition]

    def grouped_partitions(self) -> list[list[int]]:
        """The partitions by server. Those whose server is unknown form a group of their own."""
        groups: dict[Server | None, list[int]] = {}
        for partition in range(self.settings.layout.partitions):
            try:
                server = self.server(partition)
            except RedisClusterException:
                server = None
            groups.setdefault(server, []).append(partition)
        return list(groups.values())

    def answer(self, call: Call, reply: Any) -> None:
        """End a call with its reply."""
        if not call.future.done():
            call.future.set_result(reply)
        if not (call.script or telemetry.observer):  # A plain read leaves nothing else to do.
            self._pending.pop(call, None)
            return
        if call.renews_receipts and call.writer:
            call.writer.renewed = call.started
        self.settle(call)

    def settle(self, call: Call, error: RedstoreError | None = None) -> None:
        """Forget a call that will not be sent again. Its caller gets `error`, if there is one."""
        if error and not call.future.done():
            call.future.set_exception(error)
            if isinstance(error, (UnavailableError, OutcomeUnknownError)):
                self.unavailable_at = self.loop.time()
        if self._pending.pop(call, True):
            return
        if call.writer:
            call.writer.settle(call.number)
        if telemetry.observer:
            elapsed = self.loop.time() - call.started
            failure = type(error).__name__ if error else None
            telemetry.observer.call(self.settings.layout.namespace, call.name, elapsed, failure)
        if call.then and error:
            self.loop.call_soon(call.then, call.future)  # The caller may not have it yet.
        elif call.then:
            try:
                call.then(call.future)
            except Exception as bug:  # Or it would pass for a fault of the connection.
                self.loop.call_exception_handler({"message": call.name, "exception": bug})

    def refused(self, call: Call, error: Exception) -> None:
        """Act on an error reply."""
        call.unanswered -= 1
        if call.future.done():
            self.settle(call)
        elif faults.lost_receipts(error):
            self._handshake.reopen(call)
        elif final := faults.from_reply(error, show(call.subject), in_doubt=call.in_doubt):
            self.settle(call, final)
        else:
            if faults.moved(error):
                self._refresh()
            self._retry(call, faults.describe(error))

    def disconnected(self, calls: list[Call], error: Exception) -> None:
        """Act on calls whose connection broke or could not be made, or that went unconfirmed."""
        final = faults.from_connecting(error)
        for call in calls:
            if final and not call.in_doubt:
                self.settle(call, type(final)(*final.args))
            else:
                self._retry(call, faults.describe(error))
        self._refresh()

    def _retry(self, call: Call, last_error: str) -> None:
        """Send a call again after a pause, in which it holds up no other."""
        call.last_error = last_error
        if call.future.done():
            self.settle(call)
            return
        telemetry.report(self.settings.layout.namespace, "retry")
        if call.partition not in self._parked:
            age = self.loop.time() - call.started
            pause = min(max(age / 2, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._parked[call.partition] = []
            self.loop.call_later(pause, self._resume, call.partition)
        self._parked[call.partition].append(call)

    def _resume(self, partition: int) -> None:
        for call in self._parked.pop(partition):
            if call.future.done():
                self.settle(call)
            else:
                self.route(call)

    def _refresh(self) -> None:
        if not self._refreshing and not self.closed and self.settings.address.topology == "cluster":
            self._refreshing = self.spawn(self._read_topology())

    async def _read_topology(self) -> None:
        try:
            await self.topology.refresh()
            self._unreachable = None
        except Exception as error:
            self._unreachable = error
        self._routes.clear()
        await asyncio.sleep(_LONGEST_PAUSE / 2)
        self._refreshing = None

    def _watch(self, last: float) -> None:
        """One timer for all deadlines, which costs far less than one for each call."""
        now = self.loop.time()
        # After the loop itself was blocked, replies may be waiting to be read: skip one round.
        self._was_late = not self._was_late and now - last > 5 * self._tick
        if not self._was_late:
            self._expire(now - self.settings.deadline)
        # Time in which the loop did not run says nothing about a connection.
        elapsed = min(now - last, 2 * self._tick)
        queues = [
            queue for each in self._servers.values() for queue in (each.ordinary, each.urgent)
        ]
        busy = [queue.watch(now, elapsed) for queue in queues]
        active = self._pending or any(busy)
        self._watchdog = self.loop.call_at(now + self._tick, self._watch, now) if active else None

    def _expire(self, started_by: float, last_error: str = "") -> None:
        for call in list(takewhile(lambda call: call.started <= started_by, self._pending)):
            reason = last_error or self._handshake.last_error(call)
            self.settle(call, faults.expired(show(call.subject), reason, in_doubt=call.in_doubt))

    async def flush(self, partition: int) -> None:
        """Wait until the calls that are on their way to a partition have been answered."""
        server = self._routes.get(partition)
        connections = server.ordinary.connections if server else ()
        flying = [
            (connection, connection.pipeline) for connection in connections if connection.pipeline
        ]
        while any(connection.pipeline is pipeline for connection, pipeline in flying):
            await asyncio.sleep(0.001)

    async def aclose(self) -> None:
        """Drop our receipts, end every task and close every connection."""
        try:
            await self._handshake.aclose()
        finally:
            self.closed = True
            self._expire(float("inf"), "the store was closed")
            while self._tasks:
                await asyncio.sleep(0)  # A task that is cancelled before it starts never cleans up.
                for task in self._tasks:
                    task.cancel()
                if self._tasks:
                    await asyncio.wait(self._tasks, timeout=0.1)
            if self._watchdog:
                self._watchdog.cancel()
            with suppress(RedisError, OSError):
                async with asyncio.timeout(self.settings.stall):
                    await self.topology.aclose()
