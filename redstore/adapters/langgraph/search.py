"""Ranks items with the hybrid ranking of long-term memory. This needs the `memory` extra.

A search covers a prefix with any number of namespaces and owners, and scores from separate
memories cannot be merged. So each item carries its own row, and each prefix gets one index.
"""

import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from langgraph.store.base import get_text_at_path

from redstore import codec
from redstore.background import compute
from redstore.checkpoints import Items
from redstore.checkpoints.items import ItemRow, Namespace, listed_id
from redstore.keys import show
from redstore.lru import Lru
from redstore.memory import CACHE_BYTES, Embedder, MemoryEntry
from redstore.memory.search import ranking, rows
from redstore.memory.search.encoder import Encoder
from redstore.memory.search.index import Index
from redstore.memory.search.query import Query
from redstore.memory.storage import encoding as records
from redstore.paging import batches

_WHOLE = "$"
_CHARACTERS = records.TEXT_BYTES // 4
_NO_ARRIVAL = b"0" * rows.HEADER["arrival"].itemsize
_READ_AT_ONCE = 1000
_INLINE_ROWS = 2000


def _lines(value: Any, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _lines(part, name.replace("_", " ") + ": ")
    elif isinstance(value, list):
        for position, part in enumerate(value):
            yield from _lines(part, "" if position else label)
    elif value is not None:
        yield f"{label}{value}"


def _text(value: Any, paths: Sequence[str]) -> str:
    found = [_lines(value) if path == _WHOLE else get_text_at_path(value, path) for path in paths]
    return "\n".join(line for lines in found for line in lines)[:_CHARACTERS]


class _PrefixIndex:
    """The rows under one prefix, by the items' entries. Threads share it under its lock."""

    def __init__(self, dimensions: int) -> None:
        self.lock = threading.Lock()
        self.index = Index(dimensions, 0)
        self.unindexed: set[bytes] = set()
        self.nbytes = 0

    def rank(
        self, listed: set[bytes], read: dict[bytes, bytes | None], query: Query, limit: int
    ) -> tuple[set[bytes], list[tuple[bytes, float | None]]]:
        """The entries whose rows must be read first, or else the best entries with their scores."""
        with self.lock:
            index = self.index
            new = listed.difference(index.row_of, self.unindexed)
            if missing := new.difference(read):
                return missing, []
            changes = {entry: read[entry] for entry in sorted(new)}
            self.unindexed &= listed
            self.unindexed.update(entry for entry, row in changes.items() if row is None)
            if len(index) + len(self.unindexed) + sum(map(bool, changes.values())) > len(listed):
                changes.update(dict.fromkeys(index.row_of.keys() - listed))
            if changes:
                index.stage(changes)
                index.settle()
                self.nbytes = index.nbytes + sum(map(len, self.unindexed))
            best: list[tuple[bytes, float | None]] = []
            if len(index):
                best += ranking.rank(index, query, limit)
            best += ((entry, None) for entry in sorted(self.unindexed)[: limit - len(best)])
            return set(), best


class Searcher:
    """Makes items' rows with one embedder, and keeps the indexes of the latest prefixes."""

    def __init__(self, items: Items, embedder: Embedder | None) -> None:
        self._items = items
        self._encoder = Encoder(embedder)
        self._copies = Lru[_PrefixIndex](CACHE_BYTES)

    def _model(self, dimensions: int) -> bytes:
        return b"%b %d" % (self._encoder.name, dimensions)

    async def rows(
        self, documents: Sequence[tuple[Any, Sequence[str], datetime | None]]
    ) -> list[ItemRow | None]:
        """For each value, paths and time of writing (None for now): a row, if it has any text."""
        now = datetime.now(UTC)
        entries = {
            position: MemoryEntry(text, created_at=written or now)
            for position, (value, paths, written) in enumerate(documents)
            if (text := _text(value, paths)).strip()
        }
        prepared, dimensions = await self._encoder.prepare([*entries.values()])
        made: list[ItemRow | None] = [None] * len(documents)
        for position, each in zip(entries, prepared, strict=True):
            paths_json = codec.dump_json(documents[position][1], "`index`")
            made[position] = ItemRow(paths_json, self._model(dimensions), each.row)
        return made

    async def parse(self, text: str) -> Query:
        """A query, ready for `rank`."""
        return await self._encoder.parse(records.check_text(text, "The query"))

    async def rank(
        self, prefix: Namespace, query: Query, limit: int
    ) -> list[tuple[bytes, float | None]]:
        """The ids of the best items with their scores, then those of items that have no row."""
        dimensions = 0 if query.vector is None else query.vector.shape[1]
        listed = set(await self._items.listed(prefix))
        name, small = (prefix, dimensions), len(listed) <= _INLINE_ROWS
        copy = self._copies.get(name) or _PrefixIndex(dimensions)
        read: dict[bytes, bytes | None] = {}
        while True:
            try:
                missing, best = await compute(small, copy.rank, listed, read, query, limit)
            except ValueError:
                self._copies.put(name, copy, 0)
                where = f"An item under {show('.'.join(prefix).encode())!r}".encode()
                raise codec.corrupt(where, "has a damaged field `row`") from None
            if not missing:
                if read:
                    self._copies.put(name, copy, copy.nbytes)
                return [(listed_id(entry), score) for entry, score in best]
            for some in batches(list(missing), _READ_AT_ONCE):
                read |= await self._read(some, dimensions)

    async def _read(self, entries: Sequence[bytes], dimensions: int) -> dict[bytes, bytes | None]:
        """Rows that another embedder made are made again here, and stay as they are in Redis."""
        stored = await self._items.rows([*map(listed_id, entries)])
        found = dict(zip(entries, stored, strict=True))
        model = self._model(dimensions)
        others = {entry: row.paths for entry, row in found.items() if row and row.model != model}
        items = await self._items.load([*map(listed_id, others)])
        documents = {
            entry: (item.value, codec.load_json(paths, entry), item.updated_at)
            for (entry, paths), item in zip(others.items(), items, strict=True)
            if item
        }
        found |= dict.fromkeys(others)
        found.update(zip(documents, await self.rows([*documents.values()]), strict=True))
        return {entry: _NO_ARRIVAL + row.row if row else None for entry, row in found.items()}
