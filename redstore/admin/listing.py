"""Lists slots, sessions and memories, in no order and a page at a time."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from redstore import codec
from redstore.admin import kinds, memories, scanning, users
from redstore.admin.reading import read_sound
from redstore.memory import MemoryEntry
from redstore.memory.shelf import Shelf
from redstore.sessions import Session, Sessions
from redstore.sessions.session import load_session
from redstore.wire import Script, Wire

_SLOTS = Script("admin/slots")


@dataclass(frozen=True)
class ListedSlot:
    key: str
    state: str | None
    data: dict[str, Any]
    expires_at: datetime | None


@dataclass(frozen=True)
class ListedSession:
    id: str
    agent_id: str
    user_id: int | str | None
    messages: int
    updated_at: datetime


@dataclass(frozen=True)
class ListedMemory:
    user_id: str | None
    scope: str | None
    entry: MemoryEntry


async def _ids(wire: Wire, name: str, user: bytes) -> AsyncIterator[tuple[int, list[bytes]]]:
    """The ids of a kind of record with their partition: a user's, or all."""
    if user:
        for (partition, kind), ids in users.group(await users.holdings(wire, user)).items():
            if kind == name:
                yield partition, ids
        return
    async for page in scanning.scan(wire):
        for (partition, kind), ids in page.items():
            if kind == kinds.RECORDS[name].main:
                yield partition, ids


def _starting_with(text: bytes) -> bytes:
    return re.sub(rb"([\\*?\[\]])", rb"\\\1", text) + b"*"


async def longer_keys(wire: Wire, id: bytes, most: int) -> list[str]:
    """Some keys that go on from this one, as "42:7" does from "42", and have mail or a slot."""
    found: set[str] = set()
    for partition in range(wire.layout.partitions):
        key = partial(wire.layout.key, partition)
        mail = await wire.read(partition, "SMEMBERS", key(b"kinds"))
        for index, head in *[(key(b"due", kind), b"mail:") for kind in mail], (key(b"slots"), b""):
            options = "MATCH", _starting_with(head + id + b":"), "COUNT", 1000
            cursor = None
            while cursor != b"0" and len(found) < most:
                cursor, flat = await wire.read(partition, "ZSCAN", index, cursor or 0, *options)
                found.update(name[len(head) :].decode(errors="replace") for name in flat[::2])
    return sorted(found)[:most]


async def _slot_ids(
    wire: Wire, chat: bytes, state: bytes
) -> AsyncIterator[tuple[int, list[bytes]]]:
    pattern = _starting_with(chat)
    for partition in range(wire.layout.partitions):
        cursor = None
        while cursor != b"0":
            cursor, *ids = await wire.run_in(partition, _SLOTS, cursor or b"0", pattern, state)
            yield partition, ids


async def slots(wire: Wire, chat: bytes, user: bytes, state: bytes) -> AsyncIterator[ListedSlot]:
    async for partition, ids in _ids(wire, "slot", user) if user else _slot_ids(wire, chat, state):
        wanted = [id for id in ids if not chat or id.partition(b":")[0] == chat]
        async for record in read_sound(wire, partition, kinds.RECORDS["slot"], wanted):
            if state in (codec.ABSENT, record.parts["slot"].get(b"state")):
                yield ListedSlot(**record.view())


async def sessions(wire: Wire, agent: bytes, user: bytes) -> AsyncIterator[ListedSession]:
    if agent or user:
        owner: dict[str, Any] = {"user_id": user.decode()} if user else {"agent_id": agent.decode()}
        pages, cursor = Sessions(wire, 0), None
        while True:
            page = await pages.page(**owner, limit=200, cursor=cursor)
            for session in page.sessions:
                if not agent or session.agent_id == agent.decode():
                    yield _listed(session)
            if (cursor := page.cursor) is None:
                return
    async for partition, ids in _ids(wire, "session", b""):
        keys = [wire.layout.key(partition, b"session", id) for id in ids]
        replies = await asyncio.gather(*[wire.read(partition, "HGETALL", key) for key in keys])
        for id, key, flat in zip(ids, keys, replies, strict=True):
            if flat:
                yield _listed(load_session(id, codec.pairs(flat), key))


def _listed(session: Session) -> ListedSession:
    assert session._stored
    count = session._stored.unloaded
    return ListedSession(session.id, session.agent_id, session.user_id, count, session.updated_at)


async def entries(wire: Wire, user: bytes, scope: str | None) -> AsyncIterator[ListedMemory]:
    async for _, ids in _ids(wire, "memory", user):
        for owners in map(memories.owners, ids):
            if scope in (None, owners[1]):
                async for record in Shelf(wire, *owners).scan():
                    yield ListedMemory(*owners, record.entry)
