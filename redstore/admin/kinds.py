"""Every kind of key that redstore writes. lua/admin/kinds.lua has what the scripts need."""

import re
from collections.abc import Callable

from redstore.admin import memories, views
from redstore.admin.record import Kind
from redstore.keys import bucket_of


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
            lazy="messages",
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
            lazy="entries",
            settle=memories.settle,
            core="memory-entries",
            spare=("memory-order", "memory-digests", "memory-log", "memory-next"),
        ),
    )
}
PARTS = {part: kind for kind in RECORDS.values() for part in (*kind.parts, *kind.spare)}
MAINS = {kind.main: kind for kind in RECORDS.values()}
# Rebuilt from the records. `dead` without an id lists the dead letters, and is `dead_index` here.
CHECKED_INDEXES = {"slots", "owned", "dead_index", "failed", "due", "token", "items"}
# Their readers check each entry, and their writers prune them.
HINTS = {"agent", "user", "kinds", "sweep"}
# They belong to running processes, or to one deployment.
PASSING = {"lease", "line", "waiting", "writer", "staging", "imported", "layout"}
KNOWN = {*PARTS, *CHECKED_INDEXES, *HINTS, *PASSING}
