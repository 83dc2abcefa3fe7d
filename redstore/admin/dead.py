"""Finds, groups, retries and drops dead letters in bulk."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from heapq import nlargest, nsmallest
from typing import Any

from redstore import codec, limits
from redstore.admin.reading import chain_reads
from redstore.admin.scanning import Progress
from redstore.keys import Key, encode_id
from redstore.limits import Duration
from redstore.mailboxes import DeadLetter, DeadLetters, dead_letters
from redstore.tasks import run_copies
from redstore.transport import Script, Transport

_FIND = Script("mailboxes/find_dead")
_AT_ONCE = 200


@dataclass(frozen=True, kw_only=True)
class DeadFilter:
    """Chooses the dead letters that pass every field given.

    Attributes:
        key: Their conversation.
        kind: The kind of worker that failed on them.
        error: Text that their error contains, such as "TimeoutError".
        since: The earliest time at which they failed.
        until: The time before which they failed.
    """

    key: Key | None = None
    kind: str | None = None
    error: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def _scores(self) -> tuple[int, bytes]:
        """The range of its times in an index."""
        least = 0 if self.since is None else codec.dump_time(self.since, "`since`")
        until = self.until
        return least, b"+inf" if until is None else b"(%d" % codec.dump_time(until, "`until`")


@dataclass
class DeadGroup:
    """Dead letters of one kind whose errors start with `error`, up to the first colon.

    `example` is the start of the newest one's error.
    """

    kind: str
    error: str
    count: int
    first_at: datetime
    last_at: datetime
    example: str


@dataclass
class Handled:
    """How many dead letters were retried or dropped, and the ids that led to none."""

    count: int = 0
    unknown: list[str] = field(default_factory=list)


async def _find(
    transport: Transport, partition: int, where: DeadFilter, most: int | None = None
) -> AsyncIterator[list[Any]]:
    """Pages of lua/mailboxes/find_dead.lua's letters, until there have been `most`."""
    key = b"" if where.key is None else encode_id(where.key, "key")
    kind = b"" if where.kind is None else encode_id(where.kind, "kind")
    error = codec.dump_text(where.error or "", "`error`")
    least, end = where._scores()
    seen = count = 0
    while least is not None and (most is None or count < most):
        reply = await transport.run_in(partition, _FIND, key, kind, error, least, end, seen)
        least, seen, *letters = reply
        count += len(letters)
        yield [(at, partition, id, *rest) for id, at, *rest in letters]


def _pages(transport: Transport, where: DeadFilter, most: int | None = None) -> AsyncIterator[Any]:
    partitions = dead_letters.indexes(transport.layout, where.key)
    return chain_reads(_find(transport, each, where, most) for each in partitions)


async def _handle(
    transport: Transport,
    letters: Iterable[DeadLetter | str],
    *,
    retry: bool,
    progress: Progress | None,
) -> Handled:
    # One conversation's letters go one by one, so that they reach its mailbox in their order.
    queues: dict[object, dict[str, None]] = defaultdict(dict)
    for each in letters:
        key, id = (each.key, each.id) if isinstance(each, DeadLetter) else (None, each)
        queues[key if retry else id][id] = None
    total, waiting = sum(map(len, queues.values())), iter(queues.values())
    done, store = Handled(), DeadLetters(transport)

    async def take_queues() -> None:
        for queue in waiting:
            for id in queue:
                if await (store.retry(id) if retry else store.drop(id)):
                    done.count += 1
                else:
                    done.unknown.append(id)
                if progress:
                    progress("Letters", done.count, total)

    await run_copies(take_queues, _AT_ONCE)
    return done


class DeadLetterSearch:
    """The part of `Admin` that finds, retries and drops dead letters."""

    _transport: Transport

    async def dead_letters(
        self, where: DeadFilter | None = None, *, limit: int | None = None, newest: bool = False
    ) -> list[DeadLetter]:
        """Find dead letters by conversation, kind, error and time.

        Args:
            where: Which ones. By default, all.
            limit: The most to return.
            newest: Start with the newest instead of the oldest.

        Returns:
            The letters, in that order.

        Example:
            letters = await store.admin.dead_letters(DeadFilter(error="TimeoutError"))
            await store.admin.retry_dead(letters)
        """
        limit = None if limit is None else limits.count(limit, "limit")
        pages = _pages(self._transport, where or DeadFilter(), None if newest else limit)
        found = [each[:3] async for page in pages for each in page]
        found = (nlargest if newest else nsmallest)(limit or len(found), found)
        return await dead_letters.read(self._transport, found)

    async def dead_groups(
        self, where: DeadFilter | None = None, *, per: Duration | None = None
    ) -> list[DeadGroup]:
        """Count dead letters by kind and type of error, without reading their payloads.

        Args:
            where: Which ones. By default, all.
            per: Also split them into periods of this length.

        Returns:
            The groups by period, and in each the largest first.
        """
        per_micros = limits.millis(per, "per") * 1000
        # Each is: the count, the first and the last time, and the last error.
        found: dict[tuple[int, bytes, bytes], list[Any]] = {}
        async for page in _pages(self._transport, where or DeadFilter()):
            for at, _, _, kind, error in page:
                period = at // per_micros if per_micros else 0
                name = error.partition(b":")[0]
                group = found.setdefault((period, kind, name), [0, at, at, error])
                group[0], group[1] = group[0] + 1, min(group[1], at)
                if at > group[2]:
                    group[2:] = at, error
        return [
            DeadGroup(
                kind.decode(),
                name.decode(errors="ignore"),
                count,
                codec.load_time(first),
                codec.load_time(last),
                error.decode(errors="ignore"),
            )
            for (_, kind, name), (count, first, last, error) in sorted(
                found.items(), key=lambda it: (it[0][0], -it[1][0])
            )
        ]

    async def retry_dead(
        self, letters: Iterable[DeadLetter | str], *, progress: Progress | None = None
    ) -> Handled:
        """Put dead letters at the end of their mailboxes, in the order given, with fresh attempts.

        Args:
            letters: The letters, or their ids.

        Returns:
            How many were retried, and which were not found.
        """
        return await _handle(self._transport, letters, retry=True, progress=progress)

    async def drop_dead(
        self, letters: Iterable[DeadLetter | str], *, progress: Progress | None = None
    ) -> Handled:
        """Delete dead letters.

        Args:
            letters: The letters, or their ids.

        Returns:
            How many were deleted, and which were not found.
        """
        return await _handle(self._transport, letters, retry=False, progress=progress)
