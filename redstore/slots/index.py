"""Counts and lists slots from each partition's index, a sorted set scored by their expiry.

A Cluster has 64 partitions, so there these use plain commands, which cost a third of a script.
With one partition, a script saves a round trip.
"""

from collections.abc import AsyncIterator
from itertools import compress, islice

from redstore.codec import ABSENT
from redstore.slots.record import find
from redstore.tasks import replies
from redstore.transport import Script, Transport

_COUNT = Script("slots/count")
_SCANS_AT_ONCE, _PAGE = 64, 250


async def count(transport: Transport) -> int:
    """How many slots have not expired. One script on each server tells its time for the rest."""
    if transport.layout.partitions == 1:
        return int((await transport.run_in(0, _COUNT))[0])
    servers = transport.known_servers()
    firsts = await replies([transport.run_in(first, _COUNT) for first, *_ in servers])
    calls = [
        transport.read(each, b"ZCOUNT", transport.layout.key(each, b"slots"), now, b"+inf")
        for (_, *others), (_, now) in zip(servers, firsts, strict=True)
        for each in others
    ]
    total: int = sum(found for found, _ in firsts) + sum(await replies(calls))
    return total


async def is_empty(transport: Transport) -> bool:
    """Slots spread evenly, so the first partition usually tells."""
    found, _ = await transport.run_in(0, _COUNT)
    return not (found or (transport.layout.partitions > 1 and await count(transport)))


def scan(transport: Transport) -> AsyncIterator[list[bytes]]:
    """The ids of all slots, in pages."""
    one = transport.layout.partitions == 1
    return find(transport, 0, b"", ABSENT) if one else _scan_many(transport)


async def _scan_many(transport: Transport) -> AsyncIterator[list[bytes]]:
    layout = transport.layout
    cursors = dict.fromkeys(range(layout.partitions), b"0")
    while asked := list(islice(cursors, _SCANS_AT_ONCE)):
        calls = [
            transport.read(p, b"ZSCAN", layout.key(p, b"slots"), cursors.pop(p), b"COUNT", _PAGE)
            for p in asked
        ]
        pages = []
        for partition, (cursor, flat) in zip(asked, await replies(calls), strict=True):
            if cursor != b"0":
                cursors[partition] = cursor
            if ids := flat[::2]:
                prefix = layout.key(partition, b"slot:")
                pages.append((partition, ids, [prefix + id for id in ids]))
        # An entry can outlive its slot. Usually none has, which one EXISTS for the page shows.
        # A brace in an id can send a command for several keys to the wrong shard.
        calls = [
            transport.read(partition, b"EXISTS", *(keys[:1] if b"}" in b"".join(ids) else keys))
            for partition, ids, keys in pages
        ]
        for (partition, ids, keys), found in zip(pages, await replies(calls), strict=True):
            if found == len(ids):
                yield ids
            else:
                each = await replies([transport.read(partition, b"EXISTS", key) for key in keys])
                yield list(compress(ids, each))
