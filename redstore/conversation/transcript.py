"""What a conversation knows of one session: a view of what is stored, and what is not yet."""

import asyncio
from dataclasses import replace

from redstore.conversation.stored import View, copy_session, read_view
from redstore.conversation.strategies import (
    Strategy,
    Summary,
    SummaryBuffer,
    Window,
    plan,
    summarized,
    window_start,
)
from redstore.current import Held
from redstore.errors import OutcomeUnknownError, RedstoreError
from redstore.keys import Id, show
from redstore.sessions import Message, Session, Sessions
from redstore.sessions.joining import LoopLocks, TurnSessions, joined
from redstore.sessions.section import StoredSummary
from redstore.sessions.tool_calls import without_orphans
from redstore.telemetry import log


class Transcript:
    """Switching sessions makes a new one, so a call in flight cannot mix two histories."""

    def __init__(self, sessions: Sessions, strategy: Strategy, agent_id: str) -> None:
        self._sessions = sessions
        self._strategy = strategy
        self._agent_id = agent_id
        self.id = b""
        self.user_id: Id | None = None
        self._unsaved: list[Message] = []
        self._view = View()
        self._summary: StoredSummary | None = None
        self._in_doubt = self._summarizing = False
        self._clears = 0
        self._locks = LoopLocks()
        # The lease of a turn that changed this object and has not committed, and what was before.
        self._undo: tuple[Held, View, list[Message]] | None = None

    @property
    def unsaved(self) -> list[Message]:
        """The messages that are only in this process."""
        self._undo_failed_turn()
        return self._unsaved

    def _undo_failed_turn(self) -> None:
        if self._undo and self._undo[0].dropped:
            (_, self._view, self._unsaved), self._undo = self._undo, None
            self._in_doubt = bool(self._unsaved)  # Its commit may have lost only the reply.

    def _keep_changes(self) -> None:
        self._undo = None

    async def settle(self) -> None:
        """Wait for the outcome of a turn that has ended. It can come after the next has begun."""
        held = self._undo and self._undo[0]
        if held and not held.task and held.loop is asyncio.get_running_loop():
            await held.settled()

    async def _join(self, *, changing: bool = False) -> Sessions:
        """The sessions to call. A change made inside a turn is undone unless that commits."""
        await self.settle()
        sessions = await joined(self._sessions, self.id.decode()) if self.id else self._sessions
        self._undo_failed_turn()
        if changing and isinstance(sessions, TurnSessions) and not self._undo:
            sessions.section.on_commit += (self._keep_changes,)
            view = replace(self._view, messages=self._view.messages.copy())
            self._undo = sessions.lease, view, self._unsaved.copy()
        return sessions

    def shown(self) -> list[Message]:
        """The messages for a prompt, a summary first."""
        view = self._local_view()
        if isinstance(self._strategy, Window):
            start = window_start(self._strategy, view.messages, whole=not view.start) or 0
            return without_orphans(view.messages[start:]) if view.start + start else view.messages
        if view.summary:
            return [Message("system", view.summary, id="summary"), *view.messages]
        return view.messages

    def _local_view(self) -> View:
        """The stored view and the unsaved messages, under our own summary if that covers more."""
        unsaved, view, own = self.unsaved, self._view, self._summary
        messages = view.messages + unsaved
        if own and own.epoch in (b"", view.epoch):
            covered = own.covered - view.start
            if 0 < covered <= len(messages) and messages[covered - 1].id == own.last_id:
                return View(own.covered, messages[covered:], own.text, view.epoch)
        return View(view.start, messages, view.summary, view.epoch)

    async def load(self) -> None:
        """Read what the strategy shows."""
        async with self._locks.here():
            sessions = await self._join()
            await self._resolve_doubt(sessions)
            self._view = await read_view(sessions, self.id, self._strategy)

    async def _resolve_doubt(self, sessions: Sessions) -> None:
        """Find out whether a save that got no answer was applied, so that none is repeated."""
        if self._in_doubt:
            transport = sessions._transport
            await transport.client().flush(transport.layout.partition(self.id))
            stored = {message.id for message in await sessions.load_messages(self.id.decode())}
            self._note_saved([message for message in self._unsaved if message.id in stored])
            self._unsaved = [message for message in self._unsaved if message.id not in stored]
            self._in_doubt = False

    async def hold(self, new: list[Message]) -> None:
        """Add messages without saving them."""
        await self._join(changing=True)
        self._unsaved += new

    async def save(self, new: list[Message]) -> None:
        """Append the unsaved messages, then `new`. If that fails, `new` is not kept."""
        async with self._locks.here():
            sessions = await self._join(changing=True)
            await self._resolve_doubt(sessions)
            waiting = len(self._unsaved)
            messages = self._unsaved + new
            try:
                await sessions.append_messages(
                    self.id.decode(), messages, create_for=self._agent_id, user_id=self.user_id
                )
            except (OutcomeUnknownError, asyncio.CancelledError):
                self._in_doubt = waiting > 0
                raise
            del self._unsaved[:waiting]
            self._note_saved(messages)

    def _note_saved(self, messages: list[Message]) -> None:
        view = self._view
        view.messages += messages
        if isinstance(self._strategy, Window) and len(view.messages) > 8 * self._strategy.k:
            extra = window_start(self._strategy, view.messages, whole=not view.start) or 0
            view.start, view.messages = view.start + extra, view.messages[extra:]

    async def copy_to(self, new: Session) -> None:
        """Create `new` from the whole stored session and the unsaved messages."""
        async with self._locks.here():
            await self._resolve_doubt(await self._join())
            new.messages = self._unsaved.copy()
            await copy_session(self._sessions, self.id, new, self.user_id)

    async def clear(self, *, delete: bool) -> None:
        """Forget everything, here and in the stored session."""
        async with self._locks.here():
            sessions = await self._join(changing=True)
            waiting = len(self._unsaved)
            if delete:
                await sessions.delete_session(self.id.decode())
            elif self.id:
                await sessions.clear_messages(self.id.decode())
            del self._unsaved[:waiting]
            self._view, self._summary, self._in_doubt = View(), None, False
            self._clears += 1

    async def summarize(self, *, saved: bool) -> None:
        """Bring the summary up to date, and store it if its messages were just `saved`.

        The messages are safe by now, so a failure is only logged: raising it would have the
        caller save them twice.
        """
        strategy = self._strategy
        if not isinstance(strategy, Summary | SummaryBuffer) or self._summarizing:
            return
        self._summarizing = True
        try:
            if saved:
                await self.load()
            await self._summarize(strategy, saved)
        except Exception as error:
            log.warning(
                "Summarising %s failed, and the next save tries again: %s",
                show(self.id) or "a conversation",
                error if isinstance(error, RedstoreError) else type(error).__name__,
            )
        finally:
            self._summarizing = False

    async def _summarize(self, strategy: Summary | SummaryBuffer, saved: bool) -> None:
        view, clears = self._local_view(), self._clears
        if saved and view.start > self._view.start and not await self._store(view.epoch):
            return
        text, done = view.summary, 0
        for end in plan(strategy, text, view.messages):
            last_id = view.messages[end - 1].id
            text, done = await summarized(strategy.summarize, text, view.messages[done:end]), end
            if clears != self._clears:
                return
            self._summary = StoredSummary(view.epoch, view.start + end, last_id, text)
            if saved and not await self._store(view.epoch):
                return

    async def _store(self, epoch: bytes) -> bool:
        sessions, own = await self._join(), self._summary
        return bool(own and await sessions._set_summary(self.id, own._replace(epoch=epoch)))
