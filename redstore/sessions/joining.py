"""Lets an adapter's calls on a session join the turn, or obey the lock, that they run inside."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, cast

from redstore import current
from redstore.errors import ConflictError, InvalidValueError, LeaseLostError
from redstore.keys import Id, Key, encode_id, show
from redstore.sessions.history import END, Start, Tail, read_fields
from redstore.sessions.messages import Message, now
from redstore.sessions.section import HistorySection, StoredSummary
from redstore.sessions.session import Change, Session
from redstore.sessions.sessions import Sessions
from redstore.transport import Script
from redstore.transport.scripts import Argument

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])

_LIST_TURN = Script("sessions/list_turn")


async def joined(sessions: Sessions, id: Key) -> Sessions:
    """The `Sessions` on which an adapter should make its next call for the session `id`.

    Inside a turn on `id`, what is saved, appended, popped, cleared or deleted through the result
    is stored with the turn's commit or not at all, and its loads see that. Inside a lock on `id`,
    such a write acts at once, and raises `LeaseLostError` if the lock was lost. Anywhere else, the
    result is `sessions`.

    Args:
        sessions: `store.sessions`.
        id: The session.

    Returns:
        An object for calls on `id` alone. Ask again for each call, since turns begin and end.

    Example:
        sessions = await joined(store.sessions, id)
        await sessions.append_messages(id, messages, create_for="bot")
    """
    lease = await current.joined(sessions._transport, encode_id(id))
    if lease is None:
        return sessions
    return TurnSessions(lease) if lease.turn else _FencedSessions(sessions, lease)


class LoopLocks(dict[asyncio.AbstractEventLoop, asyncio.Lock]):
    """A lock for each event loop. One asyncio.Lock would never wake another thread's waiter."""

    def here(self) -> asyncio.Lock:
        """The lock of the running loop."""
        return self[asyncio.get_running_loop()]

    def __missing__(self, loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
        for other in list(self):
            if other.is_closed():
                self.pop(other, None)
        return self.setdefault(loop, asyncio.Lock())


class _FencedSessions(Sessions):
    """The session of a lock, which only its holder can write."""

    def __init__(self, sessions: Sessions, lease: current.Held) -> None:
        super().__init__(sessions._transport, int(sessions._ttl))
        self._lease = lease

    async def _write(self, script: Script, id: bytes, *args: Argument) -> Any:
        lease = self._lease
        if id != lease.id:
            raise InvalidValueError(f"{show(id)} is not this lock's key. Call `joined` with it.")
        try:
            return await self._transport.run(script, id, *args, lease.token)
        except LeaseLostError:
            if lease.task or lease.ended:
                raise
        # The caller is a task that outlived the lock, whose release overtook this write.
        return await super()._write(script, id, *args)


def _in_turn(method: F) -> F:
    """Run a method on the turn's loop, while no checkpoint can take the section away."""

    async def call(self: "TurnSessions", id: Key | bytes, *args: Any, **options: Any) -> Any:
        name, loop = id if isinstance(id, bytes) else encode_id(id), self.lease.loop
        if name != self.lease.id:
            raise InvalidValueError(f"{show(name)} is not this turn's key. Call `joined` with it.")
        if loop is not asyncio.get_running_loop():  # Called from a thread's own loop.
            there = asyncio.run_coroutine_threadsafe(call(self, id, *args, **options), loop)
            return await asyncio.wrap_future(there)
        async with self._turn._exclusive():
            return await method(self, id, *args, **options)

    return cast(F, call)


class TurnSessions(Sessions):
    """The session of a turn, as its commit will leave it."""

    def __init__(self, lease: current.Held) -> None:
        self.lease, self._turn = lease, lease.turn
        super().__init__(self._turn._turns._transport, 0)

    @property
    def section(self) -> HistorySection:
        """What the turn has done to its session since its last commit."""
        section: HistorySection = self._turn._history()
        return section

    @_in_turn
    async def _read(self, id: bytes, start: Start, *, fields: bool = False) -> Tail | None:
        return await self.section.read_tail(self._transport, start, fields=fields)

    async def _list_under(self, user: Id | None) -> None:
        """Erasing the user has to find the turn, though nothing of theirs may be stored yet."""
        if user is not None and user != self.section.user:
            arguments = self.lease.token, encode_id(user, "user_id")
            await self._transport.run(_LIST_TURN, self.lease.id, *arguments)

    @_in_turn
    async def _save(self, id: bytes, change: Change) -> tuple[bytes, datetime]:
        section = self.section
        stored = {} if section.deleted else await read_fields(self._transport, id)
        if not change.overwrite and section.revision(stored) != change.revision:
            raise ConflictError(f"Session {show(id)} has changed. Load it again.")
        await self._list_under(change.user)
        section.save(stored, change)
        return section.revision(stored), now()

    @_in_turn
    async def _set_summary(self, id: bytes, summary: StoredSummary) -> bool:
        section = self.section
        tail = await section.read_tail(self._transport, summary.covered - 1, fields=True)
        if not (tail and tail.messages and tail.messages[0].id == summary.last_id):
            return False
        same = section.keep == 0 or tail.fields[b"epoch"] == summary.epoch
        if not same or int(tail.fields.get(b"summary_count", 0)) >= summary.covered:
            return False
        section.summary = summary
        return True

    async def session_exists(self, id: Key) -> bool:
        return await self._read(encode_id(id), END) is not None

    @_in_turn
    async def _append(self, id: Key, packed: list[bytes], agent: bytes, user_id: Id | None) -> None:
        # As with `turn.append`, the session need not exist: deleting it cancels the whole turn.
        section = self.section
        if user_id is not None and (section.user is None or not section.created):
            await self._list_under(user_id)
            section.user = user_id
        if agent and not section.created:
            section.agent = agent
        section.messages += packed
        section.created = True

    async def pop_message(self, id: Key) -> Message | None:
        while (session := await self.load_session(id, last=1)) and session.messages:
            message = session.messages.pop()
            with suppress(ConflictError):
                await self.save_session(session)
                return message
        return None

    @_in_turn
    async def clear_messages(self, id: Key) -> None:
        self.section.cut(0)

    async def delete_session(self, id: Key, *, expected: Session | None = None) -> None:
        if expected:
            await self.save_session(expected)  # It checks the revision, now and at the commit.
        await self._delete(encode_id(id))

    @_in_turn
    async def _delete(self, id: bytes) -> None:
        self.section.delete()
