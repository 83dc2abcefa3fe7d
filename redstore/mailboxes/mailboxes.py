"""The part of `Store` that sends."""

import asyncio
from collections.abc import AsyncIterable, Iterable
from datetime import datetime
from typing import Any, TypeVar, overload

from redstore import codec, current, limits
from redstore.errors import InvalidValueError, NotFoundError, TimedOutError
from redstore.keys import Id, Key, show
from redstore.limits import Duration
from redstore.mailboxes import message
from redstore.mailboxes.bulk import SEND, BulkSend, Sendable
from redstore.mailboxes.message import Delivery, encode_kind
from redstore.mailboxes.results import Answer
from redstore.transport import Transport

T = TypeVar("T")

_RESULT_MARGIN_SECONDS = 60


async def deliver(transport: Transport, delivery: Delivery) -> bool:
    """Returns whether it was no duplicate."""
    return bool(int(await transport.run(SEND, delivery.id, *delivery)))


class Mailboxes:
    """The part of `Store` that sends."""

    _transport: Transport

    def _sender(self) -> bytes:
        held = current.innermost(self._transport)
        return held.user if held else b""

    def _message(self, key: Key, payload: Any, kind: str, **options: Any) -> Delivery:
        held = current.innermost(self._transport)
        if held and held.seat and (options.get("asker") or options.get("stream")):
            options["first"] = True  # A handler waits for it.
        sender = held.user if held else b""
        return message.message(key, payload, encode_kind(kind), sender, **options)

    async def send(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        delay: Duration | None = None,
        interrupt: bool = False,
        kind: str = "default",
    ) -> bool:
        """Put a message in a conversation's mailbox, for any worker to handle.

        Args:
            key: The conversation.
            payload: JSON, or a pydantic model.
            id: Makes a repeat harmless: a mailbox takes an id once in 48 hours.
            delay: How long until it joins the queue. Others pass it meanwhile.
            interrupt: Cancel the running handler, drop its message, and run this one next.
            kind: Which workers serve it.

        Returns:
            False if the mailbox has had this `id`, and nothing was sent.

        Raises:
            InvalidValueError: The payload is not JSON, or an option is malformed.
            TooLargeError: The mailbox is full, or the payload is past 16 MiB.

        Example:
            ```python
            await store.send(key, {"teas": 2}, id=update_id)
            ```
        """
        delivery = self._message(key, payload, kind, id=id, delay=delay, interrupt=interrupt)
        return await deliver(self._transport, delivery)

    async def send_many(
        self, items: Iterable[Sendable] | AsyncIterable[Sendable], *, kind: str = "default"
    ) -> int:
        """Send any number of messages, in bounded memory. Order holds for each key.

        At least 40,000 short items are checked at a time before any of them is sent. An error says
        how many were queued; give the items ids, and the whole call is safe to repeat.

        Args:
            items: Each is `(key, payload)` or an `Outgoing`. A generator will do.
            kind: Which workers serve them.

        Returns:
            How many were new.

        Raises:
            InvalidValueError: An item is malformed.
            TooLargeError: A mailbox is full. The others have been given their messages.

        Example:
            ```python
            await store.send_many(((chat, "Tea is half price") for chat in chats), kind="news")
            ```
        """
        if not isinstance(items, (Iterable, AsyncIterable)):
            raise InvalidValueError("`items` must be an iterable of (key, payload) or Outgoing.")
        return await BulkSend(self._transport, encode_kind(kind), self._sender()).run(items)

    @overload
    async def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
        returns: type[T],
    ) -> T: ...
    @overload
    async def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
        returns: Any = None,
    ) -> Any: ...
    async def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
        returns: Any = None,
    ) -> Any:
        """Send a message, and wait for what its handler returns.

        A handler that waits here leaves its place among the worker's `concurrency` to another.

        Args:
            key: The conversation.
            payload: JSON, or a pydantic model.
            id: Asking again with it, within 48 hours, gives the same result.
            timeout: How long to wait. The work goes on afterwards.
            kind: Which workers serve it.
            returns: A type that pydantic validates the result as. Without it, the result is JSON.

        Returns:
            The handler's result.

        Raises:
            HandlerError: The message failed for good, or was interrupted.
            TimedOutError: There was no answer in time.
            InvalidValueError: The payload is not JSON, or the result does not fit `returns`.
            NotFoundError: The message or its result was erased.
            BusyError: The caller holds this very conversation, and would wait for itself.

        Example:
            ```python
            receipt = await store.ask(key, Order(teas=2), returns=Receipt)
            ```
        """
        transport, seconds = self._transport, limits.seconds(timeout, "timeout")
        if returns is not None:
            codec.adapter(returns)
        keep = round((seconds + _RESULT_MARGIN_SECONDS) * 1000)
        asker = transport.client().id
        delivery = self._message(key, payload, kind, id=id, asker=asker, keep_millis=keep)
        current.refuse_reentry(transport, delivery.id)
        name = show(delivery.id)
        fate = "Redis did not confirm the message, which may or may not have been stored"
        with Answer(transport, delivery) as answer:
            try:
                async with asyncio.timeout(seconds) as limit:
                    new = await deliver(transport, delivery)
                    fate = f"The message stays in its mailbox: see `redstore inspect {name}`"
                    async with current.waiting(transport, delivery.kind):
                        outcome = await answer.outcome(new=new)
                        limit.reschedule(None)
            except TimeoutError:
                again = "" if id is None else " Ask again with the same `id` to get its result."
                raise TimedOutError(
                    f"{name} gave no answer in {seconds:g} s. {fate}.{again}"
                ) from None
        if outcome is None and new:
            raise NotFoundError(f"The message for {name} was erased, or its result was.")
        return answer.value(outcome, returns)

    async def set_timer(
        self,
        key: Key,
        name: str,
        delay: Duration | None = None,
        payload: Any = None,
        *,
        at: datetime | None = None,
        cron: str | None = None,
        tz: str = "UTC",
        kind: str = "default",
    ) -> None:
        """Have a conversation's handler called later, in place of any timer of that name.

        Args:
            key: The conversation.
            name: What the handler sees as `turn.timer`.
            delay: Fire once, after this long.
            payload: What the handler gets.
            at: Fire once, at this aware datetime. One in the past fires now.
            cron: Fire on this schedule until it is cancelled, such as "0 9 * * *".
            tz: The time zone of `cron`, such as "Europe/Berlin".
            kind: Which workers serve it.

        Raises:
            InvalidValueError: Not exactly one of `delay`, `at` and `cron` is given, or it is bad.

        Example:
            ```python
            await store.set_timer(key, "digest", cron="0 9 * * *", tz="Europe/Berlin")
            ```
        """
        timer = message.timer(
            key, name, encode_kind(kind), payload, delay, at, cron, tz, sender=self._sender()
        )
        await deliver(self._transport, timer)

    async def cancel_timer(self, key: Key, name: str, *, kind: str = "default") -> None:
        """Cancel a timer or a schedule, with any tick that is already due.

        Args:
            key: The conversation.
            name: The timer. An unknown one is no error.
            kind: The kind that it was set for.
        """
        await deliver(self._transport, message.cancellation(key, name, encode_kind(kind)))
