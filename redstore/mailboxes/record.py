"""Mail, as admin sees it. See redstore/records.py and lua/mailboxes/record.lua."""

from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from redstore import codec
from redstore.errors import CorruptDataError
from redstore.keys import show
from redstore.limits import INTERRUPT_LEAD_MICROS
from redstore.mailboxes.dead_letters import bucket_of_letter
from redstore.mailboxes.message import Delivery, open_envelope
from redstore.mailboxes.outbox import Outbox, load_entry, options_of, read_all
from redstore.mailboxes.schedules import open_schedule
from redstore.mailboxes.steering import pause_kind
from redstore.records import READS, Declaration, RecordType, StoredRecord, bucket_after, moment
from redstore.transport import Script, Transport

_INTERCEPT = Script("mailboxes/intercept")
_ERASE_OUTBOX = Script("mailboxes/erase_outbox")


def item(conversation: bytes, envelope: bytes) -> dict[str, Any]:
    """A message or a timer. A damaged one is left for a worker to make a dead letter of."""
    with suppress(CorruptDataError):
        found = open_envelope(conversation, envelope, b"")
        return {"id": found.id, "timer": found.timer, "payload": found.payload}
    return {"id": None, "timer": None, "payload": envelope.decode(errors="replace")}


def _steps(stored: dict[bytes, bytes], count: int, suffix: bytes, key: bytes) -> dict[str, Any]:
    """An item's steps by name, if it has any. See redstore/turns/steps.py."""
    records = filter(None, (stored.get(b"step%d%b" % (n + 1, suffix)) for n in range(count)))
    lines = [[codec.load_json(line, key) for line in each.split(b"\n", 1)] for each in records]
    return {"steps": {name: result for (_, name), result in lines}} if lines else {}


def _notes(record: StoredRecord, name: bytes) -> dict[str, Any]:
    return dict(codec.load_json(record.parts["mailbox"].get(b"notes:" + name, b"{}"), record.key))


def _mailbox(record: StoredRecord, user: bytes = b"") -> dict[str, Any]:
    stored, order = record.parts["mailbox"], record.parts["mail"]
    kind, key = record.id.split(b":", 1)
    if not order:
        raise CorruptDataError(
            f"{show(record.key)} has lost its order. Run `redstore doctor --repair`."
        )
    int(stored[b"last"])
    sender = user.decode() if b"sent:" + user in stored and stored.get(b"user") != user else None
    items = []
    for name, score in order.items():
        notes, at = _notes(record, name), int(float(score))
        if sender in (None, notes.get("owner")):
            retry = int(float(stored.get(b"retry:" + name, 0)))
            items.append(
                {
                    **item(key, stored.get(name, b"")),
                    "due_at": codec.load_time(at + (INTERRUPT_LEAD_MICROS if at < 0 else 0)),
                    "attempts": int(stored.get(b"tries:" + name, 0)),
                    "retry_at": moment(retry // 1000),
                    "error": stored.get(b"error:" + name, b"").decode() or None,
                    **_steps(stored, notes.get("steps", 0), b":" + name, record.key),
                }
            )
    return {"key": key.decode(), "kind": kind.decode(), "items": items}


async def _settle_mailbox(_: Transport, record: StoredRecord) -> bool:
    """Keep the items that were in both parts: the others are done, or came later."""
    stored, order = record.parts["mailbox"], record.parts["mail"]
    both = {name: score for name, score in order.items() if name in stored}
    owners = Counter(_notes(record, name).get("owner") for name in both)
    record.parts["mail"] = both
    record.parts["mailbox"] = both and {
        field: value
        for field, value in stored.items()
        if b":" not in field or field in both or field.partition(b":")[2] in both
    } | {b"sent:" + owner.encode(): b"%d" % count for owner, count in owners.items() if owner}
    return True


def _outbox(record: StoredRecord, user: bytes = b"") -> dict[str, Any]:
    kind, key = record.id.split(b":", 1)
    messages = [load_entry(kind, key, entry, record.key) for entry in record.parts["outbox"]]
    items = [item(key, each.envelope) for each in messages if not user or _owns(user, each)]
    return {"key": key.decode(), "kind": kind.decode(), "items": items}


def _owns(user: bytes, delivery: Delivery) -> bool:
    return user.decode() in map(options_of(delivery).get, ("user", "owner"))


async def _erase_outbox(
    transport: Transport, partition: int, id: bytes, user: bytes
) -> dict[str, int]:
    """Take a user's messages out as a relay would, but leave only their ids in the mailbox."""
    kind, key = id.split(b":", 1)
    found = await read_all(transport, Outbox(partition, kind, key), partial(_owns, user))
    names = [each.name for each in found]
    await transport.run(_INTERCEPT, key, kind, *names)
    await transport.run_in(partition, _ERASE_OUTBOX, kind, key, user, *names)
    return {"messages": len(names)}


def _schedules(record: StoredRecord, user: bytes = b"") -> dict[str, Any]:
    kind, key = record.id.split(b":", 1)
    stored = [each for name, each in record.parts["schedule"].items() if name != b"user"]
    items = [
        {name: envelope.fields[name] for name in ("timer", "cron", "tz", "payload")}
        | {"due_at": due_at}
        for envelope, due_at in (open_schedule(key, each, record.key) for each in stored)
        if user in (b"", record.user, envelope.fields.get("owner", "").encode())
    ]
    return {"key": key.decode(), "kind": kind.decode(), "items": items}


def _paused(record: StoredRecord) -> dict[str, Any]:
    stored = {name[5:]: at for name, at in record.parts["paused"].items() if name != b"user"}
    kinds = {kind.decode() or "*": codec.load_time(at) for kind, at in stored.items()}
    return {"key": record.id.decode(), "since": kinds}


def _paused_kind(record: StoredRecord) -> dict[str, Any]:
    return {"kind": record.id.decode(), "since": codec.load_time(*record.parts["paused-kind"])}


def _dead(record: StoredRecord) -> dict[str, Any]:
    stored = record.parts["dead"]
    if not (stored[b"name"] and b"reply" in stored and b"user" in stored):
        raise KeyError
    return {
        "letter_id": record.id.decode(),
        "key": stored[b"key"].decode(),
        "kind": stored[b"kind"].decode(),
        **item(stored[b"key"], stored[b"envelope"]),
        "attempts": int(stored[b"attempts"]),
        "error": stored[b"error"].decode(),
        "failed_at": codec.load_time(stored[b"at"]),
        **({"traceback": stored[b"traceback"].decode()} if stored.get(b"traceback") else {}),
        **_steps(stored, int(stored.get(b"steps", 0)), b"", record.key),
    }


def _result(record: StoredRecord) -> dict[str, Any]:
    (outcome,) = record.parts["result"]
    message, kind, key = record.id.decode().split(":", 2)
    failed = outcome.startswith(b"-")
    return {
        "key": key,
        "kind": kind,
        "message_id": message,
        "value": None if failed or outcome == b"+" else codec.load_json(outcome[1:], record.key),
        "error": outcome[1:].decode() if failed else None,
        "expires_at": moment(record.expires),
    }


def _seen(record: StoredRecord) -> dict[str, Any]:
    kind, key = record.id.decode().split(":", 1)
    ids = {id.decode(): moment(int(float(ends))) for id, ends in record.parts["seen"].items()}
    return {"key": key, "kind": kind, "ids": ids}


DECLARED = Declaration(
    [
        RecordType(
            "mailboxes",
            {"mailbox": "hash", "mail": "zset"},
            _mailbox,
            bucket_after(1),
            work=True,
            settle=_settle_mailbox,
            counts=("messages", "timers"),
            user_view=_mailbox,
        ),
        RecordType(
            "outboxes",
            {"outbox": "list"},
            _outbox,
            bucket_after(1),
            work=True,
            counts=("messages",),
            spare=("senders",),
            user_view=_outbox,
            erase=_erase_outbox,
        ),
        RecordType(
            "dead_letters",
            {"dead": "hash"},
            _dead,
            lambda id: bucket_of_letter(id.decode()),
            work=True,
            reads={"dead": None},
        ),
        RecordType("results", {"result": "string"}, _result, bucket_after(2)),
        RecordType("seen_ids", {"seen": "zset"}, _seen, bucket_after(1), counts=()),
        RecordType(
            "schedules",
            {"schedule": "hash"},
            _schedules,
            bucket_after(1),
            counts=("timers",),
            user_view=_schedules,
        ),
        RecordType("pauses", {"paused": "hash"}, _paused),
        RecordType(
            "paused_kinds", {"paused-kind": "string"}, _paused_kind, counts=(), imported=pause_kind
        ),
    ],
    indexes=["dead", "failed", "due", "kinds", "sweep"],
    transient=["halted", "relays"],
    reads={"failed": READS["zset"]},
)
