"""Lists the sessions of an agent or a user, newest first, across partitions."""

import asyncio
from base64 import b64decode, urlsafe_b64encode
from heapq import merge
from itertools import islice
from typing import NamedTuple, TypeAlias

from redstore.errors import InvalidValueError
from redstore.sessions.session import Session
from redstore.wire import Script, Wire

# A session's score in an index, and its id.
Place: TypeAlias = tuple[float, bytes]

_LIST = Script("sessions/list")
_STEP = 1000


class SessionPage(NamedTuple):
    """Some sessions, without their messages. `cursor` is None on the last page."""

    sessions: list[Session]
    cursor: str | None


def dump_cursor(place: Place) -> str:
    """A place as URL-safe text."""
    return urlsafe_b64encode(b"%r %b" % place).decode()


def load_cursor(cursor: str) -> Place:
    """Undo `dump_cursor`."""
    try:
        score, id = b64decode(cursor, b"-_", validate=True).split(b" ", 1)
        return float(int(float(score))), id
    except (ValueError, TypeError, OverflowError):
        raise InvalidValueError("`cursor` must be the cursor of an earlier page.") from None


async def list_places(
    wire: Wire, field: bytes, owner: bytes, most: int | None = None, after: Place | None = None
) -> list[Place]:
    """The places of the owner's sessions that follow `after`: all, or the first `most`."""

    async def from_partition(partition: int) -> list[Place]:
        places: list[Place] = []
        last = after or ()
        step = min(most or _STEP, _STEP)
        while most is None or len(places) < most:
            ended, score, id, *live = await wire.run_in(partition, _LIST, field, owner, step, *last)
            places += zip(map(float, live[::2]), live[1::2], strict=True)
            if ended:
                break
            last, step = (score, id), min(step * 2, _STEP)
        return places

    found = await asyncio.gather(*map(from_partition, range(wire.layout.partitions)))
    return list(islice(merge(*found, reverse=True), most))
