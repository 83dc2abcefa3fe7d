"""Reads records, each as it was at one moment, in replies of bounded size."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from itertools import islice, repeat
from typing import Any, TypeVar

from redstore import codec
from redstore.errors import ConflictError
from redstore.keys import show
from redstore.paging import call_each
from redstore.records import RecordType, StoredRecord
from redstore.transport import Script, Transport

T = TypeVar("T")

_READ = Script("admin/read")
_STEP = 500
_LONG = 100  # A read of so many records is worth a connection of its own.
_AT_ONCE = 32
_ATTEMPTS = 30
_PAUSE_SECONDS = 0.02


def _one_large_record(_: Transport) -> asyncio.Lock:
    """Keeps several readers from each holding a large record in memory."""
    return asyncio.Lock()


def _read(
    transport: Transport, partition: int, it: RecordType, part: int, cursor: bytes, ids: list[bytes]
) -> asyncio.Future[Any]:
    described = it.path, it.shape, part, cursor
    return transport.run_in(partition, _READ, *described, *ids, apart=len(ids) >= _LONG)


def _records(
    it: RecordType, prefix: bytes, ids: list[bytes], flat: list[Any]
) -> Iterator[StoredRecord]:
    """Those that exist, of the records in a reply of lua/admin/read.lua."""
    width = 2 + len(it.parts)
    columns = [
        flat[n::width] if redis_type in ("list", "string") else map(codec.pairs, flat[n::width])
        for n, redis_type in enumerate(it.parts.values(), 2)
    ]
    all_parts = map(dict, map(zip, repeat(it.parts), zip(*columns, strict=True)))
    for id, user, expires, parts in zip(
        ids, flat[::width], flat[1::width], all_parts, strict=False
    ):
        if expires < 0:
            yield StoredRecord(it, id, b"", 0, parts, prefix, wrong_type=user)
        elif parts[it.main]:
            yield StoredRecord(it, id, user, expires, parts, prefix)


async def read_records(
    transport: Transport, partition: int, it: RecordType, ids: list[bytes]
) -> AsyncIterator[StoredRecord]:
    """The records that exist. A damaged one raises when it is viewed."""
    prefix, width = transport.layout.prefixes[partition], 2 + len(it.parts)
    if before := it.before_read:
        await call_each(partial(before, transport), ids)
    done = 0
    while step := ids[done : done + _STEP]:
        stamp, part, cursor, *flat = await _read(transport, partition, it, 1, b"0", step)
        done += len(flat) // width
        for record in _records(it, prefix, step, flat[:-width] if part else flat):
            yield record
        if part:
            first_page = [stamp, part, cursor, *flat[-width:]]
            async with transport.local(_one_large_record):
                large = await _read_pages(transport, partition, it, ids[done - 1], first_page)
            if large:
                yield large


async def _read_pages(
    transport: Transport, partition: int, it: RecordType, id: bytes, first_page: list[Any]
) -> StoredRecord | None:
    """Go on from the first page of a record, and start again if the pages do not fit."""
    prefix = transport.layout.prefixes[partition]
    for attempt in range(_ATTEMPTS):
        stamp, part, cursor, *flat = first_page
        paged = bool(part)
        while part:
            now, part, cursor, _, expires, *more = await _read(
                transport, partition, it, part, cursor, [id]
            )
            if now != stamp or expires < 0:
                break
            for content, items in zip(flat[2:], more, strict=True):
                content += items
        else:
            record = next(_records(it, prefix, [id], flat), None)
            if not (paged and record and it.settle):
                return record
            if await it.settle(transport, record):
                return record if record.parts[it.main] else None
        await asyncio.sleep(_PAUSE_SECONDS * attempt)
        first_page = await _read(transport, partition, it, 1, b"0", [id])
    key = transport.layout.key(partition, it.name.encode(), id)
    raise ConflictError(f"{show(key)} kept changing while it was read. Try again when it is quiet.")


async def chain_reads(streams: Iterable[AsyncIterator[T]]) -> AsyncIterator[T]:
    """One stream after another. Several make their first round trips together."""

    async def first(stream: AsyncIterator[T]) -> T | None:
        return await anext(stream, None)

    waiting = iter(streams)
    while group := list(islice(waiting, _AT_ONCE)):
        firsts = await asyncio.gather(*map(first, group)) if group[1:] else [None]
        for item, stream in zip(firsts, group, strict=True):
            if item is not None:
                yield item
            async for item in stream:
                yield item
