"""A session, and what it remembers of its stored form."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from redstore import codec
from redstore.errors import InvalidValueError
from redstore.keys import Id, encode_id, show, user_of
from redstore.sessions.history import Tail
from redstore.sessions.messages import Message, now, pack_all, random_id


@dataclass(slots=True)
class Stored:
    """What Redis held when a session was loaded or saved, so that a save sends only the rest."""

    id: bytes
    revision: bytes
    metadata: bytes
    messages: bytes  # their stored forms, joined
    unloaded: int = 0  # how many come before them


class Change(NamedTuple):
    """What a save writes, if the session is still at `revision` or `overwrite` is set."""

    revision: bytes
    overwrite: bool
    agent: bytes
    user: Id | None
    created: int
    dated: bool  # Whether `created` also orders the lists.
    metadata: bytes  # Empty if it stays.
    keep: int  # How many stored messages stay.
    messages: list[bytes]  # Those that follow them.


_NOT_GIVEN = datetime.min.replace(tzinfo=UTC)


@dataclass(kw_only=True)
class Session:
    """A conversation with an agent: its owner, messages and metadata.

    Attributes:
        id: Random unless given. A turn's history has the turn's key.
        agent_id: The agent that lists it.
        user_id: Its owner, for `export_user` and `erase_user`. By default the user whom `id` names.
        messages: The history, the oldest first.
        metadata: JSON.
        created_at: An aware datetime. Lists are ordered by it.
        updated_at: The time of the last write.
    """

    id: str = field(default_factory=random_id)
    agent_id: str
    user_id: Id | None = None
    messages: list[Message] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    created_at: datetime = _NOT_GIVEN
    updated_at: datetime = field(default_factory=now)

    def __post_init__(self) -> None:
        self._stored: Stored | None = None
        # Lists are ordered by a time that the caller gave, or else by the server's clock.
        self._dated = self.created_at is not _NOT_GIVEN
        if not self._dated:
            self.created_at = self.updated_at
        id = encode_id(self.id).decode()
        if self.user_id is None:
            self.user_id = user_of(self.id)
        self.id = id


def plan_save(session: Session, overwrite: bool) -> tuple[Change, Stored]:
    """What saving a session writes, and what is stored afterwards, but for the new revision."""
    if not isinstance(session, Session) or not isinstance(session.metadata, dict):
        raise InvalidValueError("Expected a redstore.Session whose metadata is a dict.")
    id = encode_id(session.id)
    known = session._stored if session._stored and session._stored.id == id else None
    if overwrite and known and known.unloaded:
        raise InvalidValueError(
            f"Session {show(id)} was loaded without all its messages, which overwriting "
            "would delete. Load it whole with `load_session` first."
        )
    if known is None or overwrite:
        known = Stored(id, b"", b"", b"")
    metadata = codec.dump_json(session.metadata, "The session's metadata")
    packed = pack_all(session.messages)
    kept = _common_prefix(packed, known.messages)
    changed = b"" if metadata == known.metadata else metadata
    owners = encode_id(session.agent_id, "agent_id"), session.user_id
    time = codec.dump_time(session.created_at, "`created_at`"), session._dated
    keep = known.unloaded + kept
    change = Change(known.revision, overwrite, *owners, *time, changed, keep, packed[kept:])
    return change, Stored(id, b"", metadata, b"".join(packed), known.unloaded)


def _common_prefix(messages: list[bytes], stored: bytes) -> int:
    """How many leading messages are stored already. No stored form is the start of another."""
    offset = 0
    for index, message in enumerate(messages):
        if not stored.startswith(message, offset):
            return index
        offset += len(message)
    return len(messages)


def dump_user(user_id: Id | None) -> tuple[bytes, bytes]:
    """A user's id and its type, as script arguments."""
    if user_id is None:
        return b"", b""
    return encode_id(user_id, "user_id"), b"int" if isinstance(user_id, int) else b"str"


def _load_user(id: bytes, user_type: bytes) -> Id:
    return int(id) if user_type == b"int" else id.decode()


def load_session(
    id: bytes, stored: dict[bytes, bytes], key: bytes, history: Tail | None = None
) -> Session:
    """The session in the hash `key`, with the end of its `history` or with none of it."""
    metadata = stored.get(b"metadata", b"{}")
    try:
        user, count = stored.get(b"user"), int(stored[b"count"])
        session = Session(
            id=id.decode(),
            agent_id=stored[b"agent"].decode(),
            user_id=_load_user(user, stored[b"user_type"]) if user else None,
            messages=history.messages if history else [],
            metadata={**codec.load_json(metadata, key)},
            created_at=codec.load_time(stored[b"created"]),
            updated_at=codec.load_time(stored[b"updated"]),
        )
        packed, unloaded = (b"".join(history.packed), history.start) if history else (b"", count)
        session._stored = Stored(id, stored[b"revision"], metadata, packed, unloaded)
    except (KeyError, ValueError, TypeError, OverflowError):
        raise codec.corrupt(key, "lacks a field, or has one that cannot be read") from None
    return session
