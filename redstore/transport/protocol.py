"""Writes a pipeline to a connection that redis-py has opened, and passes on its replies."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, Self

import hiredis
from redis.asyncio.connection import AbstractConnection, BaseParser  # type: ignore[attr-defined]
from redis.exceptions import ConnectionError, InvalidResponse, ResponseError

from redstore.transport.calls import Dispatcher

_INCOMPLETE = object()


class Receiver(Protocol):
    """Takes a pipeline's replies, or a subscription's, which are `endless`."""

    endless: bool

    def take(self, reply: Any) -> bool:
        """Act on the next reply, which may be an error. Returns whether it was the last."""


class PipelineProtocol(ABC):
    """Exchanges one pipeline at a time."""

    same_machine = False
    _pipeline: Receiver | None = None
    _usable = False

    def listen(
        self,
        on_broken: Callable[[Exception], None],
        on_answered: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """Report the end of each pipeline, on a connection that has just been checked."""
        self._on_answered, self._on_broken = on_answered, on_broken
        self._usable = True

    def is_usable(self) -> bool:
        """Whether a pipeline may be written."""
        return self._usable

    def progressed(self) -> bool:
        """Whether bytes have come or gone since this was last asked."""
        return False

    @abstractmethod
    def exchange(self, data: bytes, pipeline: Receiver) -> None:
        """Write a pipeline, and pass its replies to it."""

    def discard(self) -> None:
        """Take no more replies, and no more pipelines."""
        self._pipeline, self._usable = None, False

    def _fail(self, error: Exception) -> None:
        if self._pipeline:
            self._on_broken(error)
        self.discard()


class SocketProtocol(PipelineProtocol, asyncio.Protocol):
    """Stands between a socket and redis-py, and answers calls as their replies arrive.

    Reading through redis-py's stream takes one more pass of the event loop for each pipeline.
    Between pipelines, as for logins and checks, all goes to redis-py as usual.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._retired = self._received = False
        self._unsent = 0
        self._stream: Any = transport.get_protocol()
        self._parser = hiredis.Reader(
            protocolError=InvalidResponse,
            replyError=BaseParser.parse_error,
            notEnoughData=_INCOMPLETE,
        )
        ours, theirs = transport.get_extra_info("sockname"), transport.get_extra_info("peername")
        over_tcp = isinstance(ours, tuple) and isinstance(theirs, tuple)
        self.same_machine = not over_tcp or ours[0] == theirs[0]
        transport.set_protocol(self)

    @classmethod
    def of(cls, connection: AbstractConnection) -> Self:
        """The protocol on a connection's present socket. The first call installs it."""
        transport: Any = connection._writer.transport  # type: ignore[union-attr]
        protocol = transport.get_protocol()
        return protocol if type(protocol) is cls else cls(transport)

    def is_usable(self) -> bool:
        return self._usable and not self._retired and not self._transport.is_closing()

    def progressed(self) -> bool:
        unsent = 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()
        moved = self._received or unsent != self._unsent
        self._received, self._unsent = False, unsent
        return moved

    def retire(self) -> None:
        """Close the socket, once the pipeline that is on its way has been answered."""
        self._retired = True
        if not self._pipeline or self._pipeline.endless:
            self._fail(ConnectionError("the connection was replaced"))

    def discard(self) -> None:
        super().discard()
        if not self._transport.is_closing():
            self._transport.abort()  # `close` would wait for a peer that may be gone.

    def exchange(self, data: bytes, pipeline: Receiver) -> None:
        self._pipeline = pipeline
        self._transport.write(data)

    def data_received(self, data: bytes) -> None:
        pipeline, parser = self._pipeline, self._parser
        if pipeline is None:
            self._usable = False
            self._stream.data_received(data)
            return
        self._received = True
        try:
            parser.feed(data)
            while (reply := parser.gets()) is not _INCOMPLETE:
                if pipeline.take(reply):
                    self._pipeline = None
                    self._on_answered(pipeline)
                    return
        except Exception as error:
            self._fail(error)

    def eof_received(self) -> bool | None:
        self._fail(ConnectionError("the server closed the connection"))
        keep_open: bool | None = self._stream.eof_received()
        return keep_open

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(ConnectionError(error or "the connection was closed"))
        self._stream.connection_lost(error)


class MemoryProtocol(PipelineProtocol):
    """For fakeredis, which has no socket."""

    def __init__(self, connection: AbstractConnection, client: Dispatcher) -> None:
        self._connection = connection
        self._spawn = client.spawn
        self._reader: asyncio.Task[None] | None = None

    def exchange(self, data: bytes, pipeline: Receiver) -> None:
        if self._pipeline:  # A subscription, whose replies are being read already.
            self._spawn(self._exchange(data, None))
        else:
            self._pipeline = pipeline
            self._reader = self._spawn(self._exchange(data, pipeline))

    def discard(self) -> None:
        if self._pipeline and self._reader:
            self._reader.cancel()
        super().discard()

    async def _exchange(self, data: bytes, pipeline: Receiver | None) -> None:
        try:
            await self._connection.send_packed_command([data], check_health=False)
            while pipeline and self._pipeline is pipeline:
                try:
                    reply = await self._connection.read_response()
                except ResponseError as error:
                    reply = error
                if self._pipeline and pipeline.take(reply):
                    self._pipeline = None
                    self._on_answered(pipeline)
                    return
        except Exception as error:
            self._fail(error)
