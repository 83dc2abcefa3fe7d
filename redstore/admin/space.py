"""Makes room on a full server: finds the largest records, deletes one, and expires idle ones."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from heapq import nlargest

from redstore import codec, limits
from redstore.admin import scanning
from redstore.admin.reading import read_records
from redstore.admin.scanning import Progress
from redstore.admin.stats import MEASURE
from redstore.errors import InvalidValueError
from redstore.limits import Duration
from redstore.records import KeyType, RecordType, registry
from redstore.tasks import replies
from redstore.transport import Script, Transport

_DELETE = Script("admin/delete")
_EXPIRE = Script("admin/expire")
_COUNT_IDLE = Script("admin/count_idle")
# The records that a store's `slot_ttl` and `session_ttl` govern.
_EXPIRING = ("slots", "sessions", "threads")


@dataclass(frozen=True)
class SizedRecord:
    """A record and about how many `bytes` it takes. Its `name` is `<type>:<id>`."""

    name: str
    bytes: int


@dataclass(frozen=True)
class Expired:
    """Idle records by type: those `deleted` at once, and those now `expiring` unless written to."""

    deleted: Counter[str] = field(default_factory=Counter)
    expiring: Counter[str] = field(default_factory=Counter)


async def _weigh(
    transport: Transport, partition: int, record_type: RecordType, ids: list[bytes]
) -> dict[bytes, int]:
    sizes, _ = await transport.run_in(partition, MEASURE, " ".join(record_type.keys), *ids)
    if min(sizes) >= 0:
        return dict(zip(ids, sizes, strict=True))
    # The server does not tell, so count the contents.
    return {
        record.id: sum(
            sum(map(len, [*part, *part.values()] if type(part) is dict else part))
            for part in record.parts.values()
        )
        async for record in read_records(transport, partition, record_type, ids)
    }


class Space:
    """The part of `Admin` that makes room."""

    _transport: Transport

    async def largest(
        self, limit: int = 20, *, progress: Progress | None = None
    ) -> list[SizedRecord]:
        """Find the records that take the most memory. It weighs every one.

        Args:
            limit: How many to return.

        Returns:
            The largest first, each with the name that `delete` takes.
        """
        limit = limits.count(limit, "limit")
        top: list[tuple[int, str, bytes]] = []

        async def weigh(partition: int, key: KeyType, ids: list[bytes]) -> None:
            nonlocal top
            if it := key.main_of:
                sizes = await _weigh(self._transport, partition, it, ids)
                least = top[-1][0] if len(top) == limit else 0
                if larger := [(size, it.name, id) for id, size in sizes.items() if size > least]:
                    top = nlargest(limit, {*top, *larger})

        await scanning.visit(self._transport, weigh, progress, "Weighing keys")
        return [
            SizedRecord(f"{name}:{id.decode(errors='replace')}", size) for size, name, id in top
        ]

    async def delete(self, name: str, *, dry_run: bool = False) -> SizedRecord | None:
        """Delete one record with its index entries, even a damaged one or on a full server.

        A turn that is running on it stores nothing.

        Args:
            name: `<type>:<id>`, such as "session:42:7".

        Returns:
            What was deleted, or None if there is no such record.

        Raises:
            InvalidValueError: The name does not start with a type of record.
        """
        type_name, _, id = codec.dump_text(name, "`name`").partition(b":")
        record_type = registry().types.get(type_name.decode())
        if not (record_type and id):
            types = ", ".join(registry().types)
            raise InvalidValueError(f"A record is named <type>:<id>. The types are {types}.")
        # An outbox is not in the partition of its id, and may be in several.
        transport = self._transport
        everywhere, key = range(transport.layout.partitions), transport.layout.key
        main = record_type.main.encode()
        there = await replies([transport.read(p, "EXISTS", key(p, main, id)) for p in everywhere])
        size = 0
        for partition in filter(there.__getitem__, everywhere):
            size += sum((await _weigh(transport, partition, record_type, [id])).values())
            if not dry_run:
                await transport.run_in(partition, _DELETE, record_type.path, id)
        return SizedRecord(name, size) if any(there) else None

    async def expire(
        self,
        idle: Duration,
        *,
        only: Collection[str] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Expired:
        """Let each slot, session and thread go once it has not been written to for a time.

        A session that has been idle for longer is deleted at once. Slots and threads do not record
        their last write, so their time starts now. A write gives a record the store's own time to
        live again. A conversation that is held, or has mail or a timer, is left alone.

        Args:
            idle: That time.
            only: Some of "slots", "sessions" and "threads".

        Returns:
            How many records of each type were deleted, and how many got an expiry.

        Raises:
            InvalidValueError: `only` names something else.
        """
        types = set(_EXPIRING if only is None else only)
        if not types <= set(_EXPIRING):
            raise InvalidValueError(f"`only` must be a list of {', '.join(_EXPIRING)}.")
        millis = limits.millis(limits.seconds(idle, "idle"), "idle")
        script = _COUNT_IDLE if dry_run else _EXPIRE
        deleted, expiring = Counter[str](), Counter[str]()

        async def expire_some(partition: int, key: KeyType, ids: list[bytes]) -> None:
            if (it := key.main_of) and it.plural in types:
                reply = await self._transport.run_in(partition, script, it.path, millis, *ids)
                now, later = reply.split()
                deleted[it.plural] += int(now)
                expiring[it.plural] += int(later)

        await scanning.visit(self._transport, expire_some, progress, "Looking at keys")
        return Expired(+deleted, +expiring)
