"""Everything about one key, for the question: why is this chat stuck?"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from redstore import codec
from redstore.admin import places, views
from redstore.admin.kinds import RECORDS
from redstore.admin.reading import read_sound
from redstore.errors import CorruptDataError
from redstore.sessions import Session
from redstore.sessions.history import read_history
from redstore.sessions.session import load_session
from redstore.wire import Script, Wire

_INSPECT = Script("admin/inspect")
_SHOWN_ITEMS = 10


@dataclass(frozen=True)
class Holder:
    """The process that has the lease. `expires_in` is negative once it has stopped renewing."""

    host: str
    pid: int | None
    held_for: float
    expires_in: float
    # The kind of worker, if a handler holds it, and why its commit will be refused, if it will.
    kind: str | None
    void: str | None


@dataclass(frozen=True)
class Item:
    """A message, or a timer with its name in `timer`."""

    id: str | None
    timer: str | None
    payload: Any
    due_at: datetime
    attempts: int
    retry_at: datetime | None
    error: str | None


@dataclass(frozen=True)
class Mailbox:
    """One kind of mail. `messages` and `timers` hold the first ten of `depth` and `timer_count`."""

    kind: str
    depth: int
    timer_count: int
    # How many items may run now, and for how many seconds the oldest of those could have.
    ready: int
    age: float | None
    messages: list[Item]
    timers: list[Item]


@dataclass
class Inspection:
    """What `store.inspect` returns. `at` is the server's time, and `ttl` is in seconds."""

    key: str
    at: datetime
    state: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    ttl: float | None = None
    # It holds only the last messages of `message_count`.
    session: Session | None = None
    session_ttl: float | None = None
    message_count: int = 0
    holder: Holder | None = None
    waiters: int = 0
    mailboxes: list[Mailbox] = field(default_factory=list)
    dead_letters: int = 0
    damage: list[str] = field(default_factory=list)
    # For redis-cli, one for each key that exists.
    commands: list[str] = field(default_factory=list)

    @property
    def exists(self) -> bool:
        """Whether anything is stored for the key, or anyone holds it."""
        return bool(self.commands)


def _holder(lease: dict[bytes, bytes], now: float) -> Holder:
    text = {name.decode(): value.decode(errors="replace") for name, value in lease.items()}
    who = re.fullmatch(r"(.*) \(pid (\d+)\)", text.get("holder", ""))
    return Holder(
        who[1] if who else text.get("holder", ""),
        int(who[2]) if who else None,
        max(0, now - float(text.get("since", 0)) / 1000),
        float(text.get("until", 0)) / 1000 - now,
        text.get("kind"),
        text.get("void"),
    )


def _mailbox(id: bytes, reply: list[Any], now: int) -> Mailbox:
    kind, depth, timer_count, ready, since, listed = reply
    messages: list[Item] = []
    timers: list[Item] = []
    for name, due, envelope, attempts, retry, error in listed:
        item = Item(
            **views.item(id, envelope),
            due_at=codec.load_time(due),
            attempts=int(attempts),
            retry_at=codec.load_time(int(float(retry))) if retry else None,
            error=error and error.decode(errors="replace"),
        )
        (timers if name.startswith(b"timer:") else messages).append(item)
    age = (now - since) / 1e6 if ready else None
    return Mailbox(kind.decode(), depth, timer_count, ready, age, messages, timers)


async def _add_actor(wire: Wire, id: bytes, found: Inspection) -> None:
    now, lease, found.waiters, found.dead_letters, boxes = await wire.run(
        _INSPECT, id, _SHOWN_ITEMS
    )
    found.at = codec.load_time(now)
    found.holder = _holder(codec.pairs(lease), now / 1e6) if lease else None
    found.mailboxes = [_mailbox(id, box, now) for box in sorted(boxes)]


def _seconds_until(moment: datetime | None, found: Inspection) -> float | None:
    return None if moment is None else max(0, (moment - found.at).total_seconds())


async def _add_slot(wire: Wire, id: bytes, found: Inspection) -> None:
    async for record in read_sound(wire, wire.layout.partition(id), RECORDS["slot"], [id]):
        with suppress(UnicodeDecodeError, KeyError):  # Damaged data still leaves a state to show.
            found.state = record.parts["slot"][b"state"].decode()
        slot = record.view()
        found.data, found.ttl = slot["data"], _seconds_until(slot["expires_at"], found)


async def _add_session(wire: Wire, id: bytes, found: Inspection, last: int) -> None:
    if stretch := await read_history(wire, id, -max(last, 1), fields=True):
        found.session = load_session(id, stretch.fields, wire.layout.record(b"session", id))
        found.session.messages = stretch.messages if last else []
        found.session._stored = None  # Saving it would cut the history short, and is refused.
        found.message_count = stretch.start + len(stretch.messages)
        found.session_ttl = _seconds_until(views.moment(stretch.fields.get(b"expires")), found)


async def _commands(wire: Wire, id: bytes, found: Inspection) -> list[str]:
    hash_, zset = ("HGETALL",), ("ZRANGE", "0", "-1", "WITHSCORES")
    keys: list[tuple[bytes, bytes, tuple[str, ...]]] = [
        (b"slot", id, hash_),
        (b"session", id, hash_),
        (b"history", id, ("LRANGE", "-10", "-1")),
        (b"lease", id, hash_),
        (b"line", id, zset),
        (b"failed", id, zset),
        (b"checkpoints", id, zset),
    ]
    for mailbox in found.mailboxes:
        box = b"%b:%b" % (mailbox.kind.encode(), id)
        keys += (b"mail", box, zset), (b"mailbox", box, hash_)
    partition = wire.layout.partition(id)
    names = [wire.layout.key(partition, kind, name) for kind, name, _ in keys]
    there = await asyncio.gather(*[wire.read(partition, "EXISTS", name) for name in names])
    return [
        places.redis_cli(wire, partition, command, name, *rest)
        for name, (_, _, (command, *rest)), exists in zip(names, keys, there, strict=True)
        if exists
    ]


async def inspect(wire: Wire, id: bytes, last: int) -> Inspection:
    found = Inspection(id.decode(), datetime.now(UTC))
    for add in (_add_actor, _add_slot, partial(_add_session, last=last)):
        try:
            await add(wire, id, found)
        except CorruptDataError as error:
            found.damage.append(str(error))
    found.commands = await _commands(wire, id, found)
    return found
