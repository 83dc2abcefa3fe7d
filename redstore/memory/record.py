"""Long-term memories, as admin sees them. See redstore/records.py and lua/memory/record.lua."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from redstore import codec
from redstore.errors import CorruptDataError
from redstore.keys import show
from redstore.memory.entry import MemoryEntry
from redstore.memory.storage import encoding
from redstore.memory.storage.repository import Repository
from redstore.records import Declaration, RecordType, StoredRecord
from redstore.transport import Script, Transport

_CHANGES = Script("memory/changes")
_STEP = 200
# An entry's place and digest, in a line of state from which lua/memory/entry.lua can index it.
_STATE = re.compile(rb"\n[a-z]+ \d+ ([0-9a-f]{24}) (\S+)(?: \d+){3}(?: \S+){6} ")


@dataclass(frozen=True)
class ListedMemory:
    """An entry of a long-term memory. If it cannot be read, it has `damage` instead."""

    user_id: str | None
    scope: str | None
    entry: MemoryEntry | None = None
    damage: str | None = None


def owners(id: bytes) -> tuple[str | None, str | None]:
    """The user and the scope in a memory's id."""
    user, _, scope = id.decode().partition("scope=")
    return unquote(user.removesuffix(":")) or None, unquote(scope) or None


def _state(raw: bytes) -> tuple[bytes, ...]:
    if found := _STATE.match(raw, raw.index(b"\n")):
        return found.groups()
    raise ValueError


def _view(record: StoredRecord) -> dict[str, Any]:
    head, entries = record.parts["memory"], record.parts["memory-entries"]
    embedder = head[b"embedder"].decode()
    int(head[b"dimensions"]), int(head[b"arrivals"])
    if entries.keys() != record.parts["memory-rows"].keys():
        raise CorruptDataError(f"{show(record.key)} has lost vectors. Call its reindex().")
    user, scope = owners(record.id)
    oldest_first = sorted(entries, key=lambda id: _state(entries[id])[0][1:])
    loaded = (encoding.load(id, entries[id], record.key).entry for id in oldest_first)
    return {"user_id": user, "scope": scope, "embedder": embedder or None, "entries": loaded}


async def _settle(transport: Transport, record: StoredRecord) -> bool:
    """Take in what was written since the head was read, so that a busy memory can be copied."""
    parts = record.parts
    head = parts["memory"]
    position, revision = head.get(b"position", b"0"), head.get(b"revision", b"")
    latest = await transport.read(
        transport.layout.partition(record.id), "HGET", record.key, "revision"
    )
    while revision != (latest or b""):
        _, _, *found = await transport.run(_CHANGES, record.id, position, revision, b"copy")
        if not found:
            return False
        (position, revision, ids, rows), entries, flat = found
        parts["memory"] = codec.pairs(flat)
        latest = parts["memory"].get(b"revision")
        for id, entry, row in zip(ids, entries, rows, strict=True):
            # Deriving an entry also marks its sources, which the log does not name.
            if entry and _state(entry)[1] == encoding.NONE:
                return False
            for name, value in (("memory-entries", entry), ("memory-rows", row)):
                parts[name].pop(id, None)
                if value:
                    parts[name][id] = value
    return bool(parts["memory"].get(b"epoch") == head.get(b"epoch"))


async def _expire(transport: Transport, id: bytes) -> bool:
    """Whether it deleted any entry. Damage is left for a read to report."""
    with suppress(CorruptDataError, ValueError):
        return await Repository(transport, *owners(id)).expire()
    return False


async def listed(transport: Transport, id: bytes) -> AsyncIterator[ListedMemory]:
    """A memory's entries, as `ls` shows them."""
    partition, key = transport.layout.locate(b"memory-entries", id)
    cursor, checked = b"0", False
    while True:
        try:
            following, flat = await transport.read(partition, "HSCAN", key, cursor, "COUNT", _STEP)
        except CorruptDataError as error:
            yield ListedMemory(*owners(id), damage=str(error))
            return
        page = _listed_page(id, key, flat)
        expiring = any(each.entry and each.entry.expires_at for each in page)
        # Most memories fit one page and have nothing that expires, which saves asking.
        if not checked and (expiring or following != b"0"):
            checked = True
            if await _expire(transport, id) or expiring:
                continue
        for each in page:
            yield each
        if (cursor := following) == b"0":
            return


def _listed_page(id: bytes, key: bytes, flat: list[bytes]) -> list[ListedMemory]:
    (user, scope), readable, damaged = owners(id), [], []
    for name, raw in codec.pairs(flat).items():
        try:
            readable.append(encoding.load(name, raw, key))
        except CorruptDataError as error:
            damaged.append(ListedMemory(user, scope, damage=str(error)))
    readable.sort(key=lambda each: each.moment, reverse=True)
    return damaged + [ListedMemory(user, scope, each.entry) for each in readable]


MEMORY = RecordType(
    "memories",
    {"memory": "hash", "memory-entries": "hash", "memory-rows": "hash"},
    _view,
    lazy="entries",
    before_read=_expire,
    settle=_settle,
    core="memory-entries",
    spare=("memory-order", "memory-digests", "memory-log", "memory-next"),
)
DECLARED = Declaration([MEMORY])
