"""Reads whose cost does not grow with the namespace, for those who repeat them all day."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from redstore import codec
from redstore.admin.dead import DeadFilter
from redstore.mailboxes import dead_letters
from redstore.mailboxes.backlog import Queue
from redstore.tasks import replies
from redstore.transport import Script, Transport

_BACKLOG = Script("admin/estimate_backlog")
_SAMPLE_MAILBOXES = 128
_RECENT_LETTERS = 2000


@dataclass
class SampledQueue(Queue):
    """A queue whose counts are estimates unless `exact`. It is `halted` if its kind is paused."""

    exact: bool = True
    halted: bool = False


async def backlog(
    transport: Transport, kinds: Iterable[str] = ()
) -> tuple[dict[str, SampledQueue], int]:
    """The queues that have mail, and those of `kinds`, and the exact number of dead letters."""
    queues: dict[str, SampledQueue] = {}
    share = _SAMPLE_MAILBOXES // transport.layout.partitions
    found = await transport.run_everywhere(_BACKLOG, share, *kinds)
    for _, *by_kind in found:
        for kind, halted, exact, sums in by_kind:
            queue = queues.setdefault(kind.decode(), SampledQueue())
            queue._add(*sums)
            queue.exact &= bool(exact)
            queue.halted |= bool(halted)
    return dict(sorted(queues.items())), sum(each[0] for each in found)


async def recent_dead(transport: Transport, where: DeadFilter) -> DeadFilter:
    """Move the filter's `since` forward until it leaves a few thousand letters to look through."""
    indexes = dead_letters.indexes(transport.layout, where.key)
    least, end = where._scores()
    counts = await replies(
        [transport.read(p, "ZCOUNT", index, least, end) for p, index in indexes.items()]
    )
    if sum(counts) <= _RECENT_LETTERS:
        return where
    # Each partition may give its share. The first to have done so sets the time for all.
    options = "BYSCORE", "REV", "LIMIT", _RECENT_LETTERS // len(indexes), 1, "WITHSCORES"
    lasts = await replies(
        [transport.read(p, "ZRANGE", index, end, least, *options) for p, index in indexes.items()]
    )
    times = [int(float(at)) for last in lasts for at in codec.pairs(last).values()]
    return replace(where, since=codec.load_time(max(times))) if times else where
