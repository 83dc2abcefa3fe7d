"""The durable inbox: routing, polling, webhooks and the retry policy, for any bot library."""

import asyncio
import inspect
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

from redstore import (
    BusyError,
    ConfigurationError,
    ConflictError,
    Defer,
    InvalidValueError,
    LeaseLostError,
    OutcomeUnknownError,
    RedstoreError,
    Reject,
    StateKey,
    Store,
    TooLargeError,
    Turn,
    UnavailableError,
    Worker,
)
from redstore.adapters.stores import async_store
from redstore.adapters.telegram import updates
from redstore.adapters.telegram.transaction import Transaction
from redstore.adapters.telegram.updates import Body, Routed
from redstore.adapters.telegram.webhook import Webhook
from redstore.adapters.telegram.worker import InboxWorker
from redstore.codec import dump_json
from redstore.telemetry import log

UpdateT = TypeVar("UpdateT")
Callback = TypeVar("Callback", bound=Callable[..., Awaitable[Any]])
Predicate: TypeAlias = Callable[[UpdateT], object]

POLL_SECONDS = 25
_BYPASS_SCOPE, _OVERFLOW_SCOPE = "/bypass/", "/overflow"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_TRANSIENT = (
    BusyError,
    ConflictError,
    ConnectionError,
    LeaseLostError,
    OutcomeUnknownError,
    UnavailableError,
)


class BaseInbox(ABC, Generic[UpdateT]):
    """What an inbox does whatever the library. A subclass parses, routes and feeds updates."""

    # The library's errors for a getUpdates with a bad token, and for one that met a 409.
    _BAD_TOKEN: tuple[type[Exception], ...]
    _CONFLICT: type[Exception]

    def __init__(
        self,
        store: Store,
        kind: str,
        bypass: Predicate[UpdateT] | None,
        interrupt: Predicate[UpdateT] | None,
    ) -> None:
        for name, test in (("bypass", bypass), ("interrupt", interrupt)):
            if test is not None and (not callable(test) or inspect.iscoroutinefunction(test)):
                raise InvalidValueError(f"`{name}` must be a plain function of an update.")
        self.store = async_store(store)
        self.kind = kind
        self._bypass_kind = f"{kind}.bypass"
        self._bypass = bypass
        self._interrupt = interrupt
        self._timers: dict[str, Callable[..., Awaitable[Any]]] = {}

    async def put(self, update: UpdateT | Body) -> bool:
        """Store an update for the workers.

        Args:
            update: An `Update`, or a webhook's JSON as a dict. One that the library cannot parse
                is stored too, and becomes a dead letter.

        Returns:
            False if the same `update_id` came in the last 48 hours.

        Raises:
            InvalidValueError: It has no `update_id`.
            TooLargeError: Its conversation's mailbox is full.
        """
        return await self._send(self._route(update))

    def webhook(self, *, secret_token: str) -> Webhook:
        """An ASGI app that stores each update, and then answers Telegram.

        Args:
            secret_token: The one given to `set_webhook`. A request without it gets a 401.

        Returns:
            An app to serve as it is, or as a route of Starlette or FastAPI.

        Raises:
            ConfigurationError: Telegram would not accept this `secret_token`.

        Example:
            ```python
            app.add_route("/telegram", inbox.webhook(secret_token=secret), methods=["POST"])
            ```
        """
        return Webhook(self.put, secret_token)

    def aiohttp_handler(self, *, secret_token: str) -> Callable[[Any], Awaitable[Any]]:
        """The same as `webhook`, for aiohttp.

        Args:
            secret_token: The one given to `set_webhook`. A request without it gets a 401.

        Returns:
            A handler for `app.router.add_post`.

        Raises:
            ConfigurationError: Telegram would not accept this `secret_token`.
        """
        return Webhook(self.put, secret_token).aiohttp

    async def poll(self, *, allowed_updates: Sequence[str] | None = None) -> NoReturn:
        """Fetch and store updates until cancelled. Of all processes, one asks Telegram at a time.

        An update is confirmed to Telegram only once it is stored. Outages of Telegram and of Redis
        are waited out. An update that finds its mailbox full becomes a dead letter.

        Args:
            allowed_updates: The types to ask for. By default, what the library's own polling does.

        Raises:
            ConfigurationError: Telegram refuses the token, or the store cannot work.

        Example:
            ```python
            await asyncio.gather(inbox.poll(), inbox.worker().run())
            ```
        """
        while True:
            try:
                async with self.store.lock(f"{self.kind}.poller", wait=None, timeout=None):
                    await self._poll(allowed_updates)
            except _TRANSIENT as error:
                log.warning("The poller of %s will start again: %s", self.kind, error)
                await asyncio.sleep(_FIRST_PAUSE)

    def worker(self, **options: Any) -> Worker:
        """A worker that handles this bot's updates, each in a turn on its conversation.

        Args:
            **options: Those of `Store.worker`, such as `concurrency`, `max_attempts`, `timeout`,
                `batch` and `limiter`, but not `kind`. Updates that bypass have `concurrency`
                handlers of their own, and wait for no batch or limiter.

        Returns:
            The worker, which starts with `run()`.
        """

        async def handle_one(turn: Turn, payload: Any) -> None:
            await self._handle(turn, [payload])

        handler = self._handle if options.get("batch") else handle_one
        at_once: dict[str, Any] = options | {"batch": None, "limiter": None}
        return InboxWorker(
            self.store.worker(handler, kind=self.kind, **options),
            self.store.worker(handle_one, kind=self._bypass_kind, **at_once),
        )

    def timer(self, name: str) -> Callable[[Callback], Callback]:
        """Register the function that `turn.set_timer(name, ...)` calls, in a turn of its own.

        Args:
            name: The timer's name. A timer named "remind:7" also finds the function of "remind".

        Returns:
            A decorator.
        """

        def register(callback: Callback) -> Callback:
            self._timers[name] = callback
            return callback

        return register

    @abstractmethod
    def _dump(self, update: object) -> object:
        """The JSON of an `Update`. Anything else is returned as it is."""

    @abstractmethod
    def _parse(self, body: Body) -> UpdateT:
        """The `Update`. Raises InvalidValueError, without quoting it, if it is malformed."""

    @abstractmethod
    def _key(self, body: Body, update: UpdateT | None) -> StateKey:
        """The conversation of an update. `update` is None if the body was not parsed."""

    @abstractmethod
    async def _fetch(self, offset: int | None, allowed: Sequence[str] | None) -> list[Body]:
        """One long poll."""

    @abstractmethod
    def _retry_after(self, error: BaseException) -> float | None:
        """Seconds to wait after the library's error: 0 for the usual backoff, None for no retry."""

    @abstractmethod
    async def _feed(self, transaction: Transaction, bodies: list[Body]) -> None:
        """Give updates to the program's handlers."""

    @abstractmethod
    async def _fire(self, transaction: Transaction, payload: Any) -> None:
        """Call the function of a timer that is due."""

    def _route(self, given: UpdateT | Body) -> Routed:
        body = updates.checked(self._dump(given))
        try:
            dump_json(body, "The update")
        except InvalidValueError:
            body = updates.without_surrogates(body)
        except TooLargeError:  # Nested too deeply. As text, it reaches the dead letters.
            flat = {"update_id": body["update_id"], "message": json.dumps(body)}
            return Routed(self._key(body, None), self.kind, flat)
        if self._bypass is self._interrupt is None and updates.is_plain_message(body):
            return Routed(self._key(body, None), self.kind, body)  # It saves the slow parsing.
        try:
            update = self._parse(body) if isinstance(given, dict) else given
        except InvalidValueError:
            return Routed(self._key(body, None), self.kind, body)
        key, album = self._key(body, update), updates.media_group(body)
        if not updates.URGENT.isdisjoint(body) or _holds(self._bypass, update):
            # A mailbox of its own, so that it does not wait for another that bypasses either.
            own = _beside(key, f"{_BYPASS_SCOPE}{album or body['update_id']}")
            return Routed(own, self._bypass_kind, body)
        # Each message of an album would drop the one before it.
        return Routed(key, self.kind, body, not album and _holds(self._interrupt, update))

    async def _send(self, update: Routed, *, forwarded: bool = False) -> bool:
        key, kind, body, interrupt = update
        return await self.store.send(
            key, body, id=body["update_id"], interrupt=interrupt, kind=kind
        )

    async def _poll(self, allowed: Sequence[str] | None) -> NoReturn:
        offset, pause = None, _FIRST_PAUSE
        while True:
            try:
                bodies = await self._fetch(offset, allowed)
                await self._put_all(bodies)
            except ConfigurationError:
                raise
            except self._BAD_TOKEN:
                raise ConfigurationError(f"Telegram refuses the token of {self.kind}.") from None
            except Exception as error:
                # The text of a library's error may hold the URL, and with it the token.
                cause = error if isinstance(error, RedstoreError) else type(error).__name__
                if isinstance(error, self._CONFLICT):
                    cause = "The bot has a webhook, or another program polls. Delete or stop it."
                log.warning("Polling for %s failed, and will go on: %s", self.kind, cause)
                await asyncio.sleep(self._retry_after(error) or pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                # The next request confirms these. After a quiet week ids start anew, maybe lower.
                offset = bodies[-1]["update_id"] + 1 if bodies else None
                pause = _FIRST_PAUSE

    async def _put_all(self, bodies: list[Body]) -> None:
        """Store each conversation's updates in order, and the conversations side by side."""
        queues = defaultdict(list)
        for update in map(self._route, bodies):
            queues[update.mailbox].append(update)

        async def put_each(queue: list[Routed]) -> None:
            for update in queue:
                try:
                    await self._send(update)
                except TooLargeError:  # Unless it is stored, Telegram offers no other chat's.
                    aside = _beside(update.mailbox, _OVERFLOW_SCOPE)
                    await self._send(Routed(aside, update.kind, update.body))

        for error in await asyncio.gather(*map(put_each, queues.values()), return_exceptions=True):
            if error:
                raise error

    async def _handle(self, turn: Turn, payloads: Any) -> None:
        key = turn.key if isinstance(turn.key, StateKey) else StateKey.parse(turn.key)
        bypasses = False
        try:
            if key.scope and self._only_forwards(key):
                for body in payloads:  # The id makes a repeat harmless.
                    await self._send(self._route(body), forwarded=True)
                return
            if key.scope and (bypasses := _BYPASS_SCOPE in str(key.scope)):
                key = replace(key, scope=str(key.scope).partition(_BYPASS_SCOPE)[0] or None)
            if not turn.timer:
                payloads = await self._gather(turn, payloads)
            async with Transaction(self.store, turn, key, bypasses=bypasses) as transaction:
                if done := transaction.already_handled:
                    pairs = zip(turn.message_ids, payloads, strict=False)
                    payloads = [each for id, each in pairs if id not in done]
                if payloads and turn.timer:
                    await self._fire(transaction, payloads[0])
                elif payloads:
                    await self._feed(transaction, payloads)
        except Exception as error:
            verdict = self._verdict(error)
            if verdict is error:
                raise
            raise verdict or Reject(f"{type(error).__name__}: {error}") from error

    def _only_forwards(self, mailbox: StateKey) -> bool:
        """Whether its updates move on to their own mailbox, or die if that is full."""
        return str(mailbox.scope).endswith(_OVERFLOW_SCOPE)

    async def _gather(self, turn: Turn, bodies: list[Body]) -> list[Body]:
        """The updates that this turn handles, given those that it began with."""
        return bodies

    def _verdict(self, error: BaseException) -> BaseException | None:
        """What the worker must see of a handler's error, or None if it is the program's own."""
        if isinstance(error, (Defer, Reject, *_TRANSIENT)):
            return error
        if isinstance(error, ExceptionGroup):
            verdicts = [self._verdict(each) for each in error.exceptions]
            return verdicts[0] if all(verdicts) else None
        seconds = self._retry_after(error)
        return None if seconds is None else Defer(seconds) if seconds else error

    def _timer_callback(self, name: str | None) -> Callable[..., Awaitable[Any]]:
        for candidate in (str(name), str(name).partition(":")[0]):
            if candidate in self._timers:
                return self._timers[candidate]
        raise Reject(f"The timer {name!r} has no function. Add one with @inbox.timer(...).")


def _beside(key: StateKey, suffix: str) -> StateKey:
    """Another mailbox of the same conversation, which is erased with its user too."""
    return replace(key, scope=f"{key.scope or ''}{suffix}")


def _holds(predicate: Predicate[UpdateT] | None, update: UpdateT) -> bool:
    try:
        return predicate is not None and bool(predicate(update))
    except Exception as error:  # Or Telegram would send this update again for ever.
        log.warning("A predicate of the inbox raised %s, so it is false.", type(error).__name__)
        return False
