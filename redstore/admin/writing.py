"""Stores whole records, each by one script however large it is."""

import asyncio
import os
from collections import Counter, deque
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from redstore.records import RecordType, StoredRecord
from redstore.transport import Script, Transport
from redstore.transport.scripts import Argument

_WRITE = Script("admin/write")
_STAGE = Script("admin/stage")
_BATCH_RECORDS = 250
_BATCH_BYTES = 500_000
_WAITING_BYTES = 8_000_000
_IN_FLIGHT = 8


@dataclass(frozen=True)
class Imported:
    """Records by type: those `written`, those `kept` as they were, and those past their time."""

    written: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    expired: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class _Pending:
    arguments: list[Argument] = field(default_factory=list)
    records: int = 0
    size: int = 0


def _flatten(redis_type: str, content: Any) -> list[bytes]:
    if redis_type in ("hash", "stream"):
        return [part for pair in content.items() for part in pair]
    if redis_type == "zset":
        return [part for member, score in content.items() for part in (score, member)]
    return list(content)


class RecordWriter:
    """Gathers records by partition and type, and keeps a few batches on their way."""

    def __init__(self, transport: Transport, export_id: str, overwrite: bytes) -> None:
        self._transport = transport
        self._export_id = export_id
        self._overwrite = overwrite
        self._batches: dict[tuple[int, RecordType], _Pending] = {}
        self._waiting_bytes = 0
        self._in_flight: deque[tuple[RecordType, asyncio.Future[bytes]]] = deque()
        self._to_announce: list[StoredRecord] = []
        self.outcome = Imported()

    async def add(self, record: StoredRecord) -> None:
        record_type = record.type
        if record_type.imported:
            self._to_announce.append(record)
        where = record_type.bucket(record.id) % self._transport.layout.partitions, record_type
        contents = [_flatten(it, record.parts[name]) for name, it in record_type.parts.items()]
        size = sum([sum(map(len, items)) + 8 * len(items) for items in contents])
        staged = os.urandom(8).hex() + "." if size > _BATCH_BYTES else ""
        batch = self._batches.get(where) or self._batches.setdefault(where, _Pending())
        digest = self._digest(record, contents) if record_type.work else ""
        batch.arguments += record.id, record.user, record.expires, digest, staged
        for name, items in zip(record_type.parts, contents, strict=True):
            if staged:
                await self._stage(*where, staged, name, items)
                batch.arguments.append(len(record.parts[name]))
            else:
                batch.arguments.append(len(items))
                batch.arguments += items
        batch.records += 1
        batch.size += size
        self._waiting_bytes += size
        if batch.records >= _BATCH_RECORDS or batch.size >= _BATCH_BYTES:
            await self._send(where)
        elif self._waiting_bytes > _WAITING_BYTES:
            await self._send_all()

    def _digest(self, record: StoredRecord, contents: list[list[bytes]]) -> str:
        digest = blake2b(self._export_id.encode() + record.key, digest_size=12)
        for item in sorted(contents[0]):
            digest.update(item)
        return digest.hexdigest()

    async def _stage(
        self, partition: int, record_type: RecordType, staged: str, part: str, items: list[bytes]
    ) -> None:
        target = record_type.path, staged, part, record_type.parts[part]
        start = size = 0
        for end in range(2, len(items) + 2, 2):
            size += sum(map(len, items[end - 2 : end])) + 16
            if size >= _BATCH_BYTES or end >= len(items):
                await self._transport.run_in(partition, _STAGE, *target, *items[start:end])
                start, size = end, 0

    async def _send(self, where: tuple[int, RecordType]) -> None:
        partition, record_type = where
        batch = self._batches.pop(where)
        self._waiting_bytes -= batch.size
        arguments = record_type.path, record_type.shape, self._overwrite, *batch.arguments
        self._in_flight.append((record_type, self._transport.run_in(partition, _WRITE, *arguments)))
        await asyncio.sleep(0)  # Lets it leave, so that Redis works while we parse.
        if len(self._in_flight) > _IN_FLIGHT:
            await self._collect()

    async def _send_all(self) -> None:
        for where in list(self._batches):
            await self._send(where)

    async def _collect(self) -> None:
        record_type, reply = self._in_flight.popleft()
        for tally, count in zip(vars(self.outcome).values(), (await reply).split(), strict=True):
            tally[record_type.plural] += int(count)

    async def finish(self) -> None:
        await self._send_all()
        while self._in_flight:
            await self._collect()
        for record in self._to_announce:
            assert record.type.imported
            await record.type.imported(self._transport, record.id)

    def cancel(self) -> None:
        for _, reply in self._in_flight:
            if not reply.cancel() and not reply.cancelled():
                reply.exception()  # The first failure stands for them all.
