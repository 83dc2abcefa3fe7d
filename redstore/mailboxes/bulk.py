"""Sends any number of messages in bounded memory."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from redstore import codec, limits
from redstore.errors import InvalidValueError, RedstoreError, TooLargeError
from redstore.keys import Id, Key, encode_id
from redstore.mailboxes import message
from redstore.mailboxes.message import Delivery
from redstore.transport import Script, Transport

SEND = Script("mailboxes/send")
# A script holds up the server for as long as it runs.
_SCRIPT_MESSAGES, _SCRIPT_BYTES = 1000, limits.MIB
# This much is checked before the first write, so that a bad item in it leaves nothing queued.
_AHEAD_BYTES = 32 * limits.MIB
_RUN_OVERHEAD, _PAYLOAD_OVERHEAD = 600, 60
_RUN_PAYLOAD_BYTES = 4000


class Outgoing(NamedTuple):
    """A message for `send_many`. The fields are the arguments of `send`."""

    key: Key
    payload: Any
    id: Id | None = None
    delay: limits.Duration | None = None


Sendable: TypeAlias = Outgoing | tuple[Key, Any]


async def _pages(
    items: Iterable[Sendable] | AsyncIterable[Sendable],
) -> AsyncIterator[Iterable[Any]]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield (item,)
        return
    rest: Iterator[Sendable] = iter(items)
    for first in rest:
        yield (first,)
        yield islice(rest, _SCRIPT_MESSAGES)
        await asyncio.sleep(0)  # Leases must be renewed meanwhile.


class _Series(NamedTuple):
    """A message, and the payloads of those that follow it and differ in nothing else."""

    key: Key | None  # None if no other may follow.
    first: Delivery
    more: list[bytes]

    def arguments(self) -> list[bytes]:
        return [*self.first, *message.repeat(self.first, self.more)] if self.more else [*self.first]


class BulkSend:
    """Gathers messages by conversation, and keeps one script under way in each partition."""

    def __init__(self, transport: Transport, kind: bytes, sender: bytes) -> None:
        self._transport, self._kind, self._sender = transport, kind, sender
        self._runs: list[_Series] = []
        self._open: dict[Key, _Series] = {}
        self._full: set[bytes] = set()
        self._refusal: TooLargeError | None = None
        self._bytes = self._read = self._new = 0

    async def run(self, items: Iterable[Sendable] | AsyncIterable[Sendable]) -> int:
        """Returns how many were new."""
        try:
            async for page in _pages(items):
                for item in page:
                    self._add(item)
                    if self._bytes > _AHEAD_BYTES:
                        await self._flush()
            await self._flush()
            if self._refusal:
                raise self._refusal
        except RedstoreError as error:
            queued = f"{self._new:,} were queued" if self._new else "None was queued"
            raise type(error)(f"{error} ({queued}, of {self._read:,} items read.)") from None
        return self._new

    def _add(self, item: Any) -> None:
        self._read += 1
        id = delay = None
        if type(item) is Outgoing:
            key, payload, id, delay = item
        elif isinstance(item, (tuple, list)) and len(item) == 2:
            key, payload = item
        else:
            raise InvalidValueError("Each item must be (key, payload) or an Outgoing.")
        name = key if type(key) is str else encode_id(key, "key").decode()
        run, plain = self._open.get(name), id is None and delay is None
        # A StateKey equals its text, but a handler gets the key as it was sent.
        if plain and run and (run.key is key or type(run.key) is type(key) is str):
            raw = codec.dump_json(payload, "The payload")
            if len(raw) < _RUN_PAYLOAD_BYTES and len(run.more) < _SCRIPT_MESSAGES:
                run.more.append(raw)
                self._bytes += len(raw) + _PAYLOAD_OVERHEAD
                return
        first = message.message(key, payload, self._kind, self._sender, id=id, delay=delay)
        self._open[name] = run = _Series(key if plain else None, first, [])
        self._runs.append(run)
        self._bytes += len(first.envelope) + _RUN_OVERHEAD

    async def _flush(self) -> None:
        partitions: defaultdict[int, list[_Series]] = defaultdict(list)
        for run in self._runs:
            partitions[self._transport.layout.partition(run.first.id)].append(run)
        self._runs, self._open, self._bytes = [], {}, 0
        sends = [self._send(*each) for each in partitions.items()]
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if outcome:
                raise outcome

    async def _send(self, partition: int, runs: list[_Series]) -> None:
        """Each script's arguments are made while Redis runs the one before."""
        parts = _parts(runs)
        part, arguments = next(parts)
        while part:
            blocked = self._full and any(run.first.id in self._full for run in part)
            sent = None if blocked else self._start(partition, arguments)
            following = next(parts, ([], []))
            if not (sent and await self._count(sent)):
                for run in part:  # One full mailbox must not keep the others from their mail.
                    id = run.first.id
                    if id not in self._full and not await self._count(
                        self._start(partition, run.arguments())
                    ):
                        self._full.add(id)
            part, arguments = following

    def _start(self, partition: int, arguments: list[bytes]) -> asyncio.Future[bytes]:
        return self._transport.run_in(partition, SEND, arguments[1], *arguments, apart=True)

    async def _count(self, sent: asyncio.Future[bytes]) -> bool:
        """False if a mailbox was full, and nothing was queued."""
        try:
            new = int(await sent)
        except TooLargeError as error:
            self._refusal = error
            return False
        self._new += new
        return True


def _parts(runs: list[_Series]) -> Iterator[tuple[list[_Series], list[bytes]]]:
    part: list[_Series] = []
    arguments: list[bytes] = []
    size = 0
    for run in runs:
        part.append(run)
        arguments += run.arguments()
        size += len(run.first.envelope) + sum(map(len, run.more))
        if len(arguments) >= len(run.first) * _SCRIPT_MESSAGES or size > _SCRIPT_BYTES:
            yield part, arguments
            part, arguments, size = [], [], 0
    yield part, arguments
