"""Lists the conversations that have mail."""

import asyncio
from dataclasses import dataclass

from redstore import codec, limits
from redstore.keys import Key, encode_id
from redstore.limits import MAILBOX_MESSAGES, Duration
from redstore.mailboxes.backlog import Backlog, Mailbox, backlog, mailboxes
from redstore.paging import call_each
from redstore.tasks import replies
from redstore.transport import Transport

# Schedules and outboxes share the index of due mailboxes. A list looks past so many of them.
_MOST_PASSED, _PAGE = 20_000, 250


@dataclass(frozen=True)
class WaitingMail:
    """One mailbox of the conversation `key`."""

    key: str
    mailbox: Mailbox


async def _of_conversation(
    transport: Transport, id: bytes, kind: bytes, most: int | None
) -> list[WaitingMail]:
    found = await mailboxes(transport, id, most or 2 * MAILBOX_MESSAGES)
    return [WaitingMail(id.decode(), it) for it in found if kind in (b"", it.kind.encode())]


async def _first_due(
    transport: Transport, partition: int, kind: bytes, most: int | None
) -> dict[tuple[bytes, bytes], float]:
    """The times of a queue's first mailboxes, by conversation and kind."""
    index, found = transport.layout.key(partition, b"due", kind), {}
    rank, size = 0, most or _PAGE
    while True:
        flat = await transport.read(partition, "ZRANGE", index, rank, rank + size - 1, "WITHSCORES")
        for member, at in codec.pairs(flat).items():
            if member.startswith(b"mail:"):
                found[member.removeprefix(b"mail:"), kind] = float(at)
        rank += size
        passed = (rank - len(found)) * transport.layout.partitions
        if len(flat) < 2 * size or (most and (len(found) >= most or passed > _MOST_PASSED)):
            return found
        size = _PAGE


async def _next_due(transport: Transport, kind: bytes, most: int | None) -> list[WaitingMail]:
    everywhere, key = range(transport.layout.partitions), transport.layout.key
    kinds = await replies([transport.read(p, "SMEMBERS", key(p, b"kinds")) for p in everywhere])
    queues = [(p, each) for p in everywhere for each in kinds[p] if kind in (b"", each)]
    pages = await asyncio.gather(*[_first_due(transport, *queue, most) for queue in queues])
    due = sorted((at, *mailbox) for page in pages for mailbox, at in page.items())[:most]
    found = await call_each(lambda it: _of_conversation(transport, it[1], it[2], 1), due)
    return [each for some in found for each in some]


class MailListing:
    """The part of `Admin` that shows waiting mail."""

    _transport: Transport

    async def backlog(self, *, within: Duration | None = None) -> Backlog:
        """Count the waiting mail and the dead letters.

        Args:
            within: Leave out the mailboxes that have nothing due in this time, which is faster.

        Returns:
            For each kind of worker, what is ready, paused and due later.
        """
        seconds = None if within is None else limits.seconds(within, "within", zero=True)
        return await backlog(self._transport, b"" if seconds is None else b"%d" % (seconds * 1e6))

    async def mail(
        self, key: Key | None = None, *, kind: str | None = None, limit: int | None = 50
    ) -> list[WaitingMail]:
        """List mailboxes. `store.mail` steers them.

        Args:
            key: One conversation. Without it, those that are due first, each with its first item.
                With a `limit`, mail that is due after 20,000 schedules is left out.
            kind: Only this kind of mail.
            limit: The most mailboxes, or with `key`, the most messages and timers of each.

        Returns:
            The mailboxes, with their keys.
        """
        most = None if limit is None else limits.count(limit, "limit")
        wanted = b"" if kind is None else encode_id(kind, "kind")
        if key is None:
            return await _next_due(self._transport, wanted, most)
        return await _of_conversation(self._transport, encode_id(key, "key"), wanted, most)
