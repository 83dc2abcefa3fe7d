"""Finds, exports and erases what one user owns, at a cost that follows that user's data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, compress
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from redstore import codec
from redstore.admin.reading import chain_reads, read_records
from redstore.errors import ConfigurationError
from redstore.keys import Id, encode_id, show
from redstore.paging import call_each
from redstore.records import registry
from redstore.tasks import replies
from redstore.transport import Script, Transport

_OWNED = Script("admin/owned")
_ERASE = Script("admin/erase")
_MOST_ROUNDS = 10


class Erased(dict[str, int]):
    """How many things were erased, by name.

    Attributes:
        kept: The records that stay because others share them, each as `<type>:<id>`.
    """

    def __init__(self) -> None:
        super().__init__(dict.fromkeys(registry().counts, 0))
        self.kept: list[str] = []

    def _add(self, counts: Iterable[tuple[str, int]]) -> None:
        for name, count in counts:
            # A record.lua that counts nothing itself gives its type's name.
            if it := registry().types.get(name):
                name = it.plural
            name = name if name in self else "other"
            self[name] = self.get(name, 0) + count


class OwnedRecord(NamedTuple):
    partition: int
    name: str
    id: bytes
    kept: bool
    counts: tuple[tuple[str, int], ...]


@cache
def _indexes() -> list[tuple[bytes, bytes]]:
    """Each index of a user's, with what makes its members "<type>:<id>"."""
    own = [it for it in registry().types.values() if it.user_index]
    return [(b"owned", b""), *[(it.user_index.encode(), it.name.encode() + b":") for it in own]]


def _counts(flat: list[bytes]) -> tuple[tuple[str, int], ...]:
    return tuple((name.decode(), int(count)) for name, count in codec.pairs(flat).items())


async def _partitions_of(transport: Transport, user: bytes) -> list[int]:
    """Those in which a user may own something. Asking costs far less than a script in each."""
    prefixes = transport.layout.prefixes[: transport.layout.partitions]
    if len(prefixes) == 1:
        return [0]
    ends = [b"%b:%b" % (name, user) for name, _ in _indexes()]
    found = await replies(
        [transport.read(p, b"EXISTS", *map(it.__add__, ends)) for p, it in enumerate(prefixes)]
    )
    return list(compress(range(len(prefixes)), found))


async def _partitions_rechecked(transport: Transport, user: bytes) -> list[int]:
    """`_partitions_of`, asked again if it finds none.

    A turn can carry text from a partition that is still to be looked at into one that has been.
    """
    return await _partitions_of(transport, user) or await _partitions_of(transport, user)


async def owned_records(
    transport: Transport,
    user: bytes,
    partitions: list[int] | None = None,
    *,
    only: str = "",
    counting: bool = False,
) -> list[OwnedRecord]:
    """What a user owns, or `only` one type of it. The records have counts only if `counting`."""
    found, options = {}, (user, only, int(counting))
    partitions = partitions or await _partitions_of(transport, user)
    # For each partition, the indexes that are not at their end, with their cursors.
    steps = {p: [(*index, b"0") for index in _indexes()] for p in partitions}
    while steps := {p: indexes for p, indexes in steps.items() if indexes}:
        pages = await replies(
            [transport.run_in(p, _OWNED, *options, *chain(*steps[p])) for p in steps]
        )
        for p, (cursors, records) in zip(steps, pages, strict=True):
            for name, id, kept, *flat in records:
                found[p, name, id] = OwnedRecord(p, name.decode(), id, bool(kept), _counts(flat))
            going_on = zip(steps[p], cursors, strict=True)
            steps[p] = [(index, start, at) for (index, start, _), at in going_on if at != b"0"]
    return sorted(found.values())


def group(found: Iterable[OwnedRecord]) -> dict[tuple[int, str], list[bytes]]:
    """The ids by partition and type, without the records that others share."""
    groups = defaultdict(list)
    for each in found:
        if not each.kept:
            groups[each.partition, each.name].append(each.id)
    return groups


def _note_kept(record: OwnedRecord, erased: Erased) -> None:
    erased.kept.append(f"{record.name}:{record.id.decode(errors='replace')}")


async def _erase_in(transport: Transport, partition: int, user: bytes, erased: Erased) -> None:
    status, noted = None, 0
    while status != b"done":
        reply = await transport.run_in(partition, _ERASE, user, noted, *chain(*_indexes()))
        status, *flat = reply.split()
        erased._add(_counts(flat))
        if status == b"ask":
            noted = 1
            for each in await owned_records(transport, user, [partition]):
                if each.kept:
                    _note_kept(each, erased)
                elif (it := registry().types.get(each.name)) and it.erase:
                    erased._add((await it.erase(transport, partition, each.id, user)).items())


class Users:
    """The part of `Admin` that exports and erases users."""

    _transport: Transport

    async def export_user(self, user_id: Id) -> dict[str, Any]:
        """Read all that a user owns.

        Args:
            user_id: The user.

        Returns:
            Their records by type, in values that `json.dump` takes.
        """
        transport, user = self._transport, encode_id(user_id, "user_id")
        types = registry().types
        views: dict[str, Any] = {it.plural: [] for it in types.values() if it.counts != ()}
        reads = []
        for (partition, name), ids in group(await owned_records(transport, user)).items():
            if name in types:
                reads.append(read_records(transport, partition, types[name], ids))
            elif name.encode() not in registry().with_id:
                key = transport.layout.key(partition, name.encode(), ids[0])
                raise ConfigurationError(
                    f"{show(key)} is no key that this release knows. Use the release that wrote it."
                )
        async for record in chain_reads(reads):
            views[record.type.plural].append(record.view(user))
        return {"user_id": user.decode(), **to_jsonable_python(views, bytes_mode="base64")}

    async def erase_user(self, user_id: Id, *, dry_run: bool = False) -> Erased:
        """Delete all that a user owns, and make their running turns store nothing.

        Args:
            user_id: The user.

        Returns:
            A dict of counts, whose `kept` names the records that stay because others share them.
        """
        transport, user = self._transport, encode_id(user_id, "user_id")
        erased = Erased()
        if dry_run:
            for each in await owned_records(transport, user, counting=True):
                _note_kept(each, erased) if each.kept else erased._add(each.counts)
            return erased
        partitions: Sequence[int] = await _partitions_rechecked(transport, user)
        for _ in range(_MOST_ROUNDS if partitions else 0):  # Past the last, what arrives is new.
            await call_each(lambda each: _erase_in(transport, each, user, erased), partitions)
            if transport.layout.partitions == 1 or not await _partitions_rechecked(transport, user):
                break
            # Turns are passing it on, and it may leave that partition before we get there.
            partitions = range(transport.layout.partitions)
        erased.kept = list(dict.fromkeys(erased.kept))
        return erased
