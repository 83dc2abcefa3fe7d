"""Follows streams. Readers hold no connection: a notification tells them when to read."""

import asyncio
from contextlib import suppress
from hashlib import sha1
from typing import Any
from weakref import WeakValueDictionary

from redstore import codec
from redstore.errors import ConfigurationError, RedstoreError
from redstore.events.entries import Entry, Position
from redstore.transport import Notifications, Script, Transport

_READ = Script("events/read")
_CHANGED = Script("events/changed")
_OPEN = Script("events/open")
_REOPEN_SECONDS = 300
_POLL_SECONDS = 0.2
# With pub/sub at work, polling only makes up for a notification that was lost.
_POLLS_TO_SKIP = 25
_START = Position()


def _digest(id: bytes) -> bytes:
    return sha1(id, usedforsecurity=False).hexdigest().encode()


async def keep_open(transport: Transport, id: bytes, user: bytes) -> None:
    """Until it is cancelled, have every message of a conversation end with an event."""
    action = b"create"
    while True:
        with suppress(RedstoreError):  # A reader that may not write still reads.
            await transport.run(_OPEN, id, user, action)
            action = b"renew"  # A stream that is gone from now on was erased.
        await asyncio.sleep(_REOPEN_SECONDS)


class _Feed:
    """What the readers of one conversation share. It lives as long as one of them does."""

    def __init__(self, partition: int) -> None:
        self.partition = partition
        self.changed = asyncio.Event()  # Set by the next change, and then replaced.
        self.reads: dict[Position, asyncio.Future[Any]] = {}  # Under way since the last change.

    def wake(self) -> None:
        self.changed.set()
        self.changed, self.reads = asyncio.Event(), {}


class _Feeds:
    """Wakes the readers of one event loop."""

    def __init__(self, transport: Transport) -> None:
        self.closed = False
        self._transport = transport
        self._feeds: WeakValueDictionary[bytes, _Feed] = WeakValueDictionary()
        self._joined: set[bytes] = set()  # Subscribed to. Polling drops those without a feed.
        self._polling: asyncio.Task[None] | None = None
        self._notifications = transport.local(Notifications)
        self._notifications.listen(b"events", self._wake)

    def open(self, id: bytes) -> _Feed:
        if self._polling is None or self._polling.done():
            self._polling = self._transport.spawn(self._poll())
        digest = _digest(id)
        self._joined.add(digest)
        self._notifications.join(b"events:" + digest, b"events " + digest)
        return self._feeds.setdefault(digest, _Feed(self._transport.layout.partition(id)))

    def _wake(self, digest: bytes) -> None:
        for each in [digest] if digest else list(self._feeds):
            if feed := self._feeds.get(each):
                feed.wake()

    async def _poll(self) -> None:
        """One call for each partition, however many readers there are."""
        since: dict[int, int] = {}

        async def poll(partition: int) -> None:
            with suppress(RedstoreError):
                call = self._transport.run_in(partition, _CHANGED, since.get(partition, 0))
                since[partition], ids = await call
                for id in ids:
                    self._wake(_digest(id))

        polls: dict[int, asyncio.Task[None]] = {}
        while self._joined:
            for _ in range(_POLLS_TO_SKIP):
                await asyncio.sleep(_POLL_SECONDS)
                if not self._notifications.subscribed:
                    break
            for digest in self._joined.difference(self._feeds):
                self._joined.remove(digest)
                self._notifications.leave(b"events:" + digest)
            for partition in {feed.partition for feed in self._feeds.values()}:
                if partition not in polls or polls[partition].done():
                    polls[partition] = self._transport.spawn(poll(partition))

    async def aclose(self) -> None:
        self.closed = True
        self._wake(b"")


class Reader:
    """A place in one conversation's events. It needs no closing."""

    def __init__(self, transport: Transport, id: bytes, after: Position = _START) -> None:
        self._transport = transport
        self.id = id
        self._key = transport.layout.record(b"stream", id)
        self._feeds = transport.local(_Feeds)
        self._feed = self._feeds.open(id)
        self.position = after
        self._reports_gaps = after != _START
        self._changed: asyncio.Event | None = None  # None while there is more to read.

    async def skip_to_end(self) -> None:
        """Pass over the events so far."""
        self._changed, self._reports_gaps = self._feed.changed, True
        last, _ = await self._transport.run(_READ, self.id)
        self.position = Position.parse(last.decode())

    async def kept(self) -> list[Entry]:
        """All entries from here to the end, without waiting for more."""
        entries = await self._read(self._request())
        while self._changed is None:
            entries += await self._read(self._request())
        return entries

    async def next(self) -> list[Entry]:
        """Wait for the next entries. Cancelling it loses none."""
        while True:
            waited = self._changed is not None and not self._changed.is_set()
            if self._changed and not self._feeds.closed:
                await self._changed.wait()
            if self._feeds.closed:
                raise ConfigurationError("The store was closed while its events were being read.")
            reads, position = self._feed.reads, self.position
            if position not in reads:
                reads[position] = self._request()
                reads[position].add_done_callback(lambda _, r=reads, p=position: r.pop(p))  # type: ignore[misc]
            if entries := await self._read(asyncio.shield(reads[position]), waited=waited):
                return entries

    def _request(self) -> asyncio.Future[Any]:
        millis, number = self.position
        return self._transport.run(_READ, self.id, millis, number + 1)

    async def _read(self, request: asyncio.Future[Any], *, waited: bool = False) -> list[Entry]:
        """`waited` says that it was at the end until now, so no event can have expired unread."""
        changed, position = self._feed.changed, self.position
        newest, page = await request
        last = Position.parse(newest.decode())
        entries = [Entry.load(id, codec.pairs(fields), self._key) for id, fields in page]
        before = entries[0].before if entries else last
        if entries and before.millis == position.millis and before.number <= position.number:
            # It resumes within an entry, or just behind the last one that it read.
            del entries[0].events[: position.number - before.number]
        elif before.number == 0:  # The stream has expired or was erased, and may have begun anew.
            if position != _START and not waited:
                entries.insert(0, Entry.gap(before))
        elif self._reports_gaps and (before.number != position.number or before < position):
            entries.insert(0, Entry.gap(before))  # Trimmed since, or `after` was never an id.
        self.position = entries[-1].end if page else last
        self._changed = changed if self.position >= last else None
        self._reports_gaps = True
        return entries
