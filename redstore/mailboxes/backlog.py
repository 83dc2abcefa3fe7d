"""The mail that waits, for one conversation or for all, as an operator sees it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from redstore import codec
from redstore.mailboxes.record import item
from redstore.tasks import replies
from redstore.transport import Script, Transport

_BACKLOG = Script("mailboxes/backlog")
_INSPECT = Script("mailboxes/inspect")


@dataclass
class Queue:
    """The messages and timers of one kind.

    Those that are `ready` wait only for a worker. Those for `later` wait for their time, or behind
    a backoff or a `Defer`.
    """

    ready: int = 0
    later: int = 0
    # For how many seconds the oldest ready one has been, and whose it is.
    oldest: float | None = None
    oldest_key: str | None = None
    paused: int = 0

    def _add(self, ready: int, later: int, paused: int, waited_micros: int, key: bytes) -> None:
        """Add the sums of lua/mailboxes/depth.lua."""
        self.ready += ready
        self.later += later
        self.paused += paused
        if key and waited_micros / 1e6 >= (self.oldest or 0):
            self.oldest, self.oldest_key = waited_micros / 1e6, key.decode()


@dataclass
class Backlog:
    """The work in a namespace, by kind of worker."""

    queues: dict[str, Queue]
    dead_letters: int


@dataclass(frozen=True)
class Item:
    """A message, or a timer with its name in `timer`."""

    id: str | None
    timer: str | None
    payload: Any
    due_at: datetime
    attempts: int
    retry_at: datetime | None
    error: str | None


@dataclass(frozen=True)
class Mailbox:
    """One kind of mail. `messages` and `timers` hold the first ten of `depth` and `timer_count`."""

    kind: str
    depth: int
    timer_count: int
    # How many items may run now, and for how many seconds the oldest of those could have.
    ready: int
    age: float | None
    messages: list[Item]
    timers: list[Item]
    paused: bool = False


async def backlog(transport: Transport, ahead_micros: bytes) -> Backlog:
    """Count the mailboxes that have something due within a time, or all for b""."""
    queues: dict[str, Queue] = {}
    dead: dict[int, int] = {}
    # Each is a partition, with the kind and the rank at which it goes on once it has begun.
    steps: list[tuple[Any, ...]] = [
        (partition,) for partition in range(transport.layout.partitions)
    ]
    while steps:
        found = await replies(
            [transport.run_in(p, _BACKLOG, ahead_micros, *at) for p, *at in steps]
        )
        asked, steps = steps, []
        for (partition, *_), (dead[partition], *by_kind) in zip(asked, found, strict=True):
            for kind, rank, sums in by_kind:
                queues.setdefault(kind.decode(), Queue())._add(*sums)
                if rank is not None:
                    steps.append((partition, kind, rank))
    return Backlog(dict(sorted(queues.items())), sum(dead.values()))


def load_mailbox(id: bytes, reply: list[Any], now: int) -> Mailbox:
    """One of `depth.mailboxes`, of lua/mailboxes/depth.lua."""
    kind, depth, timer_count, ready, since, paused, listed = reply
    messages: list[Item] = []
    timers: list[Item] = []
    for name, due, envelope, attempts, retry, error in listed:
        found = Item(
            **item(id, envelope),
            due_at=codec.load_time(due),
            attempts=int(attempts),
            retry_at=codec.load_time(int(float(retry))) if retry else None,
            error=error and error.decode(errors="replace"),
        )
        (timers if name.startswith(b"timer:") else messages).append(found)
    age = (now - since) / 1e6 if ready else None
    return Mailbox(kind.decode(), depth, timer_count, ready, age, messages, timers, bool(paused))


async def mailboxes(transport: Transport, id: bytes, most: int) -> list[Mailbox]:
    """A conversation's mailboxes, each with its first `most` messages and timers."""
    now, found = await transport.run(_INSPECT, id, most)
    return [load_mailbox(id, each, now) for each in sorted(found)]
