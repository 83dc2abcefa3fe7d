"""What a conversation knows of one session: a view of what is stored, and what is not yet."""

import asyncio
import logging

from redstore.conversation.records import Digest, Records, View
from redstore.conversation.strategies import (
    Strategy,
    Summary,
    SummaryBuffer,
    Window,
    plan,
    summarized,
)
from redstore.conversation.tool_calls import whole_window
from redstore.errors import OutcomeUnknownError, RedstoreError
from redstore.keys import Id, show
from redstore.sessions import Message, Session

log = logging.getLogger("redstore")


class Transcript:
    """Switching sessions makes a new one, so a call in flight cannot mix two histories."""

    def __init__(self, records: Records, strategy: Strategy, agent_id: str) -> None:
        self._records = records
        self._strategy = strategy
        self._agent_id = agent_id
        self.id = b""
        self.user_id: Id | None = None
        self.unsaved: list[Message] = []
        self._view = View()
        self._digest: Digest | None = None
        self._in_doubt = self._summarizing = False
        self._clears = 0
        self._busy = asyncio.Lock()

    def shown(self) -> list[Message]:
        """The messages for a prompt, a summary first."""
        view = self._local_view()
        if isinstance(self._strategy, Window):
            most = 2 * self._strategy.k
            if view.start or len(view.messages) > most:
                return whole_window(view.messages[-most:])
        if view.summary:
            return [Message("system", view.summary, id="summary"), *view.messages]
        return view.messages

    def _local_view(self) -> View:
        """The stored view and the unsaved messages, under our own summary if that covers more."""
        view, digest = self._view, self._digest
        messages = view.messages + self.unsaved
        if digest and digest.epoch in (b"", view.epoch):
            covered = digest.count - view.start
            if 0 < covered <= len(messages) and messages[covered - 1].id == digest.last_id:
                return View(digest.count, messages[covered:], digest.text, view.epoch)
        return View(view.start, messages, view.summary, view.epoch)

    async def load(self) -> None:
        """Read what the strategy shows."""
        async with self._busy:
            await self._resolve_doubt()
            self._view = await self._records.read(self.id, self._strategy)

    async def _resolve_doubt(self) -> None:
        """Find out whether a save that got no answer was applied, so that none is repeated."""
        if self._in_doubt:
            stored = await self._records.stored_ids(self.id)
            self._note_saved([message for message in self.unsaved if message.id in stored])
            self.unsaved = [message for message in self.unsaved if message.id not in stored]
            self._in_doubt = False

    async def save(self, new: list[Message]) -> None:
        """Append the unsaved messages, then `new`. If that fails, `new` is not kept."""
        async with self._busy:
            await self._resolve_doubt()
            waiting = len(self.unsaved)
            messages = self.unsaved + new
            try:
                await self._records.sessions.append_messages(
                    self.id.decode(), messages, create_for=self._agent_id, user_id=self.user_id
                )
            except (OutcomeUnknownError, asyncio.CancelledError):
                self._in_doubt = waiting > 0
                raise
            del self.unsaved[:waiting]
            self._note_saved(messages)

    def _note_saved(self, messages: list[Message]) -> None:
        view = self._view
        view.messages += messages
        if isinstance(self._strategy, Window):
            extra = max(len(view.messages) - 2 * self._strategy.k, 0)
            view.start, view.messages = view.start + extra, view.messages[extra:]

    async def copy_to(self, new: Session) -> None:
        """Create `new` from the whole stored session and the unsaved messages."""
        async with self._busy:
            await self._resolve_doubt()
            new.messages = self.unsaved.copy()
            await self._records.copy(self.id, new, self.user_id)

    async def clear(self, *, delete: bool) -> None:
        """Forget everything, here and in the stored session."""
        async with self._busy:
            waiting = len(self.unsaved)
            if delete:
                await self._records.sessions.delete_session(self.id.decode())
            elif self.id:
                await self._records.sessions.clear_messages(self.id.decode())
            del self.unsaved[:waiting]
            self._view, self._digest, self._in_doubt = View(), None, False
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
            self._digest = Digest(text, view.start + end, last_id, view.epoch)
            if saved and not await self._store(view.epoch):
                return

    async def _store(self, epoch: bytes) -> bool:
        return bool(self._digest and await self._records.set_summary(self.id, epoch, self._digest))
