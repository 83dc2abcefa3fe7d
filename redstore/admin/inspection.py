"""Everything about one key, for the question: why is this chat stuck?"""

from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any

from redstore import codec
from redstore.admin import redis_cli, stalls
from redstore.admin.reading import read_records
from redstore.admin.stalls import Stall
from redstore.errors import CorruptDataError
from redstore.mailboxes.backlog import Mailbox, load_mailbox
from redstore.paging import call_each
from redstore.records import READS, RecordType, StoredRecord, registry, with_last_items
from redstore.sessions import Session
from redstore.sessions import record as sessions
from redstore.slots import record as slots
from redstore.transport import Script, Transport
from redstore.turns.record import Holder, load_holder
from redstore.workers.heartbeats import live_workers

_INSPECT = Script("admin/inspect")
_MOST = 10  # Of the records of a type, and of the messages and the timers of a mailbox.
# The types that have fields of their own in an Inspection.
_IN_FIELDS = {"slot", "session", "mailbox", "dead"}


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
    # Its other records by type, such as "threads". A list in one has only its last items.
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # Why its mail or its waiters do not move, if they do not.
    stalls: list[Stall] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    # For redis-cli, one for each key that exists.
    commands: list[str] = field(default_factory=list)

    @property
    def exists(self) -> bool:
        """Whether anything is stored for the key, or anyone holds it."""
        return bool(self.commands or self.records)


async def inspect(transport: Transport, id: bytes, last: int) -> Inspection:
    partition = transport.layout.partition(id)
    pending = transport.run(_INSPECT, id, _MOST, *registry().reads)
    session, message_count, session_end, damage = None, 0, None, []
    try:  # This leaves together with the script.
        session, message_count, session_end = await sessions.inspect(transport, id, last)
    except CorruptDataError as error:
        damage.append(str(error))
    except BaseException:
        pending.cancel()
        raise
    now, keys, damaged, slot, expires, lease, waiters, dead_letters, mailboxes = await pending
    damage += [str(codec.corrupt(key, "is damaged")) for key in dict.fromkeys(damaged)]
    found = Inspection(
        id.decode(),
        codec.load_time(now),
        session=session,
        message_count=message_count,
        holder=load_holder(lease, now) if lease else None,
        waiters=waiters,
        mailboxes=[load_mailbox(id, each, now) for each in sorted(mailboxes)],
        dead_letters=dead_letters,
        damage=damage,
    )
    found.session_ttl = _seconds_between(found.at, session_end)
    if slot:
        parts, prefix = {"slot": codec.pairs(slot)}, transport.layout.prefixes[partition]
        listed = slots.listed(StoredRecord(slots.SLOT, id, b"", expires, parts, prefix))
        found.state, found.data = listed.state, listed.data
        found.ttl = _seconds_between(found.at, listed.expires_at)
        damage += filter(None, [listed.damage])
    await _add_keys(found, transport, partition, keys, last)
    await _add_stalls(found, transport)
    return found


def _seconds_between(now: datetime, end: datetime | None) -> float | None:
    return None if end is None else max(0, (end - now).total_seconds())


async def _add_keys(
    found: Inspection, transport: Transport, partition: int, flat: list[bytes], last: int
) -> None:
    """A command for each key that exists, and the records that have no field of their own."""
    declared, reads, others = registry(), {}, dict[tuple[RecordType, bytes], None]()
    keys = zip(flat[::3], flat[1::3], flat[2::3], strict=True)
    for type_name, name, id in sorted(keys, key=itemgetter(0), reverse=True):  # The slot first.
        part, it = name.decode(), declared.types.get(type_name.decode())
        read = declared.reads.get(part)
        if it and part in it.parts:
            read = it.reads.get(part, READS[it.parts[part]])
            if it.name not in _IN_FIELDS:
                others[it, id] = None
        if read:
            reads[transport.layout.key(partition, name, id)] = read
    found.commands = redis_cli.commands(transport, partition, reads)

    async def add(it: RecordType, id: bytes) -> None:
        try:
            if it.summary:
                views = [await it.summary(transport, id, last)]
            else:
                records = read_records(transport, partition, it, [id])
                views = [with_last_items(record.view(), last) async for record in records]
            found.records.setdefault(it.plural, []).extend(views)
        except CorruptDataError as error:
            found.damage.append(str(error))

    if others:
        await call_each(lambda each: add(*each), [*others])


async def _add_stalls(found: Inspection, transport: Transport) -> None:
    ready, workers = sum(mailbox.ready for mailbox in found.mailboxes), None
    if found.holder:
        awaited = found.waiters > 0 or ready > 1
        found.stalls += stalls.of_holder(found.key, found.holder, awaited=awaited)
    elif ready:
        workers = await live_workers(transport)
    for mailbox in found.mailboxes:
        found.stalls += stalls.of_mailbox(found.key, mailbox, found.at, workers)
