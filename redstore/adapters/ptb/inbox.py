"""The durable inbox of a python-telegram-bot application."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from telegram import Update, error
from telegram.ext import Application, ApplicationHandlerStop, ConversationHandler, ExtBot, Job

from redstore import ConfigurationError, InvalidValueError, StateKey, Store, Turn
from redstore.adapters.ptb.conversations import TIMEOUT_TIMER, Handler, SlotStates, adopt, children
from redstore.adapters.ptb.data import DataById, UpdateData, current_data, running, slot_key
from redstore.adapters.ptb.jobs import surround_jobs
from redstore.adapters.telegram import updates
from redstore.adapters.telegram.inbox import POLL_SECONDS, BaseInbox, Predicate
from redstore.adapters.telegram.transaction import Transaction
from redstore.adapters.telegram.updates import Body

_JOB_SECONDS = 600  # The longest that a job holds up its chat.


class Inbox(BaseInbox[Update]):
    """Updates that outlive a crash, handled in order for each user in a chat, by any worker.

    Each update is a turn, which supplies its conversation states, `user_data` and `chat_data` and
    stores them with its acknowledgement. A timer's function takes `(context, payload)`.

    Args:
        store: The store.
        application: The application. Workers and `poll` run inside `async with application`.
        bypass: Picks updates that do not wait for their chat, besides pre-checkout and shipping
            queries. A function of an `Update`.
        interrupt: Picks updates that cancel their conversation's running handler and go first.

    Raises:
        ConfigurationError: The application's persistence stores `user_data` or `chat_data`.

    Example:
        ```python
        inbox = Inbox(store, application)
        async with application:
            await asyncio.gather(inbox.poll(), inbox.worker().run())
        ```
    """

    _BAD_TOKEN = error.InvalidToken, error.EndPointNotFound
    _CONFLICT = error.Conflict

    def __init__(
        self,
        store: Store,
        application: Application[Any, Any, Any, Any, Any, Any],
        *,
        bypass: Predicate[Update] | None = None,
        interrupt: Predicate[Update] | None = None,
    ) -> None:
        self._bot_id = int(application.bot.token.partition(":")[0])
        super().__init__(store, f"ptb.{self._bot_id}", bypass, interrupt)
        stored = application.persistence and application.persistence.store_data
        if stored and (stored.user_data or stored.chat_data):
            raise ConfigurationError(
                "The Inbox stores user_data and chat_data. Drop the application's persistence, or "
                "give it store_data=PersistenceInput(user_data=False, chat_data=False)."
            )
        self.application = application
        self._handlers: list[Handler] | None = None
        self._conversations: dict[str, SlotStates] = {}
        if application._job_queue:  # The public property warns if there is none.
            surround_jobs(application._job_queue, self._supply_job)

    @property
    def turn(self) -> Turn:
        """The turn of the update that the calling code handles, for timers, steps and history.

        Raises:
            ConfigurationError: The caller is not handling an update.
        """
        return running().transaction.turn

    def _adopt(self) -> None:
        """Take over what the application keeps in memory. It may gain handlers at any time."""
        application = self.application
        handlers = list(chain(*application.handlers.values()))
        if handlers == self._handlers:
            return
        for name in ("user_data", "chat_data"):
            by_id = DataById(name, getattr(application.context_types, name))
            setattr(application, name, by_id)
            setattr(application, f"_{name}", by_id)  # For `drop_user_data` and its like.
        for handler in chain(*map(children, handlers)):
            handler.block = True  # Or it would outlive its turn. Other chats do not wait anyway.
            if isinstance(handler, ConversationHandler):
                adopt(handler, self._conversations)
        errors = application.error_handlers
        application.error_handlers = dict.fromkeys([_on_error, *errors], True)
        self._handlers = handlers

    def _dump(self, update: object) -> object:
        return json.loads(update.to_json()) if isinstance(update, Update) else update

    def _parse(self, body: Body) -> Update:
        try:
            update = Update.de_json(body, self.application.bot)
            _ = update.effective_chat, update.effective_user
        except Exception as failure:  # Its text might quote the message.
            raise InvalidValueError(
                f"python-telegram-bot cannot parse this update ({type(failure).__name__})."
            ) from None
        return update

    def _key(self, body: Body, update: Update | None) -> StateKey:
        chat, user = updates.origin(body)
        if update:
            chat = update.effective_chat.id if update.effective_chat else None
            user = update.effective_user.id if update.effective_user else None
        source = chat or user or (f"poll-{update.poll.id}" if update and update.poll else "other")
        return slot_key(self._bot_id, source, user)

    async def _fetch(self, offset: int | None, allowed: Sequence[str] | None) -> list[Body]:
        arguments = {"offset": offset, "timeout": POLL_SECONDS, "allowed_updates": allowed}
        # `get_updates` would fail as a whole on one update that it cannot parse. This spelling
        # reaches the same endpoint, without the warning that a method for it exists.
        bodies: list[Body] = await self.application.bot.do_api_request(
            "get_Updates", arguments, read_timeout=2 * POLL_SECONDS
        )
        return bodies

    def _retry_after(self, failure: BaseException) -> float | None:
        if isinstance(failure, error.RetryAfter):
            wait = failure.retry_after
            return wait.total_seconds() if isinstance(wait, timedelta) else wait
        lasting = isinstance(failure, error.BadRequest) or "Entity Too Large" in str(failure)
        return 0 if isinstance(failure, error.NetworkError) and not lasting else None

    @asynccontextmanager
    async def _supply_job(self, job: Job[Any]) -> AsyncIterator[None]:
        key = slot_key(self._bot_id, job.chat_id, job.user_id)
        # Not a turn on `key` itself, whose journal only that conversation's updates may replay.
        async with (
            self.store.turn(replace(key, scope="/job"), wait=None, timeout=_JOB_SECONDS) as turn,
            Transaction(self.store, turn, key) as transaction,
            self._supply(transaction),
        ):
            yield

    @asynccontextmanager
    async def _supply(self, transaction: Transaction) -> AsyncIterator[UpdateData]:
        self._adopt()
        data = UpdateData(transaction, self._verdict)
        await data.load()
        token = current_data.set(data)
        try:
            yield data
        finally:
            current_data.reset(token)
        await data.save()

    async def _feed(self, transaction: Transaction, bodies: list[Body]) -> None:
        async with self._supply(transaction) as data:
            for data.body in bodies:
                update = self._parse(data.body)
                if isinstance(self.application.bot, ExtBot):
                    self.application.bot.insert_callback_data(update)
                await self.application.process_update(update)
                if data.failure:
                    raise data.failure

    async def _fire(self, transaction: Transaction, payload: Any) -> None:
        application, key, timer = self.application, transaction.key, str(transaction.turn.timer)
        contexts = application.context_types.context
        async with self._supply(transaction):
            if not timer.startswith(f"{TIMEOUT_TIMER}:"):
                context = contexts(application, chat_id=key.chat_id, user_id=key.user_id)
                await self._timer_callback(timer)(context, payload)
            elif states := self._conversations.get(payload["conversation"]):
                update = self._parse(payload["update"])
                context = contexts.from_update(update, application)
                await states.time_out(tuple(payload["key"]), update, context)


async def _on_error(update: object, context: Any) -> None:
    """Goes before the program's error handlers, which get only errors that are not retried."""
    data, alone = current_data.get(), len(context.application.error_handlers) == 1
    if data and data.transaction.open and not context.coroutine and not context.job:
        if alone or data.verdict(context.error):
            data.failure = context.error
            raise ApplicationHandlerStop
    elif alone:
        raise context.error  # The application logs it.
