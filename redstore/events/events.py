"""The part of `Store` that reads events."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from redstore import current, limits
from redstore.errors import TimedOutError
from redstore.events.asking import ENDINGS, MessageEvents
from redstore.events.entries import Event, Position
from redstore.events.reading import Reader, keep_open
from redstore.keys import Id, Key, encode_id, identify, show
from redstore.mailboxes import Mailboxes
from redstore.mailboxes.mailboxes import deliver
from redstore.mailboxes.message import MESSAGE
from redstore.mailboxes.results import read_outcome

T = TypeVar("T")


class Events(Mailboxes):
    """The part of `Store` that reads events."""

    def events(self, key: Key, *, after: str | None = None) -> AsyncGenerator[Event, None]:
        """Follow a conversation's events: those that are still kept, then new ones without end.

        Events are kept for an hour, and up to 2 MiB for each conversation.

        Args:
            key: The conversation.
            after: The `id` of the last event that the reader has, such as a `Last-Event-ID`.

        Returns:
            Each event once and in order, with a "gap" in place of any that are no longer kept.

        Raises:
            InvalidValueError: `after` is not an event's id.
            UnavailableError: While iterating, Redis did not answer within the store's `deadline`.

        Example:
            ```python
            async for event in store.events(key, after=last_id):
                print(event.type, event.data)
            ```
        """
        return self._follow(*identify(key), Position.parse(after))

    async def _follow(self, id: bytes, user: bytes, after: Position) -> AsyncGenerator[Event, None]:
        reader = Reader(self._transport, id, after)
        keeping = self._transport.spawn(keep_open(self._transport, id, user))
        try:
            while True:
                for entry in await reader.next():
                    for event in entry.events:
                        yield event
        finally:
            keeping.cancel()

    async def ask_stream(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: limits.Duration = 60,
        kind: str = "default",
    ) -> AsyncGenerator[Event, None]:
        """Send a message when the iteration begins, and follow its events.

        Args:
            key: The conversation.
            payload: JSON, or a pydantic model.
            id: Asking again with the same one sends nothing, and joins the stream from its start.
            timeout: For the whole answer.
            kind: Which workers serve it.

        Yields:
            The message's events. The last is "done" or "failed".

        Raises:
            TimedOutError: The answer did not end in time. The work goes on.
            NotFoundError: The message was erased meanwhile.

        Example:
            ```python
            async for event in store.ask_stream(key, "Which tea?"):
                if event.type == "data":
                    print(event.data, end="")
            ```
        """
        transport, target = self._transport, encode_id(key, "key")
        seconds = limits.seconds(timeout, "timeout")
        until = asyncio.get_running_loop().time() + seconds
        current.refuse_reentry(transport, target)

        async def begin() -> tuple[MessageEvents, list[Event]]:
            reader = Reader(transport, target)
            await reader.skip_to_end()
            sent = self._message(key, payload, kind, id=id, stream=True)
            new, outcome = await deliver(transport, sent), partial(read_outcome, transport, sent)
            message_id = unquote(sent.name.removeprefix(MESSAGE).decode())
            reader = reader if new else Reader(transport, target)
            answer = MessageEvents(reader, message_id, sent.kind, outcome)
            return answer, [] if new else await answer.so_far()

        # Neither context may span a `yield`, where the caller's own code runs.
        async def in_time(work: Awaitable[T]) -> T:
            try:
                async with current.waiting(transport, kind.encode()), asyncio.timeout_at(until):
                    return await work
            except TimeoutError:
                raise TimedOutError(
                    f"{show(target)} did not end its answer in {seconds:g} s. The work goes on; "
                    "ask again with the same `id` to join it."
                ) from None

        answer, events = await in_time(begin())
        while True:
            for event in events:
                yield event
                if event.type in ENDINGS:
                    return
            events = await in_time(answer.next())
