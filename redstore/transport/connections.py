"""The connections to one primary. Each writes the waiting calls at once, and reads the replies."""

import asyncio
from collections import deque
from contextlib import suppress
from contextvars import Context
from math import inf
from weakref import WeakSet

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from redstore.transport.calls import Call, Dispatcher
from redstore.transport.checks import check_server
from redstore.transport.pipeline import Pipeline
from redstore.transport.polling import Polling
from redstore.transport.protocol import MemoryProtocol, PipelineProtocol, SocketProtocol

_CONNECTIONS = 4
# The size of a pipeline is its work: 1 for a plain command, and 2 for a script.
_LEAST_WORK, _MOST_WORK = 32, 128
# For a run of writes to one key. Redis holds all the replies at once, and they may be large.
_RUN_WORK = 256
_URGENT_WORK = 2048
_PIPELINE_BYTES = 500_000
_IDLE_SECONDS = 1.0
_FRESH_SECONDS = 0.001


class Server:
    """One primary: its sockets, and a queue each for ordinary and for urgent calls."""

    def __init__(self, client: Dispatcher, pool: ConnectionPool) -> None:
        self.client = client
        self.pool = pool
        self.ordinary = SendQueue(self, _CONNECTIONS, _LEAST_WORK)
        # Renewals are small, so one connection with long pipelines carries any number.
        self.urgent = SendQueue(self, 1, _URGENT_WORK)
        self._sockets: WeakSet[SocketProtocol] = WeakSet()
        self._run_ids: set[str] = set()

    async def prepare(self, pooled: AbstractConnection) -> PipelineProtocol:
        """Take over a connection from the pool, and check the server if its socket is new."""
        if self.client.settings.memory:
            return MemoryProtocol(pooled, self.client)
        protocol = SocketProtocol.of(pooled)
        if protocol not in self._sockets:
            self._sockets.add(protocol)
            run_id = await check_server(pooled, self.client.settings, first=not self._run_ids)
            if self._run_ids and run_id not in self._run_ids:
                # The address leads to another process now, and the old one may still answer reads.
                self.reconnect(keep=protocol)
            self._run_ids.add(run_id)
        return protocol

    def reconnect(self, keep: PipelineProtocol | None = None) -> None:
        """Send nothing more on the sockets that are open now."""
        for protocol in list(self._sockets):
            if protocol is not keep:
                protocol.retire()


class SendQueue:
    """Calls that wait for one primary, and the connections that carry them."""

    def __init__(self, server: Server, most_connections: int, least_work: int) -> None:
        self.server = server
        self._most_connections = most_connections
        self._least_work = least_work
        self.calls: deque[Call] = deque()
        self.connections: set[Connection] = set()
        self.idle: list[Connection] = []
        self.scheduled = False  # Whether a connection is about to take calls.

    def send(self, call: Call) -> None:
        """Queue a call. All calls of one loop tick leave together."""
        self.calls.append(call)
        if call.apart and self.idle:
            scheduled = self.scheduled
            self.idle.pop().write()
            self.scheduled |= scheduled
        if not self.scheduled and self.calls:
            self.schedule()

    def schedule(self) -> None:
        """Wake or open a connection. If all are busy, the first that is done takes the calls."""
        while self.idle:
            if self.idle.pop().wake():
                self.scheduled = True
                return
        if len(self.connections) < self._most_connections and not self.server.client.closed:
            self.scheduled = True
            self.connections.add(Connection(self))

    def take(self) -> list[Call]:
        """The next pipeline's calls. Small ones let the server work while we read earlier replies.

        They grow with the queue, or a distant server would get too few calls a round trip.
        """
        calls = self.calls
        if len(calls) == 1 and not calls[0].future.done():
            calls[0].unanswered += 1
            return [calls.popleft()]
        taken: list[Call] = []
        size = work = 0
        most = max(self._least_work, min(len(calls) // 2, _MOST_WORK))
        limit = max(most, _RUN_WORK)
        while calls and work < limit and size < _PIPELINE_BYTES:
            # A run of writes to one key stays in one pipeline, which keeps it in order.
            if work >= most and not (calls[0].writes and calls[0].subject == taken[-1].subject):
                break
            call = calls.popleft()
            if call.future.done():
                self.server.client.settle(call)
            else:
                call.unanswered += 1
                size += len(call.payload)
                # With no connection to spare, going apart would allow too few calls a round trip.
                work += _RUN_WORK if call.apart and self.idle else 2 if call.script else 1
                taken.append(call)
        if calls and not self.scheduled:
            self.schedule()
        return taken

    def reload(self, calls: list[Call]) -> None:
        """Send again what met NOSCRIPT, ahead of later calls, with each script's source once."""
        for call in {call.script: call for call in reversed(calls)}.values():
            call.include_source()
        for call in reversed(calls):
            call.unanswered -= 1
            self.calls.appendleft(call)

    def watch(self, now: float, elapsed: float) -> bool:
        """End the connections that have stalled or long been idle. Returns whether any is open."""
        for connection in self.connections:
            connection.abort_if_stalled(elapsed)
        while self.idle and now > self.idle[0].used + _IDLE_SECONDS:
            self.idle.pop(0).resume_task(reconnect=False)
        return bool(self.connections)


class Connection:
    """A task takes a socket from the pool and replaces it; in between, plain callbacks use it.

    Waking the task for each pipeline would add a fifth to the time of a round trip.
    """

    def __init__(self, queue: SendQueue) -> None:
        self._queue = queue
        self._server = queue.server
        self._client = queue.server.client
        self._loop = self._client.loop
        self._context = Context()
        self._pooled: AbstractConnection | None = None
        self._protocol: PipelineProtocol | None = None
        self._resumed: asyncio.Future[bool] = self._loop.create_future()
        self._silent = 0.0  # Seconds without progress; minus infinity if none is due.
        self.used = self._loop.time()
        self.pipeline: Pipeline | None = None
        self._polling = Polling(self._loop)
        self._task = self._client.spawn(self._run())

    def wake(self) -> bool:
        """Take the queue's calls after this tick. False if this connection is ending."""
        self._loop.call_soon(self._write_when_safe, context=self._context)
        return not self._resumed.done()

    def resume_task(self, *, reconnect: bool) -> None:
        """Have the task release the socket, and then take another or end."""
        if not self._resumed.done():
            self._resumed.set_result(reconnect)

    def abort_if_stalled(self, elapsed: float) -> None:
        """Give up on a socket that takes too long to open, or has gone silent."""
        pipeline = self.pipeline
        progressed = pipeline and self._protocol and self._protocol.progressed()
        self._silent = 0 if progressed else self._silent + elapsed
        if self._silent > (pipeline.timeout() if pipeline else self._client.settings.stall):
            self._silent = -inf
            self._task.cancel()

    async def _run(self) -> None:
        try:
            while await self._use_socket():
                await self._release()
        except (Exception, asyncio.CancelledError) as error:
            await self._abandon(error)
        finally:
            self._queue.connections.discard(self)
            self._queue.scheduled = False
        if self._queue.calls:
            self._queue.schedule()
        with suppress(RedisError):
            await self._release()

    async def _use_socket(self) -> bool:
        """Calls are taken only once a socket is open, so a dead server leaves none in doubt."""
        self._queue.scheduled, self._silent = False, 0
        self._pooled = pooled = await self._server.pool.get_connection()  # type: ignore[no-untyped-call]
        self._protocol = await self._server.prepare(pooled)
        self._protocol.listen(self._on_broken, self._on_answered)
        self._resumed = self._loop.create_future()
        self.write()
        return await self._resumed

    async def _release(self) -> None:
        pooled, protocol = self._pooled, self._protocol
        self._pooled = self._protocol = None
        if pooled:
            if protocol and not protocol.is_usable():
                await pooled.disconnect(nowait=True)
            await self._server.pool.release(pooled)

    async def _abandon(self, error: BaseException) -> None:
        """Close a socket that failed or stalled, and hand its calls back to the client."""
        queue, pipeline = self._queue, self.pipeline
        self.pipeline, self._silent = None, -inf
        self._polling.stop()
        if self._protocol:
            self._protocol.discard()
        if pipeline:
            queue.reload(pipeline.unloaded)
            stranded = pipeline.unanswered()
        else:
            stranded, queue.calls = list(queue.calls), deque()
        if not isinstance(error, Exception):
            error = TimeoutError("no reply in time")
            self._server.reconnect()  # What silenced this socket has often silenced them all.
            for call in stranded if pipeline else ():
                call.stalls += 1
        self._client.disconnected(stranded, error)
        if self._pooled:  # A reply may be left unread, so it cannot be used again.
            await self._pooled.disconnect(nowait=True)

    def _write_when_safe(self) -> None:
        if self._loop.time() - self.used > _FRESH_SECONDS and self._queue.calls:
            # The server may have closed the socket meanwhile, and a write to it would be in doubt.
            # The loop needs one pass to see that, and one to act on it.
            self._loop.call_soon(self._loop.call_soon, self.write)
        else:
            self.write()

    def write(self) -> None:
        """Send the next pipeline, go idle, or ask for another socket."""
        queue, protocol = self._queue, self._protocol
        if protocol is None or self._resumed.done():
            return
        queue.scheduled = False
        if queue.calls and not protocol.is_usable():
            self.resume_task(reconnect=True)
        elif calls := queue.calls and queue.take():
            self.pipeline, self._silent = Pipeline(self._client, calls), 0
            protocol.exchange(self.pipeline.data, self.pipeline)
            if len(calls) == 1 and protocol.same_machine:
                self._polling.start()
        else:
            self._silent = -inf
            queue.idle.append(self)

    def _on_answered(self, pipeline: Pipeline) -> None:
        self._polling.stop()
        self.pipeline, self.used, self._silent = None, self._loop.time(), -inf
        # The callers run first and often call again at once, so no other connection need wake.
        self._queue.scheduled = True
        if pipeline.unloaded:
            self._queue.reload(pipeline.unloaded)
        if pipeline.replaced:
            self._server.reconnect()
        elif pipeline.suspect and self._protocol:
            self._protocol.discard()
        if pipeline.first.apart and not self._queue.calls:
            self.write()  # It goes idle, ready for a call that is to leave at once.
        else:
            self.wake()

    def _on_broken(self, error: Exception) -> None:
        if not self._resumed.done():
            self._resumed.set_exception(error)
