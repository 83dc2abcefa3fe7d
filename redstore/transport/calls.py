"""One call on its way to Redis, and the numbering that makes it safe to send again."""

import asyncio
from collections.abc import Callable, Coroutine
from math import inf
from typing import Any, Protocol

from redstore.errors import RedstoreError
from redstore.transport.scripts import Arguments, Build, Script
from redstore.transport.settings import Settings

_EMPTY_ARGUMENT = len(b"$0\r\n\r\n")
_RENEW_SECONDS = 10  # Receipts are kept for ten minutes or more, so few writes need renew them.


class Call:
    """A packed command, and what is known of the attempts to send it."""

    # Few calls change these, and setting them on each would cost more than the rest of it.
    script: Build | None = None
    writer: "ReceiptWriter | None" = None
    then: Callable[[asyncio.Future[Any]], None] | None = None
    body = b""  # The payload of a write before it was stamped.
    number = stalls = 0
    writes = apart = urgent = renews_receipts = False
    last_error = "no reply by the deadline"

    def __init__(
        self,
        future: asyncio.Future[Any],
        started: float,
        partition: int,
        payload: bytes,
        subject: bytes,
    ) -> None:
        self.future = future
        self.started = started
        self.partition = partition
        self.payload = payload
        self.subject = subject
        self.unanswered = 0

    @property
    def name(self) -> str:
        """The name of the script or command."""
        return self.script.name if self.script else self.payload.split(b"\r\n", 3)[2].decode()

    @property
    def in_doubt(self) -> bool:
        """Whether this is a write that Redis may have applied without saying so."""
        return self.unanswered > 0 and self.writer is not None

    def include_source(self) -> None:
        """Switch from EVALSHA to EVAL."""
        assert self.script
        by_digest = b"$7\r\nEVALSHA\r\n$40\r\n" + self.script.sha
        source = self.script.source
        in_full = b"$4\r\nEVAL\r\n$%d\r\n%b" % (len(source), source)
        if self.payload.startswith(by_digest, self.payload.index(b"$")):
            self.payload = self.payload.replace(by_digest, in_full, 1)


class Dispatcher(Protocol):
    """The client, as its own parts see it."""

    id: bytes
    closed: bool
    settings: Settings
    loop: asyncio.AbstractEventLoop

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]: ...
    def command(self, partition: int, command: Arguments, subject: bytes) -> Call: ...
    def script(self, partition: int, script: Script, subject: bytes, args: Arguments) -> Call: ...
    def submit(self, call: Call) -> asyncio.Future[Any]: ...
    def route(self, call: Call) -> asyncio.Future[Any]: ...
    def answer(self, call: Call, reply: Any) -> None: ...
    def settle(self, call: Call, error: RedstoreError | None = None) -> None: ...
    def refused(self, call: Call, error: Exception) -> None: ...
    def disconnected(self, calls: list[Call], error: Exception) -> None: ...


class ReceiptWriter:
    """Numbers one process's writes to one partition. See lua/lib/receipt.lua."""

    __slots__ = ("_floor", "_issued", "_settled", "_ttl", "id", "renewed")

    def __init__(self, id: bytes, ttl_millis: int) -> None:
        self.id = id
        self.renewed = -inf  # When the last call started that is known to have renewed the TTL.
        self._ttl = b"%d" % ttl_millis
        self._issued = 0
        self._floor = 1
        self._settled: set[int] = set()

    def stamp(self, call: Call) -> None:
        """Fill the call's last argument with our id, its number and our lowest unsettled one."""
        call.number = self._issued = self._issued + 1
        call.writer = self
        call.body = call.body or call.payload
        ttl = b""
        if call.started > self.renewed + _RENEW_SECONDS:
            call.renews_receipts, ttl = True, self._ttl
        stamp = b"%b %d %d %b" % (self.id, call.number, self._floor, ttl)
        call.payload = b"%b$%d\r\n%b\r\n" % (call.body[:-_EMPTY_ARGUMENT], len(stamp), stamp)

    def settle(self, number: int) -> None:
        """Note that this call will never be sent again."""
        if number != self._floor:
            self._settled.add(number)
            return
        self._floor += 1
        while self._floor in self._settled:
            self._settled.remove(self._floor)
            self._floor += 1
