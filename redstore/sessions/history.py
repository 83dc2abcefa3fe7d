"""Reads the end of a history, as it was at one moment."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from redstore import codec
from redstore.errors import ConflictError
from redstore.keys import show
from redstore.sessions.messages import Message, unpack_all
from redstore.sessions.recent import Recent
from redstore.tasks import replies
from redstore.transport import Script, Transport

# An index, negative from the end, or "summary" for the first message that no summary covers.
Start: TypeAlias = int | Literal["summary"]

END = 2**53 - 1  # A start from which no message is read.
_READ = Script("sessions/read")
_ATTEMPTS = 20
# A page of lua/lib/page.lua holds this many messages of up to this size.
_PAGE_MESSAGES, _SMALL_BYTES = 250, 16_000


@dataclass(slots=True)
class Tail:
    """The messages from index `start` to the end of a history, and their stored forms."""

    start: int
    messages: list[Message]
    packed: list[bytes]
    fields: dict[bytes, bytes]  # The session's hash, if it was asked for.


async def read_fields(transport: Transport, id: bytes) -> dict[bytes, bytes]:
    """The hash of a session. Empty if there is none."""
    partition, key = transport.layout.locate(b"session", id)
    fields = codec.pairs(await transport.read(partition, b"HGETALL", key))
    return fields if b"agent" in fields else {}


async def read_history(
    transport: Transport, id: bytes, start: Start, *, fields: bool = False
) -> Tail | None:
    """Read from `start`, and the session's hash too with `fields`. None if there is no session.

    A script pages through large messages, so that no reply blocks the server. Passing messages
    through Lua doubles the cost, so a history that is known to be small is read by LRANGE.
    """
    recent = transport.local(Recent)
    length = recent.lengths.pop(id, None)
    if length is not None and not fields and start != "summary" and start <= 0:
        last = -start or END
        fits = min(last, length) <= _PAGE_MESSAGES
        if fits and (tail := await _read_small(transport, recent, id, last)):
            return tail
    for _ in range(_ATTEMPTS):
        reply: Any = await transport.run(_READ, id, start, b"-1", b"1" if fields else b"0")
        if reply is None:
            return None
        epoch, end, first, packed, flat, largest = reply
        # Appends leave what we read alone; whatever removes messages starts a new epoch.
        while first + len(packed) < end:
            reply = await transport.run(_READ, id, first + len(packed), end, b"0")
            if reply is None or reply[0] != epoch:
                break
            packed += reply[3]
        else:
            # The transport reads a key with a brace in its id through a script anyway.
            if 0 < largest <= _SMALL_BYTES and b"}" not in id:
                recent.note_small(id, end)
            messages = unpack_all(packed, transport.layout.record(b"history", id))
            return Tail(first, messages, packed, codec.pairs(flat) if flat else {})
    raise ConflictError(f"Session {show(id)} kept being rewritten while it was read. Try again.")


async def _read_small(transport: Transport, recent: Recent, id: bytes, last: int) -> Tail | None:
    """The `last` messages by plain commands, or None if the script has to look."""
    partition, key = transport.layout.locate(b"history", id)
    session = transport.layout.key(partition, b"session", id)
    asked = min(last, _PAGE_MESSAGES) + 1  # One more tells whether the window is cut.
    packed, (count, largest) = await replies(
        [
            transport.read(partition, b"LRANGE", key, -asked, -1),
            transport.read(partition, b"HMGET", session, b"count", b"largest"),
        ]
    )
    length = int(count) if count and count.isdigit() else -1
    if len(packed) != min(length, asked) or len(packed) < min(length, last):
        return None
    if largest and largest.isdigit() and int(largest) <= _SMALL_BYTES:
        recent.note_small(id, length)
    del packed[:-last]
    start = length - len(packed)
    return Tail(start, recent.decode(key, start, packed), packed, {})
