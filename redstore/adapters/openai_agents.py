"""A session for the OpenAI Agents SDK."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redstore import ConflictError, Key, Message, NotFoundError, Store
from redstore.adapters.stores import async_store
from redstore.adapters.uninterrupted import uninterrupted
from redstore.errors import missing_extra
from redstore.keys import Id, encode_id, show, user_of
from redstore.sessions import Sessions
from redstore.sessions.joining import LoopLocks, joined
from redstore.sessions.openai import item_fields, to_items

try:
    from agents import TResponseInputItem, get_current_trace
    from agents.memory import (
        SessionABC,
        SessionSettings,
        coerce_session_settings,
        resolve_session_limit,
    )
except ModuleNotFoundError as error:
    raise missing_extra("openai-agents", "The OpenAI Agents adapter") from error

__all__ = ["RedstoreSession"]


class RedstoreSession(SessionABC):
    """The SDK's `Session` protocol on `store.sessions`.

    Inside a turn on its id, its writes join the turn's commit and its reads see them. As the SDK
    expects, a write that has begun is finished before a cancellation gets through.

    Args:
        session_id: Text or a `StateKey`.
        store: An async store.
        user_id: Its owner, for `export_user` and `erase_user`. By default the user whom its id
            names.
        agent_id: The agent that lists it in `store.sessions`.
        session_settings: The SDK's settings, such as `{"limit": 20}`.

    Raises:
        InvalidValueError: `store` is not an async store, or the id is malformed.

    Example:
        async with store.turn("42:7"):
            await Runner.run(agent, "Which tea?", session=RedstoreSession("42:7", store))
    """

    def __init__(
        self,
        session_id: Key,
        store: Store,
        *,
        user_id: Id | None = None,
        agent_id: str = "default",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self._sessions = async_store(store).sessions
        self.session_id = encode_id(session_id, "session_id").decode()
        self.user_id = user_of(session_id) if user_id is None else user_id
        self.agent_id = agent_id
        self.session_settings: SessionSettings | None = coerce_session_settings(
            session_settings or SessionSettings()
        )
        # Calls on one object take effect in the order in which they were made.
        self._locks = LoopLocks()
        # The trace of the run that wrote last. Each run has one, even with tracing turned off.
        self._written_in: object = None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Read the history.

        Args:
            limit: How many of the last items. By default what the settings say, or all.

        Returns:
            The items, the oldest first.
        """
        limit = resolve_session_limit(limit, self.session_settings)
        if window := getattr(self, "_take_history_window", lambda: None)():
            window.limit = limit
        async with self._locks.here():
            last = limit and max(limit, 0)
            self._written_in = None  # Each run begins so, and several may share a trace.
            sessions = await joined(self._sessions, self.session_id)
            items = to_items(await sessions.load_messages(self.session_id, last=last, exact=True))
        return items[-last:] if last else items  # Other code's message can be several items.

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add items at the end.

        Args:
            items: All of these are stored, or none.

        Raises:
            InvalidValueError: An item is not JSON.
            ConflictError: The session was deleted, erased or expired under this run.
        """
        if messages := [Message(**item_fields(item)) for item in items]:
            async with self._locks.here():
                sessions = await joined(self._sessions, self.session_id)
                await uninterrupted(self._append(sessions, messages))

    async def _append(self, sessions: Sessions, messages: list[Message]) -> None:
        """Only a run's first write creates the session, or it would bring erased text back."""
        run = get_current_trace()
        agent = None if run is not None and run is self._written_in else self.agent_id
        try:
            await sessions.append_messages(
                self.session_id, messages, create_for=agent, user_id=self.user_id
            )
        except NotFoundError:
            raise self._gone() from None
        self._written_in = run

    def _gone(self) -> ConflictError:
        return ConflictError(
            f"Session {show(self.session_id.encode())} was deleted, erased or expired under this "
            "run, so its items were not stored. Run the agent again."
        )

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the last item.

        Returns:
            That item, or None if there is none.
        """
        async with self._locks.here():
            sessions = await joined(self._sessions, self.session_id)
            message = await uninterrupted(sessions.pop_message(self.session_id))
        return to_items([message])[-1] if message else None

    async def clear_session(self) -> None:
        """Remove all items."""
        async with self._locks.here():
            sessions = await joined(self._sessions, self.session_id)
            await uninterrupted(sessions.clear_messages(self.session_id))

    async def close(self) -> None:
        """Wait for this session's calls to end. The store, which others share, stays open."""
        async with self._locks.here():
            pass

    # The SDK's wrappers look for the hooks below. Without them, a limit under a compacting session
    # would send the model a result without its call, a crash during compaction would leave an empty
    # history, and an EncryptedSession with the wrong key would pop all of it.

    _windowed_get_items = get_items

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        if type(self) is not RedstoreSession:  # A subclass may change what it stores.
            return False
        messages = [Message(**item_fields(item)) for item in items]
        async with self._locks.here():
            sessions = await joined(self._sessions, self.session_id)
            session = await sessions.load_session(self.session_id)
            if session is None:
                return False
            # Not `overwrite`, which would bring back a session that was erased meanwhile.
            while session:
                session.messages = messages
                with suppress(ConflictError):
                    await sessions.save_session(session)
                    return True
                session = await sessions.load_session(self.session_id)
        raise self._gone()

    _validatable_pop = pop_item

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None]
    ) -> TResponseInputItem | None:
        async with self._locks.here():
            sessions = await joined(self._sessions, self.session_id)
            while (
                session := await sessions.load_session(self.session_id, last=1)
            ) and session.messages:
                item: TResponseInputItem = to_items([session.messages.pop()])[-1]
                validate(item)
                with suppress(ConflictError):
                    await uninterrupted(sessions.save_session(session))
                    return item
        return None
