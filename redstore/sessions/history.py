"""Reads a stretch of history page by page, as it was at one moment."""

from dataclasses import dataclass
from typing import Any

from redstore import codec
from redstore.errors import ConflictError
from redstore.keys import show
from redstore.sessions.messages import Message, unpack
from redstore.wire import Script, Wire

_READ = Script("sessions/read")
_ATTEMPTS = 20


@dataclass(slots=True)
class Stretch:
    """The messages from index `start` to the end of a history."""

    start: int
    messages: list[Message]
    packed: bytes
    fields: dict[bytes, bytes]


async def read_history(
    wire: Wire, id: bytes, start: int, *, fields: bool = False
) -> Stretch | None:
    """Read from `start` (negative counts from the end), and the session's hash if asked."""
    for _ in range(_ATTEMPTS):
        reply: Any = await wire.run(_READ, id, start, b"-1", b"1" if fields else b"0")
        if reply is None:
            return None
        epoch, end, first, count, packed, flat = reply
        pages = [packed]
        # Appends leave what we read alone; whatever removes messages starts a new epoch.
        while first + count < end:
            reply = await wire.run(_READ, id, first + count, end, b"0")
            if reply is None or reply[0] != epoch:
                break
            count += reply[3]
            pages.append(reply[4])
        else:
            packed = b"".join(pages)
            messages = unpack(packed, count, wire.layout.record(b"history", id))
            return Stretch(first, messages, packed, codec.pairs(flat) if flat else {})
    raise ConflictError(f"Session {show(id)} kept being rewritten while it was read. Try again.")
