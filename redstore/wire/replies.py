"""Gets a batch's replies from a connection that redis-py has opened."""

import asyncio
from collections.abc import Callable
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection, BaseParser  # type: ignore[attr-defined]
from redis.exceptions import ConnectionError, InvalidResponse, ResponseError

from redstore.wire.batch import Batch

_INCOMPLETE = object()


class Tap(asyncio.Protocol):
    """Stands between a socket and redis-py, and answers calls as their replies arrive.

    Reading through redis-py's stream takes one more pass of the event loop for each batch.
    Between batches, as for logins and checks, all goes to redis-py as usual.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._stream: Any = transport.get_protocol()
        self._parser = hiredis.Reader(
            protocolError=InvalidResponse,
            replyError=BaseParser.parse_error,
            notEnoughData=_INCOMPLETE,
        )
        self._exchange: tuple[Batch, asyncio.Future[None], Callable[[], None]] | None = None
        transport.set_protocol(self)

    def exchange(
        self, batch: Batch, done: asyncio.Future[None], on_answered: Callable[[], None]
    ) -> None:
        """Write a batch. `done` follows its callers' futures, so they run before its lane does."""
        if self._transport.is_closing():
            raise ConnectionError("the connection was closed")
        self._exchange = batch, done, on_answered
        self._transport.write(batch.data)

    def data_received(self, data: bytes) -> None:
        if self._exchange is None:
            self._stream.data_received(data)
            return
        batch, done, on_answered = self._exchange
        if done.done():  # Its lane has given up, and is about to close the connection.
            return
        parser = self._parser
        try:
            parser.feed(data)
            while (reply := parser.gets()) is not _INCOMPLETE:
                if batch.take(reply):
                    self._exchange = None
                    on_answered()
                    done.set_result(None)
                    return
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if self._exchange and not self._exchange[1].done():
            self._exchange[1].set_exception(error)

    def eof_received(self) -> bool | None:
        self._fail(ConnectionError("the server closed the connection"))
        keep_open: bool | None = self._stream.eof_received()
        return keep_open

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(ConnectionError(error or "the connection was closed"))
        self._stream.connection_lost(error)


def tap_of(connection: AbstractConnection) -> Tap:
    """The tap on a real connection's present socket."""
    transport: Any = connection._writer.transport  # type: ignore[union-attr]
    protocol = transport.get_protocol()
    return protocol if type(protocol) is Tap else Tap(transport)


async def exchange_in_memory(connection: AbstractConnection, batch: Batch) -> None:
    """Like `Tap.exchange`, for fakeredis, which has no socket."""
    await connection.send_packed_command([batch.data], check_health=False)
    last = False
    while not last:
        try:
            reply = await connection.read_response()
        except ResponseError as error:
            reply = error
        last = batch.take(reply)
