"""Saves, loads, lists and deletes sessions."""

from collections.abc import Awaitable, Iterable
from datetime import datetime, timedelta
from hashlib import sha1
from typing import Any

from redstore import codec, limits
from redstore.errors import InvalidValueError
from redstore.keys import Id, Key, encode_id, user_of
from redstore.paging import call_each
from redstore.sessions import tokens
from redstore.sessions.history import END, Start, Tail, read_history
from redstore.sessions.listing import SessionPage, clear_agent, list_positions, read_page
from redstore.sessions.messages import Message, pack_all
from redstore.sessions.section import StoredSummary
from redstore.sessions.session import Change, Session, dump_user, load_session, plan_save
from redstore.sessions.tool_calls import last_messages
from redstore.transport import Script, Transport
from redstore.transport.scripts import Argument

_SAVE = Script("sessions/save")
_APPEND = Script("sessions/append")
_POP = Script("sessions/pop")
_CLEAR = Script("sessions/clear")
_DELETE = Script("sessions/delete")
_SET_TOKEN = Script("sessions/set_token")
_DROP_TOKEN = Script("sessions/drop_token")
_SET_SUMMARY = Script("sessions/set_summary")


class Sessions:
    """Every session of a namespace, as `store.sessions`.

    A turn's history is the session whose id is its key. These calls act at once, inside a turn too.
    Any can raise `UnavailableError`, and a write `OutcomeUnknownError`.
    """

    def __init__(self, transport: Transport, ttl_millis: int) -> None:
        self._transport = transport
        self._layout = transport.layout
        self._ttl = b"%d" % ttl_millis

    def backend_name(self) -> str:
        """Name the back end.

        Returns:
            `"memory"` on memory://, else `"redis"`.
        """
        return "memory" if self._transport.settings.memory else "redis"

    async def save_session(self, session: Session, *, overwrite: bool = False) -> None:
        """Store a new session, or the changes to a loaded one.

        Args:
            session: The session. Its `updated_at` is set.
            overwrite: Replace whatever is stored under its id.

        Raises:
            ConflictError: The stored session is not the one that was loaded.
            InvalidValueError: A message or the metadata would not come back equal.

        Example:
            await store.sessions.save_session(Session(agent_id="support", user_id=7))
        """
        change, after = plan_save(session, bool(overwrite))
        after.revision, session.updated_at = await self._save(after.id, change)
        session._stored = after

    async def _save(self, id: bytes, change: Change) -> tuple[bytes, datetime]:
        reply = await self._write(
            _SAVE,
            id,
            change.revision,
            int(change.overwrite),
            self._ttl,
            change.agent,
            *dump_user(change.user),
            change.created,
            int(change.dated),
            change.metadata,
            change.keep,
            *change.messages,
        )
        revision, updated = reply.split()
        return revision, codec.load_time(updated)

    def _write(self, script: Script, id: bytes, *args: Argument) -> Awaitable[Any]:
        return self._transport.run(script, id, *args, b"")

    def _read(self, id: bytes, start: Start, *, fields: bool = False) -> Awaitable[Tail | None]:
        return read_history(self._transport, id, start, fields=fields)

    async def _set_summary(self, id: bytes, summary: StoredSummary) -> bool:
        """Store a summary unless the history was cut, or another summary covers as much."""
        return bool(int(await self._write(_SET_SUMMARY, id, *summary)))

    async def load_session(self, id: Key, *, last: int | None = None) -> Session | None:
        """Read a session with its messages.

        Args:
            id: The session.
            last: Read only this many of the last messages. Saving it keeps the earlier ones.

        Returns:
            The session, or None.
        """
        loaded = await self._load(encode_id(id), _start(last))
        return loaded[0] if loaded else None

    async def _load(self, id: bytes, start: int = 0) -> tuple[Session, dict[bytes, bytes]] | None:
        tail = await self._read(id, start, fields=True)
        if tail is None:
            return None
        return load_session(id, tail.fields, self._layout.record(b"session", id), tail), tail.fields

    async def session_exists(self, id: Key) -> bool:
        """Look for a session without reading it.

        Args:
            id: The session.

        Returns:
            Whether it exists.
        """
        partition, key = self._layout.locate(b"session", encode_id(id))
        return bool(await self._transport.read(partition, b"HEXISTS", key, b"agent"))

    async def delete_session(self, id: Key, *, expected: Session | None = None) -> None:
        """Delete a session with its history and token. A turn running on it will store nothing.

        Args:
            id: The session, which need not exist.
            expected: A loaded copy. The session is deleted only if it has not changed since.

        Raises:
            ConflictError: `expected` is stale.
        """
        revision = [expected._stored.revision if expected._stored else b""] if expected else []
        await self._write(_DELETE, encode_id(id), *revision)

    async def append_messages(
        self,
        id: Key,
        messages: Iterable[Message],
        *,
        create_for: str | None = None,
        user_id: Id | None = None,
    ) -> None:
        """Add messages at the end, whatever others add meanwhile.

        Args:
            id: The session.
            messages: All of these are stored, or none.
            create_for: The agent to create the session for, if there is none.
            user_id: Its owner, if it has none yet. By default the user whom `id` names.

        Raises:
            NotFoundError: There is no such session, and no `create_for`.
            InvalidValueError: A message would not come back equal.

        Example:
            await store.sessions.append_messages("42:7", [Message("user", "Hi")], create_for="bot")
        """
        agent = b"" if create_for is None else encode_id(create_for, "create_for")
        await self._append(id, pack_all(messages), agent, user_id)

    def _append(
        self, id: Key, packed: list[bytes], agent: bytes, user_id: Id | None
    ) -> Awaitable[Any]:
        user = dump_user(user_of(id) if user_id is None else user_id)
        return self._write(_APPEND, encode_id(id), self._ttl, agent, *user, *packed)

    async def load_messages(
        self, id: Key, *, last: int | None = None, exact: bool = False
    ) -> list[Message]:
        """Read a session's messages.

        Args:
            id: The session.
            last: Read at most this many of the last ones.
            exact: Keep the tool results whose calls `last` has cut off. Models refuse those.

        Returns:
            The messages, the oldest first. An unknown session has none.
        """
        tail = await self._read(encode_id(id), _start(last))
        if tail is None:
            return []
        return last_messages(tail.messages) if tail.start and not exact else tail.messages

    async def pop_message(self, id: Key) -> Message | None:
        """Remove the last message.

        Args:
            id: The session.

        Returns:
            That message, or None if there is none.
        """
        name = encode_id(id)
        while (tail := await self._read(name, -1)) and tail.messages:
            digest = sha1(tail.packed[0], usedforsecurity=False).hexdigest()
            if int(await self._write(_POP, name, self._ttl, digest)):
                return tail.messages[0]
        return None

    async def clear_messages(self, id: Key) -> None:
        """Remove all messages. The session's owners, metadata and token stay.

        Args:
            id: The session.
        """
        await self._write(_CLEAR, encode_id(id), self._ttl)

    async def list_session_ids(self, agent_id: str, *, nested: bool = False) -> list[str]:
        """List an agent's sessions by id.

        Args:
            agent_id: The agent.
            nested: Add those of the agents whose id is `agent_id`, a colon and more.

        Returns:
            All the ids, the latest created first.
        """
        agent = encode_id(agent_id, "agent_id")
        positions = await list_positions(self._transport, b"agent", agent)
        if nested:
            positions += await list_positions(self._transport, b"family", agent + b":")
            positions = sorted(set(positions), reverse=True)
        return [id.decode() for _, id in positions]

    async def list_sessions(self, agent_id: str) -> list[Session]:
        """Read all an agent's sessions. For many, use `page`.

        Args:
            agent_id: The agent.

        Returns:
            The sessions with their messages, the latest created first.
        """
        loaded = await call_each(self.load_session, await self.list_session_ids(agent_id))
        return [each for each in loaded if each and each.agent_id == str(agent_id)]

    async def page(
        self,
        *,
        agent_id: str | None = None,
        user_id: Id | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> SessionPage:
        """Read some sessions of an agent or of a user, the latest created first.

        Args:
            agent_id: The agent.
            user_id: The user, in place of an agent.
            limit: The most sessions on the page.
            cursor: The cursor of the page before.

        Returns:
            The sessions without their messages, and the next cursor.

        Raises:
            InvalidValueError: Both owners or neither were given, or the cursor is not ours.
        """
        if (agent_id is None) == (user_id is None):
            raise InvalidValueError("Pass either `agent_id` or `user_id`.")
        field = b"user" if agent_id is None else b"agent"
        owner = encode_id(user_id if agent_id is None else agent_id, f"{field.decode()}_id")
        return await read_page(self._transport, field, owner, limits.count(limit, "limit"), cursor)

    async def clear_agent_sessions(self, agent_id: str, *, atomic: bool = True) -> int:
        """Delete all an agent's sessions.

        Args:
            agent_id: The agent.
            atomic: Clear each partition in one step. Otherwise it goes in batches.

        Returns:
            How many there were.

        Raises:
            TooLargeError: A partition has too many for one step. Nothing was deleted.
        """
        return await clear_agent(self._transport, encode_id(agent_id, "agent_id"), atomic)

    async def create_resume_token(
        self, id: Key, *, ttl: limits.Duration = timedelta(days=30), single_use: bool = False
    ) -> str:
        """Make a secret that loads this session, in place of its old one.

        Args:
            id: The session.
            ttl: How long it works.
            single_use: Whether the first load ends it.

        Returns:
            48 URL-safe characters. Redis keeps only their hash.

        Raises:
            NotFoundError: There is no such session.
        """
        name = encode_id(id)
        millis = limits.millis(limits.seconds(ttl, "ttl"), "ttl")
        token, once = tokens.new_token(name), int(bool(single_use))
        await self._transport.run(_SET_TOKEN, name, tokens.digest(token), millis, once)
        return token

    async def revoke_resume_token(self, id: Key) -> None:
        """End the session's token, if it has one.

        Args:
            id: The session.
        """
        await self._transport.run(_DROP_TOKEN, encode_id(id), b"")

    async def load_by_resume_token(self, token: str) -> Session | None:
        """Read the session of a token.

        Args:
            token: What `create_resume_token` returned.

        Returns:
            The session, or None if the token is unknown, expired, replaced or used up.
        """
        bucket = tokens.bucket_in(token)
        if bucket is None:
            return None
        partition, digest = bucket % self._layout.partitions, tokens.digest(token)
        key = self._layout.key(partition, b"token", digest)
        id = await self._transport.read(partition, "GET", key)
        loaded = await self._load(id) if id else None
        if loaded is None or loaded[1].get(b"token") != digest:
            return None
        once = loaded[1].get(b"token_once") == b"1"
        taken = once and not int(await self._transport.run(_DROP_TOKEN, id, digest))
        return None if taken else loaded[0]


def _start(last: int | None) -> int:
    return 0 if last is None else -limits.count(last, "last", least=0) or END
