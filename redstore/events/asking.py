"""Picks the events of one message out of its conversation's."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from redstore import codec
from redstore.errors import NotFoundError
from redstore.events.entries import Entry, Event
from redstore.events.reading import Reader
from redstore.keys import show

ENDINGS = "done", "failed"
# A message that is erased, or whose last event is in a gap, ends without an event to wait for.
_CHECK_SECONDS = 2.0


class MessageEvents:
    """The events of one message.

    `read_outcome` gives "" while the message waits, then "+<JSON>" or "-<error>", or None if
    nothing of it is left.
    """

    def __init__(
        self,
        reader: Reader,
        message_id: str,
        kind: bytes,
        read_outcome: Callable[[], Awaitable[bytes | None]],
    ) -> None:
        self._reader = reader
        self._message_id = message_id
        self._kind = kind
        self._read_outcome = read_outcome
        self._check_at = asyncio.get_running_loop().time() + _CHECK_SECONDS
        # The id on the data of the running attempt. In a batch it may be another message's.
        self._attempt: str | None = None
        self._gap: Event | None = None  # One that may have held some of these events.

    async def so_far(self) -> list[Event]:
        """The kept events of a message that was sent earlier."""
        entries = await self._reader.kept()
        if entries and entries[0].before.number:
            entries.insert(0, Entry.gap(entries[0].before))
        outcome = await self._read_outcome()
        if outcome != b"":
            entries += await self._reader.kept()
        events = list(self._select(entries))
        # A dead letter that was retried has ended before. Only its last run counts.
        ends = [n for n, event in enumerate(events, 1) if event.type in ENDINGS]
        if outcome == b"":
            return events[max(ends, default=0) :]
        if not ends:
            return events + self._ending(outcome or b"+")
        return events[max(ends[:-1], default=0) :]

    async def next(self) -> list[Event]:
        """Wait for more events. There may be none."""
        loop = asyncio.get_running_loop()
        if loop.time() < self._check_at:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._check_at):
                    return list(self._select(await self._reader.next()))
        outcome = await self._read_outcome()
        events = list(self._select(await self._reader.kept()))
        self._check_at = loop.time() + _CHECK_SECONDS
        if outcome == b"" or any(event.type in ENDINGS for event in events):
            return events
        if outcome is None:
            raise NotFoundError(
                f"The message for {show(self._reader.id)} was erased, or its result was."
            )
        return events + self._ending(outcome)

    def _ending(self, outcome: bytes) -> list[Event]:
        """Stands in for a last event that is not kept."""
        id, text = str(self._reader.position), outcome[1:]
        if outcome.startswith(b"-"):
            last = Event(id, "failed", text.decode(errors="replace"), self._message_id)
        else:
            last = Event(id, "done", codec.load_json(text or b"null", b"result"), self._message_id)
        return [Event(id, "gap"), last]

    def _select(self, entries: list[Entry]) -> Iterator[Event]:
        own = self._message_id
        for entry in entries:
            if entry.kind not in (b"", self._kind):
                continue  # Another mailbox may have a message with the same id.
            if entry.type == "gap" and self._attempt:
                yield entry.events[0]
            elif entry.type == "gap":
                self._gap = entry.events[0]
            elif entry.type == "start":
                self._attempt = entry.message_ids[0] if own in entry.message_ids else None
                self._gap = None if self._attempt else self._gap
            elif entry.type == "data" and entry.message_ids[0] == self._attempt:
                yield from (replace(event, message_id=own) for event in entry.events)
            elif own in entry.message_ids:
                if self._gap:
                    yield self._gap
                self._gap, self._attempt = None, own if entry.type == "data" else None
                yield from (event for event in entry.events if event.message_id == own)
