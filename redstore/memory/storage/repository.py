"""One memory's keys in Redis, and the reads that the rest of the package shares."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from datetime import datetime
from itertools import chain
from typing import Any, TypeVar

from redstore.codec import load_time
from redstore.errors import InvalidValueError
from redstore.keys import Id, encode_id, escape_id
from redstore.limits import count
from redstore.memory.entry import PROFILES, MemoryEntry, MemoryTier, MemoryType
from redstore.memory.storage import encoding
from redstore.memory.storage.encoding import StoredEntry
from redstore.memory.storage.filter import Filter
from redstore.paging import batches
from redstore.tasks import replies
from redstore.transport import Script, Transport
from redstore.transport.scripts import Argument

T = TypeVar("T")

# A script handles at most this much, which takes Redis a few milliseconds.
BATCH_ENTRIES, BATCH_BYTES = 200, 512 * 1024

_NOW = Script("memory/now")
_GET = Script("memory/get")
_PAGE = Script("memory/page")
_FORGET = Script("memory/forget")
_NOTE_TIME = Script("memory/note_time")
_EXPIRE = Script("memory/expire")
# The character with which a list's members begin in `memory-order`, and their length before the id.
LIST_OF = {type: str(PROFILES[type].code) for type in MemoryType} | {t: t[0] for t in MemoryTier}
_TYPE_WIDTH, _TIER_WIDTH = 24, 15


def script_batches(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Split work into what one script can take. `size` gives an item's bytes."""
    batch: list[T] = []
    total = 0
    for item in items:
        total += size(item)
        batch.append(item)
        if len(batch) == BATCH_ENTRIES or total >= BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


class Repository:
    """The memory of one user, one scope, or one pair of them."""

    def __init__(self, transport: Transport, user_id: Id | None, scope: Id | None) -> None:
        parts = [] if user_id is None else [escape_id(user_id, "user_id")]
        if scope is not None:
            parts.append("scope=" + escape_id(scope, "scope"))
        if not parts:
            raise InvalidValueError("Say whose memory it is: pass `user_id`, `scope` or both.")
        self.transport = transport
        self.user_id, self.scope = user_id, scope
        self.user = b"" if user_id is None else encode_id(user_id)
        self.id = ":".join(parts).encode()
        self.partition = transport.layout.partition(self.id)
        self.entries = self.key(b"memory-entries")

    def key(self, name: bytes) -> bytes:
        return self.transport.layout.key(self.partition, name, self.id)

    def run(self, script: Script, *args: Argument) -> asyncio.Future[Any]:
        return self.transport.run(script, self.id, *args)

    async def run_unexpired(self, script: Script, *args: Argument) -> Any:
        """Run a script that must not see an expired entry. See lua/memory/expiry.lua."""
        reply = await self.run(script, b"1", *args)
        if reply == b"expired":
            await self.expire()
            reply = await self.run(script, b"", *args)
        return reply

    def read(self, command: str, name: bytes, *args: Argument) -> asyncio.Future[Any]:
        return self.transport.read(self.partition, command, self.key(name), *args)

    def load(self, id: bytes, raw: bytes) -> StoredEntry:
        return encoding.load(id, raw, self.entries)

    async def get(self, id: bytes) -> StoredEntry | None:
        raw = await self.transport.read(self.partition, "HGET", self.entries, id)
        if raw is None:
            return None
        stored = self.load(id, raw)
        # Only such an entry can be ended or changed by an expiry, so a plain read serves the rest.
        if stored.entry.expires_at or stored.entry.derived_from or stored.entry.contradicted_by:
            raw = await self.run_unexpired(_GET, b"memory-entries", id)
            return None if raw is None else self.load(id, raw)
        return stored

    async def has_content(self, digest: bytes) -> bool:
        found, expiring = await self.read("HMGET", b"memory-digests", digest, b"expiring")
        if found and expiring:
            found = await self.run_unexpired(_GET, b"memory-digests", digest)
        return bool(found)

    def _reads_of(self, ids: Sequence[bytes]) -> list[asyncio.Future[Any]]:
        return [
            self.read("HMGET", b"memory-entries", *some) for some in batches(ids, BATCH_ENTRIES)
        ]

    async def get_many(self, ids: Sequence[bytes]) -> dict[bytes, StoredEntry]:
        """Those of the entries that exist."""
        found = chain(*await replies(self._reads_of(ids)))
        return {id: self.load(id, raw) for id, raw in zip(ids, found, strict=True) if raw}

    async def head_and_entries(self, ids: Sequence[bytes]) -> tuple[list[Any], Iterable[Any]]:
        """The head's `revision` and `expiring`, and the unparsed entries, in one round trip."""
        calls = [self.read("HMGET", b"memory", "revision", "expiring"), *self._reads_of(ids)]
        head, *found = await replies(calls)
        return head, chain(*found)

    def clock(self) -> asyncio.Future[bytes]:
        """Ask for the server's time, in microseconds."""
        return self.run(_NOW)

    async def now(self) -> datetime:
        return load_time(await self.clock())

    async def scan(
        self, which: Iterable[MemoryType] | MemoryTier = MemoryType, page: int = BATCH_ENTRIES
    ) -> AsyncGenerator[StoredEntry, None]:
        """The entries of some types, newest first, or of a tier, most important first."""
        if isinstance(which, MemoryTier):
            lists, width = LIST_OF[which], _TIER_WIDTH
        else:
            lists, width = "".join([LIST_OF[each] for each in which]), _TYPE_WIDTH
        cursor = b""
        while True:
            cursor, ids, found = await self.run_unexpired(_PAGE, lists, width, cursor, page)
            for id, raw in zip(ids, found, strict=True):
                if raw:
                    yield self.load(id, raw)
            if not cursor:
                return

    async def first(
        self, which: Iterable[MemoryType] | MemoryTier, limit: int | None, filter: Filter
    ) -> list[MemoryEntry]:
        """The first entries of a `scan` that pass a filter."""
        found: list[MemoryEntry] = []
        if limit is not None and not count(limit, "limit", least=0):
            return found
        page = min(limit, BATCH_ENTRIES) if limit and filter.is_empty else BATCH_ENTRIES
        async with aclosing(self.scan(which, page)) as listed:
            async for stored in listed:
                if filter.is_empty or filter.admits(stored.entry):
                    found.append(stored.entry)
                    if len(found) == limit:
                        break
        return found

    async def forget(
        self, guarded: Sequence[tuple[bytes, bytes]], memory_type: MemoryType | None = None
    ) -> list[bytes]:
        """Delete entries, given with the guards of lua/memory/forget.lua. Returns their ids."""
        code = "" if memory_type is None else LIST_OF[memory_type]
        outcome = await self.run_unexpired(_FORGET, code, *chain(*guarded))
        return [id for (id, _), done in zip(guarded, outcome.decode(), strict=True) if done == "1"]

    async def note_time(self, field: str) -> None:
        await self.run(_NOTE_TIME, field)

    async def expire(self) -> bool:
        """Delete the entries whose time has come. Returns whether there were any."""
        first = await self.read("ZRANGEBYLEX", b"memory-order", "(x", "(y", "LIMIT", 0, 1)
        if not first or int(first[0][1:19]) > int(await self.clock()):
            return False
        while int(await self.run(_EXPIRE, BATCH_ENTRIES)) == BATCH_ENTRIES:
            pass
        return True
