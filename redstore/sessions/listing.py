"""Lists the sessions of an agent or a user, newest first, and clears an agent's."""

import asyncio
from base64 import b64decode, urlsafe_b64encode
from collections import Counter
from collections.abc import Awaitable, Iterable
from typing import Any, NamedTuple, TypeAlias

from redstore import codec, limits
from redstore.errors import InvalidValueError, TooLargeError
from redstore.keys import show
from redstore.paging import call_each, merged, page_of
from redstore.sessions.session import Session, load_session
from redstore.tasks import replies
from redstore.transport import Script, Transport

# A session's score in an index, and its id.
Position: TypeAlias = tuple[float, bytes]

_LIST = Script("sessions/list")
_CLEAR_AGENT = Script("sessions/clear_agent")
BATCH = 500


class SessionPage(NamedTuple):
    """Some sessions, without their messages. `cursor` is None on the last page."""

    sessions: list[Session]
    cursor: str | None


def _load_cursor(cursor: str) -> Position:
    """A cursor is the position of a page's last session, as URL-safe text."""
    try:
        score, id = b64decode(cursor, b"-_", validate=True).split(b" ", 1)
        return float(int(float(score))), id
    except (ValueError, TypeError, OverflowError):
        raise InvalidValueError("`cursor` must be the cursor of an earlier page.") from None


def list_positions(
    transport: Transport,
    field: bytes,
    owner: bytes,
    most: int | None = None,
    after: Position | None = None,
    *,
    stale_too: bool = False,
) -> Awaitable[list[Position]]:
    """The positions of the owner's sessions that follow `after`: all, or the first `most`.

    With `stale_too` and no `after`, the first round does not check that the sessions exist. Its
    plain reads cost half as much as the script, which counts when there are many partitions.
    """
    layout = transport.layout

    def ask(partition: int, last: Position | None, size: int) -> asyncio.Future[Any]:
        if (start := last or after) or not stale_too:
            return transport.run_in(partition, _LIST, field, owner, size, *start or ())
        key = layout.key(partition, field, owner)
        return transport.read(partition, b"ZRANGE", key, 0, size - 1, b"REV", b"WITHSCORES")

    return merged(layout.partitions, ask, most, read=_positions, reverse=True)


def _positions(reply: list[Any], size: int) -> tuple[Iterable[Position], Position | None]:
    if type(reply[0]) is bytes:  # From ZRANGE.
        return page_of([*zip(map(float, reply[1::2]), reply[::2], strict=True)], size)
    ended, score, id, *live = reply
    found = zip(map(float, live[::2]), live[1::2], strict=True)
    return found, None if ended else (float(score), id)


async def read_page(
    transport: Transport, field: bytes, owner: bytes, limit: int, cursor: str | None
) -> SessionPage:
    """The owner's first `limit` sessions after `cursor`. One more tells if there is a next page."""
    after = None if cursor is None else _load_cursor(cursor)
    for guess in True, False:  # An index seldom has a stale entry.
        positions = await list_positions(transport, field, owner, limit + 1, after, stale_too=guess)
        keys = [transport.layout.locate(b"session", id) for _, id in positions]
        hashes = await replies([transport.read(p, b"HGETALL", key) for p, key in keys])
        found = zip(positions, keys, map(codec.pairs, hashes), strict=True)
        sessions = [
            load_session(id, stored, key) if stored.get(field) == owner else None
            for (_, id), (_, key), stored in found
        ]
        if all(sessions):
            break
    more = len(positions) > limit
    following = urlsafe_b64encode(b"%r %b" % positions[limit - 1]).decode() if more else None
    return SessionPage([*filter(None, sessions[:limit])], following)


async def clear_agent(transport: Transport, agent: bytes, atomic: bool) -> int:
    """Delete an agent's sessions, in one script for each partition or in batches."""
    layout = transport.layout
    keys = [layout.key(partition, b"agent", agent) for partition in range(layout.partitions)]
    sizes = await replies([transport.read(p, "ZCARD", key) for p, key in enumerate(keys)])
    if atomic and max(sizes) > limits.ATOMIC_SESSIONS:
        # An index also holds entries of expired sessions, so count the live ones.
        live = await list_positions(transport, b"agent", agent)
        counts = Counter(layout.partition(id) for _, id in live)
        if max(counts.values(), default=0) > limits.ATOMIC_SESSIONS:
            raise TooLargeError(
                f"Agent {show(agent)} is past the limit of {limits.ATOMIC_SESSIONS:,} sessions "
                "that one script deletes in a partition. Pass atomic=False to delete in batches."
            )

    async def clear(partition: int) -> int:
        total, left = 0, 1
        while left:
            reply = await transport.run_in(partition, _CLEAR_AGENT, agent, 0 if atomic else BATCH)
            deleted, left = map(int, reply.split())
            total += deleted
        return total

    return sum(await call_each(clear, [p for p, size in enumerate(sizes) if size]))
