"""What a turn does to its session, until the commit. See lua/sessions/section.lua."""

from collections.abc import Callable
from typing import NamedTuple, Self

from redstore import codec
from redstore.keys import Id, Key, encode_id, user_of
from redstore.sessions.history import END, Start, Tail, read_fields, read_history
from redstore.sessions.messages import Message, now, random_id, unpack_all
from redstore.sessions.session import Change, dump_user
from redstore.sessions.tool_calls import last_messages
from redstore.transport import Transport


class StoredSummary(NamedTuple):
    """A summary of the first `covered` messages of a history in one epoch."""

    epoch: bytes
    covered: int
    last_id: str
    text: str


class HistorySection:
    """The session after the commit is the first `keep` stored messages, and then `messages`."""

    name = b"sessions/section"

    # Most turns only append, and leave these as they are.
    keep: int | None = None  # None for all.
    summary: StoredSummary | None = None
    metadata: bytes | None = None
    deleted = False  # The stored session goes first, with its owners, metadata and token.
    created = False  # The session is to exist, even with no message.
    saved: Change | None = None  # The last save. Even a session that exists gets its owners.
    # The stored hash that a change was based on. The commit is refused if the history differs.
    based_on: dict[bytes, bytes] | None = None
    revisions = 0
    _draft: tuple[bytes, bytes] | None = None  # A stored revision, and the name of our edits to it.
    on_commit: tuple[Callable[[], None], ...] = ()

    def __init__(self, key: Key, agent: bytes, ttl: bytes) -> None:
        self._key, self._ttl = key, ttl
        self.agent = agent
        self.user: Id | None = user_of(key)
        self.messages: list[bytes] = []

    def cut(self, count: int) -> None:
        """Keep the first `count` messages. For any but 0, `keep` must be known."""
        stored = min(self.keep or 0, count)
        self.keep, self.messages = stored, self.messages[: count - stored]
        self.revisions += 1
        if self.summary and self.summary.covered > count:
            self.summary = None

    def save(self, stored: dict[bytes, bytes], change: Change) -> None:
        """Take in a change to the session whose hash is now `stored`."""
        if self.keep is None:
            self.keep = int(stored.get(b"count", 0))
        if not self.deleted:
            self.based_on = self.based_on if self.based_on is not None else dict(stored)
            if self.metadata is None:
                self.based_on[b"metadata"] = stored.get(b"metadata", b"")
        self.cut(change.keep)
        self.messages += change.messages
        self.metadata = change.metadata or self.metadata
        if self.saved and self.saved.created == change.created:
            change = change._replace(dated=self.saved.dated)  # Loading it again has dated it.
        self.agent, self.created, self.saved = change.agent, True, change
        self.user = user_of(self._key) if change.user is None else change.user

    def revision(self, stored: dict[bytes, bytes]) -> bytes:
        """A token that changes with the stored session and with this section. Empty for none."""
        revision = stored.get(b"revision", b"")
        if not (self.messages or self.created or (self.revisions and revision)):
            return revision
        if not self._draft or self._draft[0] != revision:
            self._draft = revision, random_id().encode()
        return b"%b.%d.%d" % (self._draft[1], self.revisions, len(self.messages))

    def delete(self) -> None:
        """Drop the session, and all that the turn has done to it."""
        self.cut(0)
        self.deleted, self.created, self.saved, self.metadata = True, False, None, None
        self.user = user_of(self._key)

    def extend(self, later: Self) -> None:
        # All but appending and clearing waits for a checkpoint to end.
        if later.keep == 0:
            self.cut(0)
        self.messages += later.messages
        self.on_commit += later.on_commit

    def committed(self) -> None:
        for callback in self.on_commit:
            callback()

    def arguments(self) -> list[bytes]:
        edits: list[bytes] = []
        if self.keep is not None:
            edits += b"keep", b"%d" % self.keep
        if self.deleted:
            edits += b"deleted", b""
        if self.saved:
            edits += b"saved", b"%d" % self.saved.created, b"dated", b"%d" % self.saved.dated
        elif self.created and not self.messages:
            edits += b"created", b""
        if (old := self.based_on) is not None:
            edits += b"old_epoch", old.get(b"epoch", b""), b"old_count", old.get(b"count", b"0")
            edits += b"old_user", old.get(b"user", b"")
            if self.metadata:
                edits += b"old_metadata", old.get(b"metadata", b"")
        if self.metadata:
            edits += b"metadata", self.metadata
        # Unless it was saved, a new session gets the server's time, which our copies lack.
        if self._draft and ((base := self._draft[0]) or self.saved):
            edits += b"old_revision", base, b"revision", self.revision({b"revision": base})
        if summary := self.summary:
            edits += b"summary", summary.text.encode(), b"covered", b"%d" % summary.covered
            edits += b"epoch", summary.epoch, b"last_id", summary.last_id.encode()
        if not (edits or self.messages):
            return []
        owners = self.agent, *dump_user(self.user)
        return [*owners, self._ttl, b"%d" % len(edits), *edits, *self.messages]

    async def read(self, transport: Transport, last: int | None) -> list[Message]:
        """All messages or the `last` ones, as they will be after the commit."""
        tail = await self.read_tail(transport, -(last or 0))
        if tail is None:
            return []
        return last_messages(tail.messages) if tail.start else tail.messages

    async def read_tail(
        self, transport: Transport, start: Start, *, fields: bool = False
    ) -> Tail | None:
        """`read_history`, as it will answer after the commit."""
        id = encode_id(self._key)
        if start == "summary" and self.summary:
            start = self.summary.covered
        stored = await self._read_stored(transport, id, start, fields)
        if stored is None and not (self.messages or self.created):
            return None
        tail = stored or Tail(0, [], [], self._new_fields() if fields else {})
        if self.keep is not None:
            tail.start = min(tail.start, self.keep)
            del tail.messages[self.keep - tail.start :], tail.packed[self.keep - tail.start :]
        if self.messages:
            tail.messages += unpack_all(self.messages)
            tail.packed += self.messages
        length = tail.start + len(tail.packed)
        if start != "summary":
            first = min(length + start if start < 0 else start, length)
            if (extra := first - tail.start) > 0:
                tail = Tail(first, tail.messages[extra:], tail.packed[extra:], tail.fields)
        if fields:
            self._change_fields(tail.fields, length)
        return tail

    async def _read_stored(
        self, transport: Transport, id: bytes, start: Start, fields: bool
    ) -> Tail | None:
        keep = self.keep
        if self.deleted:
            return None
        if keep == 0:
            # Clearing repairs a damaged history, so this must not look at it.
            found = await read_fields(transport, id)
            return Tail(0, [], [], found) if found else None
        if start != "summary" and start < 0:
            needed = -start - len(self.messages)
            start = END if needed <= 0 else -needed if keep is None else max(keep - needed, 0)
        stored = await read_history(transport, id, start, fields=fields)
        if stored and start == "summary" and keep and stored.start > keep:  # Our cut ends it.
            return await read_history(transport, id, 0, fields=fields)
        return stored

    def _new_fields(self) -> dict[bytes, bytes]:
        moment = b"%d" % codec.dump_time(now(), "")
        return {b"agent": self.agent, b"created": moment, b"updated": moment, b"epoch": b""}

    def _change_fields(self, fields: dict[bytes, bytes], length: int) -> None:
        """Make the session's hash what the commit will make it."""
        fields[b"count"], fields[b"revision"] = b"%d" % length, self.revision(fields)
        if self.saved:
            fields[b"agent"], fields[b"created"] = self.agent, b"%d" % self.saved.created
        if self.saved or b"user" not in fields:
            fields[b"user"], fields[b"user_type"] = dump_user(self.user)
        if self.metadata:
            fields[b"metadata"] = self.metadata
        if self.summary:
            fields[b"summary"] = self.summary.text.encode()
            fields[b"summary_count"] = b"%d" % self.summary.covered
        elif self.keep is not None and int(fields.get(b"summary_count", 0)) > self.keep:
            del fields[b"summary_count"]
            fields.pop(b"summary", None)
