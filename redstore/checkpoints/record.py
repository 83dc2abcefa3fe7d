"""Threads and items, as admin sees them. See redstore/records.py and lua/checkpoints/record.lua."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgpack

from redstore import codec
from redstore.checkpoints.checkpoints import Checkpoints
from redstore.checkpoints.fields import position_in
from redstore.checkpoints.items import listed_id
from redstore.checkpoints.stored import LoadedList, Value
from redstore.errors import CorruptDataError
from redstore.keys import show
from redstore.records import Declaration, RecordType, StoredRecord, moment, with_last_items
from redstore.transport import Transport


@dataclass(frozen=True)
class ListedThread:
    """A LangGraph thread. If it cannot be read, it has only its id and `damage`."""

    id: str
    user_id: str | None = None
    checkpoints: int = 0
    expires_at: datetime | None = None
    damage: str | None = None


def _unpacked(value: Any) -> Any:
    """Open nested msgpack as plain values. No class that a serializer named is ever built."""
    if isinstance(value, msgpack.ExtType):
        value = value.data
    if isinstance(value, bytes):
        with suppress(ValueError, TypeError):
            return _unpacked(msgpack.unpackb(value, strict_map_key=False, timestamp=3))
        with suppress(UnicodeDecodeError):
            return value.decode()
    if isinstance(value, dict):
        return {str(key): _unpacked(inner) for key, inner in value.items()}
    return list(map(_unpacked, value)) if isinstance(value, list) else value


def _thread(record: StoredRecord) -> dict[str, Any]:
    stored, members = record.parts["thread"], record.parts["checkpoints"]
    if bool(members) != (b"epoch" in stored):
        raise CorruptDataError(
            f"{show(record.key)} has lost its list of checkpoints. Run `redstore doctor --repair`."
        )
    holding = (b"checkpoint:", b"value:", b"write:", b"entry:", b"part:")
    return {
        "thread_id": record.id.decode(),
        "checkpoints": [position_in(member).decode() for member in members],
        "expires_at": moment(record.expires),
        # Lazy, since a check has no use for them.
        "contents": (
            {"name": name.decode(), "value": _unpacked(stored[name])}
            for name in sorted(stored)
            if name.startswith(holding)
        ),
    }


async def listed(transport: Transport, id: bytes) -> ListedThread:
    """A thread as `ls` shows it."""
    partition, key = transport.layout.locate(b"thread", id)
    try:
        (user, expires), count = await asyncio.gather(
            transport.read(partition, "HMGET", key, "user", "expires"),
            transport.read(partition, "ZCARD", transport.layout.record(b"checkpoints", id)),
        )
    except CorruptDataError as error:
        return ListedThread(id.decode(errors="replace"), damage=str(error))
    return ListedThread(id.decode(), user and user.decode(), count, moment(expires))


async def _summary(transport: Transport, id: bytes, last: int) -> dict[str, Any]:
    """The newest checkpoint's values, with the `last` items of each list, and what is pending."""
    it = await listed(transport, id)
    found = {"user_id": it.user_id, "checkpoints": it.checkpoints, "expires_at": it.expires_at}
    checkpoints, thread = Checkpoints(transport, 0), id.decode()
    if not (head := await checkpoints.load(thread, "")):
        return found
    values = {channel: _shown(value) for channel, value in head.values.items()}
    for transcript, length in head.header.transcripts:
        entries, _ = await checkpoints.transcript(thread, "", transcript, length)
        for channel in [name for name, value in values.items() if value == [transcript, length]]:
            values[channel] = [_shown(entry) for _, entry in entries[max(0, length - last) :]]
    # Only the graph's reducer can rebuild a delta channel, so it shows as its seed and updates.
    replayed = await checkpoints.replay(thread, "", head.id, {*head.header.replayed} - {*values})
    for channel, (seed, writes) in replayed.items():
        values[channel] = [_shown(each) for each in (seed, *(w.value for w in writes)) if each]
    return found | {
        "checkpoint_id": head.id,
        "metadata": _shown(head.header.metadata),
        "values": with_last_items(values, last),
        "pending": {write.channel: _shown(write.value) for write in head.writes},
    }


def _shown(value: Value) -> Any:
    if isinstance(value, LoadedList):
        parts = [*map(_shown, value.parts)]
        return [each for part in parts for each in (part if isinstance(part, list) else [part])]
    encoding, raw = value
    if "+" in encoding:
        return "(encrypted)"
    return _brief(_unpacked(raw)) if raw else None


def _brief(value: Any) -> Any:
    """Reduce each serialized object to its fields, and a message to what it says."""
    match value:
        case [str(), str(), {"type": str(role), "content": content} as message, *_]:
            calls = [call.get("name") for call in message.get("tool_calls") or ()]
            return {role: content, "tool_calls": calls} if calls else {role: content}
        case list():
            return [*map(_brief, value)]
        case dict():
            return {name: _brief(inner) for name, inner in value.items()}
    return value


def _item(record: StoredRecord) -> dict[str, Any]:
    stored = record.parts["item"]
    if listed_id(stored[b"listed"]) != record.id:
        raise ValueError
    return {
        "id": record.id.decode(),
        "value": codec.load_json(stored[b"value"], record.key),
        "created_at": codec.load_time(stored[b"created"]),
        "updated_at": codec.load_time(stored[b"updated"]),
    }


THREAD = RecordType(
    "threads",
    {"thread": "hash", "checkpoints": "zset"},
    _thread,
    summary=_summary,
    reads={"thread": None},
)
DECLARED = Declaration([THREAD, RecordType("items", {"item": "hash"}, _item)], indexes=["items"])
