"""Writes and searches one memory with one embedder. This is where numpy comes in."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from redstore.errors import ConfigurationError, InvalidValueError
from redstore.keys import show
from redstore.memory import ranking, records, rows
from redstore.memory.cache import Cache, Copy, Head
from redstore.memory.entry import MemoryEntry
from redstore.memory.filter import Filter
from redstore.memory.index import Index
from redstore.memory.models import ENGLISH_ONLY, Embedder
from redstore.memory.query import Query, passing
from redstore.memory.records import Record
from redstore.memory.shelf import Shelf, batches
from redstore.wire import Script

_REMEMBER = Script("memory/remember")
_PREPARED_AT_ONCE = 1000
_PREPARED_INLINE_CHARACTERS = 4000
# Up to this size, ranking again after a stale guess costs less than a round trip before each.
_RANKED_ON_A_GUESS = 5000
_ATTEMPTS = 4
_TRUST_IN_FOREIGN_SCRIPT = 0.1
_NOT_EDITABLE = (
    "Upkeep derived this entry, so it cannot be written. Edit its sources, or forget it."
)


class Prepared(NamedTuple):
    """An entry as the scripts take it."""

    id: bytes
    body: bytes
    state: bytes
    row: bytes


class Found(NamedTuple):
    """Results, best first, with the server's time and the index that chose them."""

    records: list[Record]
    now: datetime
    source: Index


class Engine:
    """Holds no state of its own, so it is cheap to make for each request."""

    def __init__(self, shelf: Shelf, embedder: Embedder | None, cache_bytes: int) -> None:
        self.shelf = shelf
        self.embedder = embedder
        self.name = embedder.name.encode() if embedder else b""
        self._cache_bytes = cache_bytes

    async def prepare(self, entries: Sequence[MemoryEntry]) -> tuple[list[Prepared], int]:
        """Check and embed entries. Returns them with the width of their vectors."""
        dumped: list[tuple[bytes, bytes, bytes]] = []
        kept: list[rows.Searchable] = []
        for start in range(0, len(entries), _PREPARED_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            part = entries[start : start + _PREPARED_AT_ONCE]
            dumped += map(records.dump, part)
            # The caller may go on to change its entries while these are embedded.
            kept += map(rows.Searchable.of, part)
        texts = [entry.content for entry in kept]
        vectors = await rows.embed(self.embedder, texts) if self.embedder and texts else None
        if sum(map(len, texts)) <= _PREPARED_INLINE_CHARACTERS:
            built = rows.build(kept, vectors)
        else:
            built = await asyncio.to_thread(rows.build, kept, vectors)
        prepared = [Prepared(*parts, row) for parts, row in zip(dumped, built, strict=True)]
        return prepared, 0 if vectors is None else vectors.shape[1]

    async def remember(
        self, entries: Sequence[MemoryEntry], *, only_if: bytes = b""
    ) -> list[bytes]:
        """Store entries, after all of them are checked and embedded. Returns the stored ids.

        `only_if` is the condition of lua/memory/remember.lua.
        """
        if any(getattr(entry, "derived_from", None) for entry in entries):
            raise InvalidValueError(_NOT_EDITABLE)
        prepared, dimensions = await self.prepare(entries)
        latest = {each.id: each for each in prepared}.values()
        start = (self.shelf.user, self.name, dimensions, only_if)
        if copy := self.shelf.wire.local(Cache).peek(self.shelf.id):
            copy.doubtful = True
        for batch in batches(latest, lambda each: len(each.body) + len(each.row)):
            outcome = await self.shelf.run(_REMEMBER, *start, *(part for p in batch for part in p))
            if outcome == b"-1":
                raise InvalidValueError(_NOT_EDITABLE)
            if outcome == b"0":
                return []
        return [each.id for each in prepared]

    async def current(self) -> tuple[Copy, Index]:
        """The index, with every write that was acknowledged before this call."""
        return await self.shelf.wire.local(Cache).refresh(self.shelf, self._cache_bytes)

    def _fits(self, head: Head, query: Query) -> bool:
        """Keywords can search any memory, but vectors only that of their own model."""
        if query.vector is None or not head.epoch:
            return True
        return head.embedder == self.name and int(head.dimensions) == query.vector.shape[1]

    async def parse(self, text: str) -> Query:
        long = len(text) > _PREPARED_INLINE_CHARACTERS
        query = await asyncio.to_thread(Query, text) if long else Query(text)
        if self.embedder:
            query.vector = await rows.embed(self.embedder, [text], query=True)
            if not query.is_latin and self.embedder.name in ENGLISH_ONLY:
                query.trust = _TRUST_IN_FOREIGN_SCRIPT
        return query

    async def search(
        self, query: Query, filter: Filter, limit: int, importance: float = 0
    ) -> Found:
        """Rank on the copy in hand, and let the read of the results show whether it was current."""
        copy = self.shelf.wire.local(Cache).peek(self.shelf.id)
        index = copy.index if copy else None
        guess = bool(
            copy
            and index
            and not copy.doubtful
            and len(index) <= _RANKED_ON_A_GUESS
            and self._fits(copy.head, query)
        )
        for _ in range(_ATTEMPTS):
            if not guess or copy is None or index is None:
                copy, index = await self.current()
                if not self._fits(copy.head, query):
                    raise self.other_model(copy.head)
            ranked_at = copy.head.revision, len(index)
            ids, scores = (
                ranking.rank(index, query, passing(index, filter), limit, importance)
                if len(index)
                else ([], [])
            )
            revision, size, now, raws = await self.shelf.fetch(ids)
            copy.doubtful = (revision, size) != ranked_at
            found = []
            if not (guess and copy.doubtful):
                for id, score, raw in zip(ids, scores, raws, strict=True):
                    if raw and filter.admits((record := self.shelf.load(id, raw)).entry):
                        record.entry.score = score
                        found.append(record)
            # A write that began after this search may be missed, but must not leave it short.
            if not copy.doubtful or (not guess and len(found) == len(ids)):
                break
            guess = False
        assert index is not None
        return Found(found, now, index)

    def other_model(self, head: Head) -> ConfigurationError:
        built = "embedder=None"
        if head.embedder:
            built = f"{show(head.embedder)} ({int(head.dimensions)} wide)"
        return ConfigurationError(
            f"{show(self.shelf.id)}: this memory was built with {built}. "
            "Open it with that, or call reindex() to change its embedder."
        )
