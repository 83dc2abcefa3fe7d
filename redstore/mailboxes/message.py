"""The one format of messages and timers, from `send` through the outbox to a dead letter.

An envelope is JSON with `id` and `payload`, and perhaps `state_key`, `timer`, `cron`, `tz`,
`asked`, `owner`, `trace` and a version `v`, which is 1 if it is missing. Nothing rewrites an
envelope, so fields that a release does not know pass through it. Version 2 has `body` for
`payload`. It is for mail that the first release would mishandle, and so refuses to open.
"""

import os
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import to_json

from redstore import codec, limits, telemetry
from redstore.errors import InvalidValueError
from redstore.keys import Id, Key, StateKey, encode_id, escape_id, identify
from redstore.mailboxes import cron as crons
from redstore.sessions.messages import random_id

_VERSION = 2
MESSAGE, TIMER = b"message:", b"timer:"


class Delivery(NamedTuple):
    """The arguments of lua/mailboxes/delivery.lua for one item.

    `options` is a JSON object, or empty. `user` owns the mailbox, and `owner` the message if that
    is someone else. `delay` and `at` are microseconds. `unique` refuses a name seen in 48 hours.
    `reply` and `stream` ask for the outcome. Its flags: `interrupt`, `cancel`, `cron`, `tick`,
    and `first`, which puts its conversation ahead of the others that wait for a worker.
    """

    kind: bytes
    id: bytes
    options: bytes
    name: bytes
    envelope: bytes


@dataclass(slots=True)
class Envelope:
    """An item as its handler or an operator sees it. `fields` has all of its JSON."""

    key: Key
    id: str
    payload: Any
    timer: str | None
    fields: dict[str, Any]


def encode_kind(kind: str) -> bytes:
    """Check the name of a kind of worker."""
    encoded = encode_id(kind, "kind")
    if b":" in encoded:
        raise InvalidValueError("`kind` cannot hold a colon. Use a dot or a dash.")
    return encoded


def message_name(id: Id) -> bytes:
    """A message's name in its mailbox."""
    return MESSAGE + escape_id(id, "id").encode()


def micros(delay: limits.Duration, name: str = "delay") -> int:
    """Check a delay, and return it as scripts take it."""
    return round(limits.seconds(delay, name, zero=True) * 1e6)


def build(
    key: Key,
    kind: bytes,
    name: bytes,
    fields: dict[str, Any],
    payload: Any,
    options: dict[str, Any],
    sender: bytes = b"",
) -> Delivery:
    """Put an item together. `sender` is the user whose turn sends it."""
    id, user = identify(key)
    if user:
        options["user"] = user
    if sender and sender != user:
        options["owner"] = fields["owner"] = sender
    if type(key) is not str and isinstance(key, StateKey):
        fields["state_key"] = [key.chat_id, key.user_id, key.bot_id, key.thread_id, key.scope]
    if telemetry.observer and (trace := telemetry.observer.trace_context()):
        fields["trace"] = trace
    template = b'%b,"body":%b}' if "v" in fields else b'%b,"payload":%b}'
    envelope = template % (to_json(fields)[:-1], codec.dump_json(payload, "The payload"))
    return Delivery(kind, id, to_json(options) if options else b"", name, envelope)


def message(
    key: Key,
    payload: Any,
    kind: bytes,
    sender: bytes,
    *,
    id: Id | None = None,
    delay: limits.Duration | None = None,
    interrupt: bool = False,
    stream: bool = False,
    first: bool = False,
    version: int = 1,
    asker: bytes = b"",
    keep_millis: int = 0,
) -> Delivery:
    """A message. With an `id` it is deduplicated, and its outcome is kept as long as the id is."""
    options: dict[str, Any] = {}
    if id is None:
        text = random_id()
        name = MESSAGE + text.encode()
    else:
        name, text = message_name(id), encode_id(id).decode()
        options["unique"], keep_millis = True, limits.DEDUPLICATION_MILLIS
    fields: dict[str, Any] = {"id": text}
    if delay is not None and (delay_micros := micros(delay)):
        if interrupt:
            raise InvalidValueError("An interrupt cannot be delayed. Pass `interrupt` or `delay`.")
        options["delay"] = delay_micros
    if interrupt:
        options["interrupt"] = True
    if version > 1:
        fields["v"] = version
    if first:
        options["first"] = True
    if stream:
        options["stream"] = text
    if asker or stream:
        fields["asked"] = True
    if keep_millis:
        options["reply"] = b"%d %b" % (keep_millis, asker)
    return build(key, kind, name, fields, payload, options, sender)


def repeat(first: Delivery, payloads: list[bytes]) -> list[bytes]:
    """The arguments for more messages like one that has no `id`, each with a payload's JSON."""
    kind, id, options, name, envelope = first
    size = len(name) - len(MESSAGE)
    before, _, after = envelope.partition(name[-size:])
    template = b'%b%%b%b,"payload":%%b}' % (
        before,
        after.partition(b',"payload":')[0].replace(b"%", b"%%"),
    )
    random = os.urandom(size // 2 * len(payloads)).hex().encode()
    ids = [random[start : start + size] for start in range(0, len(random), size)]
    arguments = [kind, id, options, b"", b""] * len(ids)
    arguments[3::5] = [MESSAGE + each for each in ids]
    arguments[4::5] = [template % pair for pair in zip(ids, payloads, strict=True)]
    return arguments


def timer(
    key: Key,
    name: str,
    kind: bytes,
    payload: Any,
    delay: limits.Duration | None,
    at: datetime | None = None,
    cron: str | None = None,
    tz: str = "UTC",
    user: bytes = b"",
    sender: bytes = b"",
) -> Delivery:
    """A timer, which replaces any other of its name. `user` owns it if the key names none."""
    if [delay, at, cron].count(None) != 2:
        raise InvalidValueError("Pass exactly one of `delay`, `at` and `cron`.")
    stored_name = TIMER + escape_id(name, "name").encode()
    fields: dict[str, Any] = {"id": random_id(), "timer": str(name)}
    options: dict[str, Any] = {"user": user} if user else {}
    if cron is not None:
        crons.check(cron, tz)
        options["cron"], fields["cron"], fields["tz"] = True, cron, tz
    elif tz != "UTC":
        raise InvalidValueError("`tz` goes with `cron`. For `at`, pass a datetime in that zone.")
    elif at is not None:
        options["at"] = codec.dump_time(at, "`at`")
        if options["at"] >= 2**53:
            raise InvalidValueError("`at` is too far off. Pass a time before the year 2255.")
    elif delay is not None:
        options["delay"] = micros(delay)
    # Without a payload it holds nothing of the sender's, and must outlive their erasure.
    return build(
        key, kind, stored_name, fields, payload, options, b"" if payload is None else sender
    )


def cancellation(key: Key, name: str, kind: bytes) -> Delivery:
    """What removes a timer."""
    stored_name = TIMER + escape_id(name, "name").encode()
    return Delivery(kind, encode_id(key, "key"), b'{"cancel":true}', stored_name, b"")


def open_envelope(id: bytes, raw: bytes, key: bytes) -> Envelope:
    """Read an envelope that was stored for the conversation `id` in the Redis key `key`."""
    fields = codec.load_json(raw, key)
    try:
        if fields.get("v", 1) > _VERSION:
            raise codec.corrupt(key, "holds a message for a later release")
        sent: Key = id.decode()
        if "state_key" in fields:
            chat, user, bot, thread, scope = fields["state_key"]
            sent = StateKey(chat, user, bot_id=bot, thread_id=thread, scope=scope)
        payload = fields["body" if "v" in fields else "payload"]
        return Envelope(sent, fields["id"], payload, fields.get("timer"), fields)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise codec.corrupt(key, "holds an item that is not a message") from None
