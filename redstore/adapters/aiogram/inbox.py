"""The durable inbox of an aiogram bot."""

from collections.abc import Sequence
from typing import Any

from aiogram import Bot, Dispatcher, exceptions
from aiogram.dispatcher.event.handler import CallableObject
from aiogram.dispatcher.middlewares.user_context import UserContextMiddleware
from aiogram.methods import GetUpdates
from aiogram.types import Update
from aiohttp import ClientConnectionError
from magic_filter import MagicFilter
from pydantic import ValidationError

from redstore import InvalidValueError, StateKey, Store, Turn
from redstore.adapters.aiogram import upgrade
from redstore.adapters.aiogram.feeding import Feed, keep_retries
from redstore.adapters.aiogram.storage import RedstoreIsolation, RedstoreStorage, state_key
from redstore.adapters.aiogram_keys import INBOX_SCOPE, business_connection
from redstore.adapters.telegram import updates
from redstore.adapters.telegram.inbox import POLL_SECONDS, BaseInbox, Predicate
from redstore.adapters.telegram.transaction import Transaction
from redstore.adapters.telegram.updates import Body, Routed

_ALBUM_QUIET_SECONDS, _ALBUM_WAIT_SECONDS = 1, 10
_NETWORK = exceptions.TelegramNetworkError, exceptions.TelegramServerError, ClientConnectionError


class _GetRawUpdates(GetUpdates):
    """Leaves the updates as JSON, or one that aiogram cannot parse would stop all polling."""

    __returning__ = list[Body]


class Inbox(BaseInbox[Update]):
    """Updates that outlive a crash, handled in order for each FSM key by workers in any process.

    Each update is a turn on its FSM key. Handlers may take the arguments `turn`, `album` and
    `batch`, and a timer's function `turn`, `payload`, `state`, `bot` and the dispatcher's data.

    Args:
        store: The store. If the dispatcher's `RedstoreStorage` has another `Store` object for the
            same server and namespace, the inbox uses that one.
        dispatcher: The dispatcher, with the same `fsm_strategy` in every process.
        bot: The bot.
        bypass: Picks updates that do not wait for their chat, besides pre-checkout and shipping
            queries. A function of an `Update`, or a filter such as `F.message.text == "/help"`.
        interrupt: Picks updates that cancel their chat's running handler and go first.

    Example:
        ```python
        inbox = Inbox(store, dispatcher, bot, interrupt=F.message.text == "/stop")
        await asyncio.gather(inbox.poll(), inbox.worker().run())
        ```
    """

    _BAD_TOKEN = exceptions.TelegramUnauthorizedError, exceptions.TelegramNotFound
    _CONFLICT = exceptions.TelegramConflictError

    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        bot: Bot,
        *,
        bypass: Predicate[Update] | None = None,
        interrupt: Predicate[Update] | None = None,
    ) -> None:
        tests = [t.resolve if isinstance(t, MagicFilter) else t for t in (bypass, interrupt)]
        super().__init__(store, f"aiogram.{bot.id}", *tests)
        storage, isolation = dispatcher.fsm.storage, dispatcher.fsm.events_isolation
        # Writes join an update's turn only through the Store object that holds it.
        if isinstance(storage, RedstoreStorage) and _same_data(storage.store, self.store):
            self.store = storage.store
        if isinstance(isolation, RedstoreIsolation) and _same_data(isolation.store, self.store):
            isolation.store = self.store
        self.dispatcher = dispatcher
        self.bot = bot
        if keep_retries not in dispatcher.errors.outer_middleware:
            dispatcher.errors.outer_middleware(keep_retries)

    def _dump(self, update: object) -> object:
        if not isinstance(update, Update):
            return update
        # The fallback is for aiogram's markers that stand for "the bot's default".
        return update.model_dump(
            mode="json", by_alias=True, exclude_none=True, fallback=lambda _: None
        )

    def _parse(self, body: Body) -> Update:
        try:
            return Update.model_validate(body, context={"bot": self.bot})
        except ValidationError as error:  # Its text would quote the message.
            place = ".".join(map(str, error.errors()[0]["loc"])) or "its top level"
            raise InvalidValueError(f"aiogram cannot parse this update (see {place!r}).") from None

    def _key(self, body: Body, update: Update | None) -> StateKey:
        if update:
            event = UserContextMiddleware.resolve_event_context(update)
            chat, user = event.chat_id, event.user_id
            more = event.thread_id, event.business_connection_id
        else:
            (chat, user), more = updates.origin(body), (None, None)
        if context := self.dispatcher.fsm.resolve_context(self.bot, chat, user, *more):
            return state_key(context.key)
        source = chat or (f"poll-{update.poll.id}" if update and update.poll else "other")
        return StateKey(source, bot_id=self.bot.id, scope=INBOX_SCOPE)

    async def _send(self, update: Routed, *, forwarded: bool = False) -> bool:
        if forwarded or update.mailbox.user_id is None:
            return await upgrade.send(self.store, update)
        return await upgrade.send_behind_old(self.store, update, self.kind)

    async def _fetch(self, offset: int | None, allowed: Sequence[str] | None) -> list[Body]:
        types = self.dispatcher.resolve_used_update_types() if allowed is None else list(allowed)
        method: Any = _GetRawUpdates(offset=offset, timeout=POLL_SECONDS, allowed_updates=types)
        bodies: list[Body] = await self.bot(method, request_timeout=2 * POLL_SECONDS)
        return bodies

    def _retry_after(self, error: BaseException) -> float | None:
        if isinstance(error, exceptions.TelegramRetryAfter):
            return error.retry_after
        if isinstance(error, exceptions.ClientDecodeError):
            return 0 if isinstance(error.data, str) else None  # A proxy's 502 is no JSON.
        too_large = isinstance(error, exceptions.TelegramEntityTooLarge)
        return 0 if isinstance(error, _NETWORK) and not too_large else None

    def _only_forwards(self, mailbox: StateKey) -> bool:
        return upgrade.is_old_mailbox(mailbox) or super()._only_forwards(mailbox)

    async def _gather(self, turn: Turn, bodies: list[Body]) -> list[Body]:
        if group := updates.media_group(bodies[-1]):
            bodies = bodies + await turn.collect(
                lambda body: updates.media_group(body) == group,
                quiet=_ALBUM_QUIET_SECONDS,
                max_wait=_ALBUM_WAIT_SECONDS,
            )
        return bodies

    async def _feed(self, transaction: Transaction, bodies: list[Body]) -> None:
        parsed = [self._parse(body) for body in bodies]
        with Feed(transaction, self.dispatcher, self.bot, self._verdict) as feed:
            if len(parsed) > 1 or updates.media_group(bodies[0]):
                await feed.run(parsed)
            else:
                message = parsed[0].message
                await feed.feed(parsed[0], None, [message] if message else None)

    async def _fire(self, transaction: Transaction, payload: Any) -> None:
        turn, key = transaction.turn, transaction.key
        callback = CallableObject(self._timer_callback(turn.timer))
        data = {"dispatcher": self.dispatcher, **self.dispatcher.workflow_data, "bot": self.bot}
        if key.user_id is not None:
            ids = int(key.chat_id), int(key.user_id), int(key.thread_id or 0) or None
            connection = business_connection(key)
            data["state"] = self.dispatcher.fsm.get_context(self.bot, *ids, connection)
        with Feed(transaction, self.dispatcher, self.bot, self._verdict) as feed:
            await feed.send(await callback.call(**data | {"turn": turn, "payload": payload}))


def _same_data(one: Store, other: Store) -> bool:
    ours, theirs = one._transport.settings, other._transport.settings
    same_server = (ours.address, ours.memory) == (theirs.address, theirs.memory)
    return same_server and one.namespace == other.namespace
