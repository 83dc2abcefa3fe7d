"""Feeds the updates of one turn to the dispatcher: one update, an album or a burst."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from itertools import groupby
from typing import Any, Self, TypeAlias

from aiogram import Bot, Dispatcher
from aiogram.exceptions import TelegramAPIError
from aiogram.methods import TelegramMethod
from aiogram.types import Message, TelegramObject, Update

from redstore import StateKey
from redstore.adapters.telegram.transaction import Transaction
from redstore.tasks import together
from redstore.telemetry import log

Next: TypeAlias = Callable[[TelegramObject, dict[str, Any]], Awaitable[Any]]

_ORDER_SECONDS = 0.25

current_feed: ContextVar["Feed | None"] = ContextVar("redstore_feed", default=None)
_position = ContextVar("redstore_position", default=0)  # Of the message in its album.


class Feed:
    """The work of one turn. The storage and the isolation find it in `current_feed`."""

    def __init__(
        self,
        transaction: Transaction,
        dispatcher: Dispatcher,
        bot: Bot,
        verdict: Callable[[BaseException], BaseException | None],
    ) -> None:
        self.transaction = transaction
        self.verdict = verdict
        # The tasks that run updates. Those that a handler spawns inherit the feed too.
        self.tasks = {asyncio.current_task()}
        self.locks: dict[StateKey, asyncio.Lock] = {}
        self.album: Album | None = None
        self.batch_taken = False
        self._dispatcher = dispatcher
        self._bot = bot

    def __enter__(self) -> Self:
        self._token = current_feed.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        current_feed.reset(self._token)

    async def run(self, updates: list[Update]) -> None:
        """Feed updates in order: an album at once, a burst until a handler takes it whole."""
        _watch_handlers(self._dispatcher)
        for (group, *_), members in groupby(updates, _run_of):
            run = list(members)
            if group:
                await self._feed_album(run)
                continue
            self.batch_taken = False
            for index, update in enumerate(run):
                batch = [each.message for each in run[index:] if each.message]
                await self.feed(update, None, batch or None)
                if self.batch_taken:
                    break

    async def send(self, answer: object) -> None:
        """Send a method that a handler returned. As in aiogram, a lasting error is only logged."""
        if isinstance(answer, TelegramMethod):
            try:
                await self._bot(answer)
            except TelegramAPIError as error:
                if self.verdict(error):
                    raise
                key, refusal = self.transaction.key, type(error).__name__
                log.error("The answer for %s was refused with %s.", key, refusal)

    async def feed(
        self, update: Update, album: list[Message] | None, batch: list[Message] | None
    ) -> None:
        """Give one update to the dispatcher."""
        turn, feed_update = self.transaction.turn, self._dispatcher.feed_update
        answer = await feed_update(self._bot, update, turn=turn, album=album, batch=batch)
        if answer is not None:
            await self.send(answer)

    async def _feed_album(self, updates: list[Update]) -> None:
        """Side by side, as aiogram does: a collecting handler waits for the others to arrive."""
        updates.sort(key=lambda update: update.update_id)
        messages = [update.event for update in updates if isinstance(update.event, Message)]
        album = self.album = Album(len(updates))

        async def feed(position: int, update: Update) -> None:
            self.tasks.add(asyncio.current_task())
            _position.set(position)
            try:
                await self.feed(update, list(messages), list(messages))
            finally:
                album.leave()

        try:
            await together(feed(*each) for each in enumerate(updates))
        finally:
            self.album = None


class Album:
    """Keeps handlers that know nothing of albums right while its messages run side by side."""

    def __init__(self, size: int) -> None:
        self.served: set[int] = set()  # The ids of the handlers that were given the whole album.
        self._started = [asyncio.get_running_loop().create_future() for _ in range(size)]
        self._running = set(range(size))
        self._readers: dict[int, asyncio.Event] = {}  # In order of arrival. The first may read.

    async def wait_for_earlier(self) -> None:
        """Start handlers in the album's order, which filters that run in threads have lost."""
        if position := _position.get():
            # Not for ever: an earlier one may be waiting for a middleware's lock that we have.
            await asyncio.wait(self._started[:position], timeout=_ORDER_SECONDS)
        self._started[position].cancel()

    async def before_read(self) -> None:
        """Wait until the message that read the data last has written it, or has ended."""
        position = _position.get()
        if position in self._running:
            allowed = self._readers.setdefault(position, asyncio.Event())
            if position != next(iter(self._readers)):
                await allowed.wait()

    def after_write(self) -> None:
        """Let the next message read the data."""
        if own := self._readers.pop(_position.get(), None):
            own.set()
            next(iter(self._readers.values()), own).set()

    def leave(self) -> None:
        """Note that the caller's message is done."""
        self.after_write()
        self._running.remove(_position.get())
        self._started[_position.get()].cancel()


def _run_of(update: Update) -> tuple[object, ...]:
    """What the updates of an album, or of a burst, have in common."""
    message = update.message or update.channel_post or update.business_message
    if message and message.media_group_id:
        return (message.media_group_id,)
    if not (message := update.message) or (message.text or message.caption or "").startswith("/"):
        return None, update.update_id
    sender = message.from_user and message.from_user.id
    return None, message.chat.id, message.message_thread_id, sender, message.content_type


def own_feed() -> Feed | None:
    """The feed whose update the running task handles."""
    feed = current_feed.get()
    return feed if feed and feed.transaction.open and asyncio.current_task() in feed.tasks else None


def _watch_handlers(dispatcher: Dispatcher) -> None:
    """Put `_CallOnce` inside every router's own middlewares, which must see each message."""
    for router in dispatcher.chain_tail:
        for observer in (router.message, router.channel_post, router.business_message):
            if not any(isinstance(each, _CallOnce) for each in observer.middleware):
                observer.middleware(_CallOnce(router))


class _CallOnce:
    """Calls a handler that takes `album` or `batch` once for all of those messages."""

    def __init__(self, router: object) -> None:
        self._router = router

    async def __call__(self, handler: Next, event: TelegramObject, data: dict[str, Any]) -> Any:
        feed = current_feed.get()
        if (
            feed
            and data.get("turn") is feed.transaction.turn
            and data["event_router"] is self._router
        ):
            target, album = data["handler"], feed.album
            feed.batch_taken = "batch" in target.params
            if album:
                await album.wait_for_earlier()
                if id(target) in album.served:
                    return None
                if not target.params.isdisjoint(("album", "batch")):
                    album.served.add(id(target))
        return await handler(event, data)


async def keep_retries(handler: Next, event: Any, data: dict[str, Any]) -> Any:
    """Keeps an error that the worker acts on from the dispatcher's error handlers."""
    feed = own_feed()
    if feed and feed.verdict(event.exception):
        raise event.exception
    return await handler(event, data)
