"""Counts what a namespace holds, and the work that waits in it."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from redstore import codec
from redstore.admin import kinds, scanning
from redstore.admin.transfer import Progress
from redstore.wire import Script, Wire

_BACKLOG = Script("admin/backlog")
_MEASURE = Script("admin/measure")


@dataclass
class Queue:
    """The messages and timers of one kind: those that are `ready` to run, and those due `later`."""

    ready: int = 0
    later: int = 0
    # For how many seconds the oldest ready one has been, and whose it is.
    oldest: float | None = None
    oldest_key: str | None = None


@dataclass
class Backlog:
    """The work in a namespace, by kind of worker."""

    queues: dict[str, Queue]
    dead_letters: int


@dataclass
class Stats:
    """What a namespace holds. `bytes` is empty if the server does not tell sizes."""

    backlog: Backlog
    # Slots by state, the commonest first. None counts those that have only data.
    states: dict[str | None, int] = field(default_factory=dict)
    records: dict[str, int] = field(default_factory=dict)
    bytes: dict[str, int] = field(default_factory=dict)


async def backlog(wire: Wire, ahead_micros: bytes) -> Backlog:
    layout = wire.layout
    queues: dict[str, Queue] = {}

    async def walk(partition: int) -> int:
        for kind in await wire.read(partition, "SMEMBERS", layout.key(partition, b"kinds")):
            queue, rank = queues.setdefault(kind.decode(), Queue()), None
            while rank != 0:
                rank, ready, later, waited, id = await wire.run_in(
                    partition, _BACKLOG, kind, rank or 0, ahead_micros
                )
                queue.ready += ready
                queue.later += later
                if id and waited / 1e6 >= (queue.oldest or 0):
                    queue.oldest, queue.oldest_key = waited / 1e6, id.decode()
        return int(await wire.read(partition, "ZCARD", layout.key(partition, b"dead")))

    dead = await asyncio.gather(*map(walk, range(layout.partitions)))
    return Backlog(dict(sorted(queues.items())), sum(dead))


async def stats(wire: Wire, progress: Progress | None) -> Stats:
    states: Counter[str | None] = Counter()
    records = dict.fromkeys([kind.plural for kind in kinds.RECORDS.values()], 0)
    sizes: Counter[str] = Counter()
    keys, weighed = 0, True
    async for page in scanning.scan(wire):
        page.pop(scanning.STRAY, None)
        replies = await asyncio.gather(
            *[
                wire.run_in(partition, _MEASURE, scanning.key_kind(name), *ids)
                for (partition, name), ids in page.items()
            ]
        )
        for (_, name), (count, size, *by_state) in zip(page, replies, strict=True):
            kind = kinds.PARTS.get(name)
            keys, weighed = keys + count, weighed and size >= 0
            sizes[kind.plural if kind else "other" if name in kinds.PASSING else "indexes"] += size
            if kind and name == kind.main:
                records[kind.plural] += count
            for state, slots in codec.pairs(by_state).items():
                states[None if state == codec.ABSENT else state.decode(errors="replace")] += int(
                    slots
                )
        if progress:
            progress("Counting keys", keys, None)
    found = await backlog(wire, b"")
    return Stats(found, dict(states.most_common()), records, dict(sizes) if weighed else {})
