"""Pydantic AI's `ConversationStore` on `store.sessions`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)

from redstore import ConflictError, Message, Session, Store
from redstore.adapters.pydantic_ai import log
from redstore.adapters.stores import async_store
from redstore.keys import Id, encode_id, user_of
from redstore.paging import batches
from redstore.sessions.joining import TurnSessions, joined

T = TypeVar("T")

_READS_AT_ONCE = 200
# The base class asks for entries by their id alone, but always right after their record.
_LAST_READ: ContextVar[tuple[str, list[str | None]]] = ContextVar("redstore_last_record")


class RedstoreConversationStore(ConversationStore):
    """Keeps each Pydantic AI conversation in the session of its id.

    Inside a turn whose key is the conversation's id, writes join the turn's commit and reads see
    them.

    Args:
        store: An async store.
        user_id: Who owns the conversations that it creates, for `export_user` and `erase_user`.
            By default the user whom the conversation's id names, or else its `scope`.
        agent_id: Keeps one application's conversations apart from another's in lists. A session's
            agent is this, followed by ":" and the scope if there is one.

    Raises:
        InvalidValueError: `store` is not an async store, or an id is malformed.

    Example:
        conversations = RedstoreConversationStore(store)

        async def handle(turn: Turn, text: str) -> str:
            id = str(turn.key)
            conversation = await conversations.load(id) or Conversation(conversation_id=id)
            result = await agent.run(text, conversation=conversation)
            await conversations.save(result)
            return result.output
    """

    def __init__(
        self, store: Store, *, user_id: Id | None = None, agent_id: str = "pydantic-ai"
    ) -> None:
        self._sessions = async_store(store).sessions
        self._agent_id = encode_id(agent_id, "agent_id").decode()
        self._user_id = user_id

    def _agent(self, scope: str | None) -> str:
        return self._agent_id if scope is None else f"{self._agent_id}:{scope}"

    async def _search(
        self, id: str, find: Callable[[Session], T | None], last: int | None = 1
    ) -> tuple[Session | None, T | None]:
        """Load ever more of a session's last messages, until `find` finds something in them."""
        sessions = await joined(self._sessions, id)
        while session := await sessions.load_session(id, last=last):
            found = find(session)
            if found is not None or last is None or len(session.messages) < last:
                return session, found
            last *= 8
        return None, None

    async def _chain(self, id: str, head_id: str, limit: int | None) -> list[Message] | None:
        return (await self._search(id, lambda s: log.chain(s.messages, head_id, limit), limit))[1]

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        """The record of a conversation, or None."""
        _, record = await self._search(conversation_id, log.load_record)
        if record:
            _LAST_READ.set((conversation_id, [record.head_id, *record.branches]))
        return record

    async def _each(
        self, scope: str | None, read: Callable[[str], Awaitable[T | None]]
    ) -> AsyncIterator[T]:
        """What `read` finds in each conversation of one scope, or of all."""
        ids = await self._sessions.list_session_ids(self._agent(scope), nested=scope is None)
        for some in batches(ids, _READS_AT_ONCE):
            for found in await asyncio.gather(*map(read, some)):
                if found:
                    yield found

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        """The records of one scope or of all, the latest saved first, and at most `limit`."""
        found = self._each(scope, self.read_record)
        records = [each async for each in found if scope in (None, each.scope)]
        return sorted(records, key=lambda record: record.updated_at, reverse=True)[:limit]

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        """The entries up to `head_id`, or the last `limit` of them. KeyError if it is unknown."""
        if head_id is None or limit == 0:
            return []
        id, heads = _LAST_READ.get(("", []))
        found = await self._chain(id, head_id, limit) if id else None
        if found is None and head_id not in heads:
            found = await anext(self._each(None, lambda id: self._chain(id, head_id, limit)), None)
        if found is None:
            raise KeyError(head_id)
        return log.load_entries(found)

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        """One entry. Unless its conversation was just loaded, every conversation is searched."""
        return (await self.read_history(entry_id, limit=1))[0]

    async def _expect(
        self, id: str, revision: str | None
    ) -> tuple[Session, ConversationRecord | None]:
        """The session to change and its record, which must be at `revision`."""
        session, record = await self._search(id, log.load_record)
        if (record and record.revision) != revision:
            raise ConversationConflict(id)
        return session or Session(id=id, agent_id=self._agent_id, user_id=self._user_id), record

    async def _save(self, session: Session) -> bool:
        """False if the session has changed, which need not mean that its record has."""
        with suppress(ConflictError):
            await (await joined(self._sessions, session.id)).save_session(session)
            return True
        return False

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        """Store a record together with its new entries, in place of `expected_revision`."""
        id = record.conversation_id
        messages = [log.dump_entry(entry, index) for index, entry in enumerate(new_entries)]
        owners = [self._user_id, user_of(id), record.scope or None]
        shared = new_entries[0].parent_id if new_entries else record.head_id
        if expected_revision is None and shared is not None:
            # A fork gets copies, so that it and its source can be erased or expire alone.
            source, copies = await self._search(
                record.forked_from or id, lambda s: log.chain(s.messages, shared, None), None
            )
            if source is None or copies is None:
                raise ConversationConflict(id)
            for each in copies:
                each.metadata.pop(log.RECORD, None)
            messages[:0] = copies
            same_scope = source.agent_id == self._agent(record.scope)
            owners.insert(2, source.user_id if same_scope else None)
        messages = messages or [Message("system")]
        messages[-1].metadata[log.RECORD] = log.dump_record(record)
        while True:
            session, old = await self._expect(id, expected_revision)
            if old is None:
                # An id may come from a client, which must not reach other code's sessions.
                in_turn = isinstance(await joined(self._sessions, id), TurnSessions)
                if session.messages and not in_turn:
                    raise ConversationConflict(id, message=f"{id!r} is another kind of session.")
                log.set_details(session, {"title": record.title, "metadata": record.metadata})
            session.agent_id = self._agent(record.scope)
            session.user_id = next((x for x in (session.user_id, *owners) if x is not None), None)
            session.messages += messages
            if await self._save(session):
                return

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        """Change a record's title or metadata, if it is at that revision and as `expected`."""
        while True:
            session, record = await self._expect(conversation_id, expected_revision)
            if any(getattr(record, name) != value for name, value in (expected or {}).items()):
                raise ConversationConflict(conversation_id)
            log.set_details(session, details)
            if await self._save(session):
                changed = log.load_record(session)
                assert changed
                return changed

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Delete a conversation with all its entries, if it is at `expected_revision`."""
        while True:
            session, _ = await self._expect(conversation_id, expected_revision)
            sessions = await joined(self._sessions, conversation_id)
            with suppress(ConflictError):
                return await sessions.delete_session(conversation_id, expected=session)
