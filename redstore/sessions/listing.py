"""Lists the sessions of an agent or a user, newest first, across partitions."""

from base64 import b64decode, urlsafe_b64encode
from typing import NamedTuple, TypeAlias

from redstore.errors import InvalidValueError
from redstore.sessions.session import Session
from redstore.tasks import replies
from redstore.wire import Script, Wire

# A session's score in an index, and its id.
Place: TypeAlias = tuple[float, bytes]

_LIST = Script("sessions/list")
_STEP = 1000
_SPARE = 5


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
    partitions = wire.layout.partitions
    # Ids spread evenly, so twice its share and a few more is nearly always all that one must give.
    step = _STEP if most is None else min(most, 2 * most // partitions + _SPARE, _STEP)
    unfinished: dict[int, Place | tuple[()]] = dict.fromkeys(range(partitions), after or ())
    places: list[Place] = []
    while unfinished:
        asked = [wire.run_in(p, _LIST, field, owner, step, *last) for p, last in unfinished.items()]
        reached: dict[int, Place] = {}
        for partition, reply in zip(unfinished, await replies(asked), strict=True):
            if reply:
                ended, score, id, *live = reply
                places += zip(map(float, live[::2]), live[1::2], strict=True)
                if not ended:
                    reached[partition] = float(score), id
        if most is not None and len(places) >= most:
            places = sorted(places, reverse=True)[:most]
            reached = {p: last for p, last in reached.items() if last > places[-1]}
        unfinished, step = {**reached}, min(2 * step, _STEP)
    return sorted(places, reverse=True)
