"""Sessions, as admin sees them. See redstore/records.py and lua/sessions/record.lua."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any

from redstore import codec
from redstore.errors import CorruptDataError, RedstoreError
from redstore.keys import show
from redstore.paging import batches
from redstore.records import KEY, Declaration, Readable, RecordType, StoredRecord, moment
from redstore.sessions.history import read_history
from redstore.sessions.listing import BATCH, list_positions
from redstore.sessions.messages import Message, has_extras, pack_all, unpack_all
from redstore.sessions.session import Session, load_session
from redstore.transport import Transport

_EXTRAS = ("name", "tool_call_id", "tool_calls", "metadata")
_get_extras = attrgetter(*_EXTRAS)
_NO_EXTRAS = _get_extras(Message("user"))
# Prints a history's last messages as "role: text". Redis's cmsgpack cannot read a message's time,
# so this stops after its first two fields. redis-cli prints a status reply without escaping it,
# which keeps every script readable; hence control characters are replaced here.
_TRANSCRIPT = (
    'local lines = {} for i, m in ipairs(redis.call("LRANGE", KEYS[1], -ARGV[1], -1)) do '
    "local at, role = cmsgpack.unpack_one(m, 1) "
    "local ok, _, text = pcall(cmsgpack.unpack_one, m, at) "
    'if not ok then text = "(binary)" elseif type(text) == "table" then text = cjson.encode(text) '
    'end text = role .. ": " .. (text or "") '
    r'lines[i] = {ok = text:gsub("%c", " "):gsub("\194[\128-\159]", " ")} end return lines'
)


@dataclass(frozen=True)
class ListedSession:
    """A session. If it cannot be read, it has only its id and `damage`."""

    id: str
    agent_id: str | None = None
    user_id: int | str | None = None
    messages: int = 0
    updated_at: datetime | None = None
    damage: str | None = None


def _view(record: StoredRecord) -> dict[str, Any]:
    stored, history = record.parts["session"], record.parts["history"]
    loaded = load_session(record.id, stored, record.key)
    if int(stored[b"count"]) != len(history):
        raise CorruptDataError(
            f"{show(record.key)} does not match its history. Run `redstore doctor --repair`."
        )
    int(stored[b"listed"])
    return {
        "id": loaded.id,
        "agent_id": loaded.agent_id,
        "user_id": loaded.user_id,
        "metadata": loaded.metadata,
        "summary": stored[b"summary"].decode() if b"summary" in stored else None,
        "created_at": loaded.created_at,
        "updated_at": loaded.updated_at,
        "expires_at": moment(stored.get(b"expires") or record.expires),
        "resume_token_expires_at": moment(b"token" in stored and stored[b"token_expires"]),
        "messages": _messages(history, record.key),
    }


def _messages(history: list[bytes], key: bytes) -> Iterator[Message]:
    return chain.from_iterable(unpack_all([*some], key) for some in batches(history, BATCH))


async def _settle(_: Transport, record: StoredRecord) -> bool:
    """Drop the messages that came after the hash was read."""
    del record.parts["history"][int(record.parts["session"].get(b"count", 0)) :]
    return True


def _dump_message(packed: bytes, message: Message) -> Any:
    """A message as readable JSON, unless it holds bytes."""
    fields = {"role": message.role, "content": message.content, "id": message.id}
    try:
        if has_extras(message) or type(message.content) is not str:
            given = zip(_EXTRAS, _get_extras(message), _NO_EXTRAS, strict=True)
            fields = codec.plain(fields | {name: it for name, it, none in given if it != none}, "")
    except RedstoreError:
        return {"base64": b64encode(packed).decode()}
    return fields | {"created_at": message.created_at}


def _load_message(fields: Any) -> Message:
    if "base64" in fields:
        return unpack_all([b64decode(fields["base64"], validate=True)], b"")[0]
    created_at, id = datetime.fromisoformat(fields.pop("created_at")), fields.pop("id")
    return Message(id=id, created_at=created_at, **fields)


async def inspect(
    transport: Transport, id: bytes, last: int
) -> tuple[Session | None, int, datetime | None]:
    """A session with its `last` messages, how many it has in all, and when it expires."""
    if not (found := await read_history(transport, id, -max(last, 1), fields=True)):
        return None, 0, None
    session = load_session(id, found.fields, transport.layout.record(b"session", id))
    session.messages = found.messages if last else []
    session._stored = None  # Saving it would cut the history short, and is refused.
    return session, found.start + len(found.messages), moment(found.fields.get(b"expires"))


async def listed(
    transport: Transport, ids: list[bytes], owners: dict[bytes, bytes]
) -> AsyncIterator[ListedSession]:
    """Those of the sessions whose hashes have the fields in `owners`."""
    keys = [transport.layout.locate(b"session", id) for id in ids]
    reads = [transport.read(partition, "HGETALL", key) for partition, key in keys]
    try:
        for id, (_, key), read in zip(ids, keys, reads, strict=True):
            try:
                if stored := codec.pairs(await read):
                    it, count = load_session(id, stored, key), int(stored[b"count"])
                    if owners.items() <= stored.items():
                        yield ListedSession(it.id, it.agent_id, it.user_id, count, it.updated_at)
            except CorruptDataError as error:
                yield ListedSession(id.decode(errors="replace"), damage=str(error))
    finally:
        for read in reads:
            read.cancel()  # This keeps asyncio from logging the errors of those not awaited.


async def listed_of(
    transport: Transport, agent: bytes, user: bytes
) -> AsyncIterator[ListedSession]:
    """The sessions of an agent, a user or both, the newest first."""
    owners = {name: id for name, id in ((b"user", user), (b"agent", agent)) if id}
    index, after = b"user" if user else b"agent", None
    while True:
        page = await list_positions(transport, index, owners[index], BATCH, after)
        async for each in listed(transport, [id for _, id in page], owners):
            yield each
        if len(page) < BATCH:
            return
        after = page[-1]


SESSION = RecordType(
    "sessions",
    {"session": "hash", "history": "list"},
    _view,
    lazy="messages",
    settle=_settle,
    readable={
        "history": Readable(
            lambda packed: list(map(_dump_message, packed, _messages(packed, b""))),
            lambda dumped: pack_all(map(_load_message, dumped)),
        )
    },
    counts=("sessions", "tokens"),
    user_index="user",
    reads={"history": ("EVAL_RO", _TRANSCRIPT, "1", KEY, "10")},
)
DECLARED = Declaration([SESSION], indexes=["agent", "family", "user", "token"])
