"""Every kind of key that redstore writes. lua/admin/kinds.lua has what the scripts need."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import TypeAlias

from redstore.admin import memories, views
from redstore.admin.record import Kind
from redstore.errors import ConflictError
from redstore.keys import bucket_of
from redstore.wire import Wire


def _after(colons: int) -> Callable[[bytes], int]:
    """The bucket of an id that ends with its actor's."""
    return lambda id: bucket_of(id.split(b":", colons)[colons])


def _letter_bucket(id: bytes) -> int:
    if not re.fullmatch(b"[0-9a-f]{16}", id):
        raise ValueError
    return int(id[:3], 16)


RECORDS = {
    kind.name: kind
    for kind in (
        Kind("slots", {"slot": "hash"}, views.slot),
        Kind(
            "sessions",
            {"session": "hash", "history": "list"},
            views.session,
            settle=views.settle_session,
        ),
        Kind(
            "mailboxes",
            {"mailbox": "hash", "mail": "zset"},
            views.mailbox,
            _after(1),
            work=True,
            settle=views.settle_mailbox,
        ),
        Kind("outboxes", {"outbox": "list"}, views.outbox, _after(1), work=True),
        Kind("dead_letters", {"dead": "hash"}, views.dead, _letter_bucket, work=True),
        Kind("results", {"result": "string"}, views.result, _after(2)),
        Kind("seen_ids", {"seen": "zset"}, views.seen, _after(1)),
        Kind("threads", {"thread": "hash", "checkpoints": "zset"}, views.thread),
        Kind("items", {"item": "hash"}, views.graph_item),
        Kind(
            "memories",
            {"memory": "hash", "memory-entries": "hash", "memory-rows": "hash"},
            memories.view,
            settle=memories.settle,
            core="memory-entries",
            derived={"memory-order": "zset", "memory-digests": "hash"},
            derive=memories.derive,
            spare=("memory-log", "memory-next"),
        ),
    )
}
PARTS = {part: kind for kind in RECORDS.values() for part in (*kind.written, *kind.spare)}
MAINS = {kind.main: kind for kind in RECORDS.values()}
# Rebuilt from the records. `dead` without an id lists the dead letters, and is `dead_index` here.
CHECKED_INDEXES = {"slots", "owned", "dead_index", "failed", "due", "token", "items"}
# Their readers check each entry, and their writers prune them.
HINTS = {"agent", "user", "kinds"}
# They belong to running processes, or to one deployment.
PASSING = {"lease", "line", "waiting", "writer", "staging", "imported", "layout"}
KNOWN = {*PARTS, *CHECKED_INDEXES, *HINTS, *PASSING}

# Ids by partition and kind of key. What is of no known partition or kind has whole names instead.
Page: TypeAlias = dict[tuple[int, str], list[bytes]]
STRAY = (-1, "")


async def scan(wire: Wire) -> AsyncIterator[Page]:
    """The namespace's keys, in pages. A key may come more than once."""
    layout = wire.layout
    start = len(layout.namespace.encode()) + len(":{")
    partitions = {b"%d" % tag: partition for partition, tag in enumerate(layout.tags)}
    known = {name.encode(): name for name in KNOWN - {"dead_index"}}
    servers = await wire.servers()
    async for names in wire.scan_keys():
        page: Page = defaultdict(list)
        for name in names:
            tag, _, rest = name[start:].partition(b"}:")
            kind, _, id = rest.partition(b":")
            if kind in known and tag in partitions and (id or known[kind] not in PARTS):
                page[partitions[tag], known[kind]].append(id)
            elif rest == b"dead" and tag in partitions:
                page[partitions[tag], "dead_index"].append(id)
            elif rest != b"layout":
                page[STRAY].append(name)
        yield page
    if await wire.servers() != servers:
        raise ConflictError("Partitions moved between servers during the scan. Run it again.")


def key_kind(name: str) -> str:
    """A kind of key of a `Page`, as it stands in the key's name."""
    return name.removesuffix("_index")
