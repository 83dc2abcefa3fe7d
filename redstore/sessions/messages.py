"""A message, and its stored form: a msgpack array of its fields, without trailing defaults."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import starmap
from operator import itemgetter
from typing import Any

import msgpack

from redstore import codec
from redstore.errors import InvalidValueError

_NONE = type(None)
_REQUIRED = 4
_CREATED_AT = itemgetter(3)
_NO_EXTRAS: list[Any] = [None, None, [], {}]


def random_id() -> str:
    """An id that no one else will draw."""
    return os.urandom(12).hex()


now = partial(datetime.now, UTC)


@dataclass(slots=True)
class Message:
    """One message of a conversation. `content` is text, or a list of parts that may hold bytes."""

    role: str
    content: str | list[Any] | None = ""
    id: str = field(default_factory=random_id)
    created_at: datetime = field(default_factory=now)
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def is_tool_result(self) -> bool:
        """Whether this message answers a tool call."""
        return self.role == "tool" or self.tool_call_id is not None


_TYPES: dict[str, tuple[type, ...]] = {
    "role": (str,),
    "content": (str, list, tuple, _NONE),
    "id": (str,),
    "created_at": (datetime,),
    "name": (str, _NONE),
    "tool_call_id": (str, _NONE),
    "tool_calls": (list, tuple, _NONE),
    "metadata": (dict, _NONE),
}
_NESTED = (1, "A message's content"), (6, "A message's `tool_calls`"), (7, "A message's metadata")


def _row(message: Message) -> list[Any]:
    """A message's fields, checked and in built-in types."""
    if not isinstance(message, Message):
        raise InvalidValueError(f"Expected a redstore.Message, not {type(message).__name__}.")
    row: list[Any] = [message.role, message.content, message.id, message.created_at]
    extras = [message.name, message.tool_call_id, message.tool_calls, message.metadata]
    if extras != _NO_EXTRAS:
        row += extras
    elif type(row[0]) is type(row[1]) is type(row[2]) is str and type(row[3]) is datetime:
        return row
    if not all(map(isinstance, row, _TYPES.values())):
        name = next(n for n, types in _TYPES.items() if not isinstance(getattr(message, n), types))
        found = type(getattr(message, name)).__name__
        raise InvalidValueError(f"A message's `{name}` cannot be {found}.")
    for place, name in _NESTED if len(row) > _REQUIRED else _NESTED[:1]:
        if row[place] and type(row[place]) is not str:
            row[place] = codec.plain(row[place], name, binary=True)
    return row


def pack_all(messages: Iterable[Message]) -> list[bytes]:
    """Check messages and return their stored forms."""
    if not hasattr(messages, "__iter__"):
        raise InvalidValueError(f"Expected a list of messages, not {type(messages).__name__}.")
    packer, packed = msgpack.Packer(datetime=True, buf_size=1024), []
    for message in messages:
        row = _row(message)
        try:
            stored = packer.pack(row)
        except (ValueError, OverflowError):
            raise InvalidValueError(
                "A message must have an aware `created_at`, integers within 64 bits and valid text."
            ) from None
        packed.append(codec.sized(stored, "A message"))
    return packed


def pack(message: Message) -> bytes:
    """Check a message and return its stored form."""
    return pack_all([message])[0]


def unpack(joined: bytes, count: int, key: bytes) -> list[Message]:
    """Read `count` stored messages that were joined end to end, from the list `key`."""
    try:
        rows = msgpack.unpackb(b"\xdd" + count.to_bytes(4) + joined, timestamp=3)
        # Only a list of at least the required fields has a time in this place.
        if {datetime}.issuperset(map(type, map(_CREATED_AT, rows))):
            return list(starmap(Message, rows))
    except (ValueError, TypeError, LookupError, OverflowError):
        pass
    raise codec.corrupt(key, "holds an item that is not a message")


def without_orphans(window: list[Message]) -> list[Message]:
    """A window that was cut from a longer history, without leading results of calls before it."""
    start = 0
    while start < len(window) and window[start].is_tool_result:
        start += 1
    return window[start:]
