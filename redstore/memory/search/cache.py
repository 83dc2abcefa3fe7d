"""The search indexes of this process: bounded in bytes, and brought up to date from the log."""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from redstore import background
from redstore.codec import corrupt, pairs
from redstore.errors import UnavailableError
from redstore.keys import show
from redstore.lru import Lru
from redstore.memory.search.index import Index
from redstore.memory.storage.repository import Repository
from redstore.transport import Script, Transport

_CHANGES = Script("memory/changes")
_PAGE_ROWS = 1000
# Building an index of this many rows takes about as long as handing it to a thread and back.
_BUILT_INLINE = 2000
_LOAD_ATTEMPTS = 4


class Head(NamedTuple):
    """Where a memory stands. All of it is empty if the memory has no entries."""

    epoch: bytes = b""
    revision: bytes = b""
    position: bytes = b""
    embedder: bytes = b""
    dimensions: bytes = b"0"
    rows: int = 0


class Changes(NamedTuple):
    """A later position in the log, and the present rows of the ids that changed up to there."""

    position: bytes
    revision: bytes
    rows: dict[bytes, bytes | None]


async def changes_since(
    repository: Repository, position: bytes, revision: bytes
) -> tuple[Head, Changes | None]:
    """The head, and the next changes if the log still has the given position."""
    fields, rows, *found = await repository.run(_CHANGES, position, revision)
    if fields[0] is None:
        return Head(), None
    if None in fields or not fields[4].isdigit():
        raise corrupt(repository.key(b"memory"), "lacks a field")
    head = Head._make([*fields, rows])
    if not found:
        return head, None
    position, revision, ids, changed = found[0]
    return head, Changes(position, revision, dict(zip(ids, changed, strict=True)))


class Copy:
    """This process's copy of one memory's index, as of `head`."""

    def __init__(self) -> None:
        self.head = Head()
        self.index: Index | None = None
        # Whether it is probably behind, so that ranking before asking would be wasted.
        self.doubtful = True
        self._lock = asyncio.Lock()
        self._begun = self._finished = 0

    async def refresh(self, repository: Repository) -> Index:
        """Take in every write that was acknowledged before this call."""
        asked = self._begun
        async with self._lock:
            # One refresh serves all who were already waiting when it began.
            if self._finished <= asked or self.index is None:
                self._begun += 1
                try:
                    self.index = await self._refreshed(repository)
                except ValueError:
                    self.index = None
                    raise corrupt(repository.key(b"memory-rows"), "has a damaged row") from None
                self._finished = self._begun
            return self.index

    async def _refreshed(self, repository: Repository) -> Index:
        if self.index is None:
            head, _ = await changes_since(repository, b"", b"")
        else:
            head, current = await self._follow(repository, self.index)
            if current:
                return self.index
            self.index = None
        for _ in range(_LOAD_ATTEMPTS):
            self.head = started = head
            if not head.epoch:
                return Index(0, 0)
            try:
                index = await _load(repository, head)
            except ValueError:
                head, _ = await changes_since(repository, b"", b"")
                if head.epoch == started.epoch:
                    raise
                continue  # The rows were replaced by those of another embedder meanwhile.
            head, current = await self._follow(repository, index)
            # If writers outran the log during the load, the load still has all that came before.
            outrun = head.epoch == started.epoch and head.revision != self.head.revision
            if current or outrun:
                return index
        raise UnavailableError(
            f"Memory {show(repository.id)} kept being replaced while it loaded. Retry."
        )

    async def _follow(self, repository: Repository, index: Index) -> tuple[Head, bool]:
        """Apply the log. Returns the head, and whether the index now matches it."""
        while True:
            head, changes = await changes_since(repository, self.head.position, self.head.revision)
            if changes is None or head.epoch != self.head.epoch:
                return head, False
            if changes.rows:
                index.stage(changes.rows)
                index.settle()
            self.head = head._replace(position=changes.position, revision=changes.revision)
            if changes.revision == head.revision:
                # A scan that spanned a failover may have missed rows.
                return head, len(index) == head.rows


async def _load(repository: Repository, head: Head) -> Index:
    index = Index(int(head.dimensions), head.rows)
    inline = head.rows <= _BUILT_INLINE
    page = repository.read("HSCAN", b"memory-rows", 0, "COUNT", _PAGE_ROWS + _PAGE_ROWS // 10)
    try:
        cursor = None
        while cursor != b"0":
            cursor, flat = await page
            if cursor != b"0":  # The next page travels while this one is taken in.
                page = repository.read("HSCAN", b"memory-rows", cursor, "COUNT", _PAGE_ROWS)
            await background.compute(inline, index.stage, pairs(flat))
    finally:
        page.cancel()
    await background.compute(inline, index.settle)
    return index


class Cache:
    """The copies of one event loop. The least recently used go first, but never the last one."""

    def __init__(self, most_bytes: int, _transport: Transport) -> None:
        self.copies = Lru[Copy](most_bytes)
        self._loading: dict[bytes, Copy] = {}

    async def refresh(self, repository: Repository) -> tuple[Copy, Index]:
        """A current copy."""
        copy = self.copies.get(repository.id) or self._loading.setdefault(repository.id, Copy())
        try:
            index = await copy.refresh(repository)
        finally:
            self._loading.pop(repository.id, None)
        self.copies.put(repository.id, copy, index.nbytes if index else 0)
        return copy, index


@cache
def bounded(most_bytes: int) -> Callable[[Transport], Cache]:
    """The factory by which `Transport.local` finds a store's cache."""
    return partial(Cache, most_bytes)
