"""How a feature declares what it stores, so that admin can count, check, copy and erase it.

A feature has a `record.py` with a `Declaration` named `DECLARED`, and if the defaults in
lua/records/registry.lua do not suit it, a `record.lua`. Both are found by their names.
"""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from redstore import codec
from redstore.keys import bucket_of
from redstore.transport import Transport
from redstore.transport.scripts import Argument

RedisType: TypeAlias = Literal["hash", "zset", "list", "string", "stream"]
# A command for redis-cli, in which KEY stands for the key's name.
Read: TypeAlias = tuple[str, ...]

KEY = "<key>"
READS: dict[RedisType, Read] = {
    "hash": ("HGETALL", KEY),
    "zset": ("ZRANGE", KEY, "0", "-1", "WITHSCORES"),
    "list": ("LRANGE", KEY, "-10", "-1"),
    "string": ("GET", KEY),
    "stream": ("XRANGE", KEY, "-", "+"),
}

_discard = deque[Any](maxlen=0).extend


class Readable(NamedTuple):
    """Turns a list's stored items into JSON for people, and back."""

    dump: Callable[[list[bytes]], list[Any]]
    load: Callable[[list[Any]], list[bytes]]


@dataclass(frozen=True, eq=False)
class RecordType:
    """A type of record: the keys `<name>:<id>` that one script writes together.

    Attributes:
        plural: Its name in counts and in a user's export.
        parts: The keys that an export holds, with their Redis types. The first names the type.
        view: The record in plain values. It raises on whatever the library could not read.
        bucket: The bucket of an id, which picks its partition.
        lazy: The name of a long list in the view that is an iterator, so a check need not hold it.
        work: Whether it is gone once it is done, so that a second import must not bring it back.
        settle: Makes the pages of a large record fit together. False has it read again.
        core: The part without which it does not exist, if that is not the first.
        spare: Keys of its own that an export does without.
        readable: For parts that an export holds as JSON instead of their bytes.
        counts: What erasure counts in it, if not `plural`. Empty if no user ever owns one.
        user_index: The sorted set `<name>:<user>` that lists its ids, if `owned` does not.
        user_view: Replaces `view` in a user's export, if it may also hold other users' data.
        erase: Given the partition, id and user, if its record.lua has `erase = false`. It must
            take the record off the user's index, and returns counts.
        imported: Called with the id of each record that an import has stored or found stored.
        before_read: Called with the id of each record before it is read.
        summary: What `inspect` shows, given the id and `last`, if the view would be too large.
        reads: How redis-cli best shows a part, if not as its Redis type has it. None omits it.
    """

    plural: str
    parts: dict[str, RedisType]
    view: Callable[["StoredRecord"], dict[str, Any]]
    bucket: Callable[[bytes], int] = bucket_of
    lazy: str = ""
    work: bool = False
    settle: Callable[[Transport, "StoredRecord"], Awaitable[bool]] | None = None
    core: str = ""
    spare: tuple[str, ...] = ()
    readable: Mapping[str, Readable] = field(default_factory=dict)
    counts: tuple[str, ...] | None = None
    user_index: str = ""
    user_view: Callable[["StoredRecord", bytes], dict[str, Any]] | None = None
    erase: Callable[[Transport, int, bytes, bytes], Awaitable[dict[str, int]]] | None = None
    imported: Callable[[Transport, bytes], Awaitable[None]] | None = None
    before_read: Callable[[Transport, bytes], Awaitable[object]] | None = None
    summary: Callable[[Transport, bytes, int], Awaitable[dict[str, Any]]] | None = None
    reads: Mapping[str, Read | None] = field(default_factory=dict)

    @cached_property
    def name(self) -> str:
        return next(iter(self.parts))

    @cached_property
    def main(self) -> str:
        return self.core or self.name

    @cached_property
    def path(self) -> str:
        """What a script's `registry.load` takes."""
        return f"{registry().features[self]}/{self.name}"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return *self.parts, *self.spare

    @cached_property
    def is_one_hash(self) -> bool:
        return [*self.parts.values()] == ["hash"]

    @cached_property
    def shape(self) -> str:
        """The parts as lua/admin/parts.lua takes them."""
        return " ".join(f"{name} {redis_type}" for name, redis_type in self.parts.items())


@dataclass(frozen=True)
class Declaration:
    """Every name of a key that one feature writes.

    Attributes:
        records: What an export holds.
        indexes: Keys that are rebuilt from the records.
        transient: Keys that belong to running processes, and that an export leaves out.
        counts: What erasure counts in transient keys.
        reads: How redis-cli shows those other keys that are `<name>:<conversation>`.
    """

    records: Sequence[RecordType] = ()
    indexes: Sequence[str] = ()
    transient: Sequence[str] = ()
    counts: Sequence[str] = ()
    reads: Mapping[str, Read] = field(default_factory=dict)


@dataclass(slots=True)
class StoredRecord:
    """A record as Redis holds it. `expires` is in milliseconds since 1970, or 0 for never.

    `parts` has a list for a list or a string, and a dict for the others. `entries` opens a stream.
    """

    type: RecordType
    id: bytes
    user: bytes
    expires: int
    parts: dict[str, Any]
    prefix: bytes = b""
    # A key that has the wrong Redis type, which leaves the parts empty.
    wrong_type: bytes = b""

    @property
    def key(self) -> bytes:
        return b"%b%b:%b" % (self.prefix, self.type.name.encode(), self.id)

    def entries(self, part: str) -> dict[bytes, dict[bytes, bytes]]:
        """The fields of each entry of a stream, by its id."""
        return {id: unpack_entry(packed) for id, packed in self.parts[part].items()}

    def _view(self, read: Callable[[Any], object], user: bytes = b"") -> dict[str, Any]:
        if self.wrong_type:
            raise codec.corrupt(self.wrong_type, "has the wrong type")
        try:
            share = self.type.user_view
            found = share(self, user) if user and share else self.type.view(self)
            if lazy := self.type.lazy:
                found[lazy] = read(found[lazy])
        except (LookupError, ValueError, TypeError, OverflowError):
            raise codec.corrupt(self.key, "lacks a field, or has one that cannot be read") from None
        return found

    def view(self, user: bytes = b"") -> dict[str, Any]:
        """The record, or a user's share of it, in plain values. Raises CorruptDataError."""
        return self._view(list, user)

    def check(self) -> None:
        """Raise CorruptDataError if it is damaged."""
        self._view(_discard)


def pack_entry(fields: Mapping[bytes, bytes]) -> bytes:
    """A stream's entry as lua/admin/parts.lua takes it."""
    return b"".join([b"%d:%b" % (len(text), text) for pair in fields.items() for text in pair])


def unpack_entry(packed: bytes) -> dict[bytes, bytes]:
    """Undo `pack_entry`."""
    flat, at = [], 0
    while at < len(packed):
        start = packed.index(b":", at) + 1
        at = start + int(packed[at : start - 1])
        flat.append(packed[start:at])
    return codec.pairs(flat)


async def scan_pages(
    transport: Transport, partition: int, command: str, key: bytes, *options: Argument
) -> AsyncIterator[dict[bytes, bytes]]:
    """The replies of HSCAN or ZSCAN."""
    cursor = None
    while cursor != b"0":
        cursor, flat = await transport.read(partition, command, key, cursor or 0, *options)
        yield codec.pairs(flat)


def moment(millis: bytes | int | None) -> datetime | None:
    """Milliseconds since 1970 as a time. None and 0 stand for never."""
    return codec.load_time(int(millis) * 1000) if millis else None


def with_last_items(values: dict[str, Any], last: int) -> dict[str, Any]:
    """A copy in which each list has only its `last` items."""
    return {
        name: value[max(0, len(value) - last) :] if isinstance(value, list) else value
        for name, value in values.items()
    }


def bucket_after(colons: int) -> Callable[[bytes], int]:
    """The `bucket` for ids that end with their conversation's, after so many colons."""
    return lambda id: bucket_of(id.split(b":", colons)[colons])


@dataclass(frozen=True, eq=False)
class KeyType:
    """What the keys of one name are."""

    name: str
    role: Literal["record", "index", "transient", "unknown"]
    record: RecordType | None = None

    @property
    def main_of(self) -> RecordType | None:
        """The type of record that exists if such a key does."""
        return self.record if self.record and self.record.main == self.name else None


class Registry:
    """All features' declarations together."""

    def __init__(self, features: Mapping[str, Declaration]) -> None:
        declarations = features.values()
        self.features = {each: name for name, it in features.items() for each in it.records}
        self.types = {each.name: each for it in declarations for each in it.records}
        self.reads = {name: read for it in declarations for name, read in it.reads.items()}
        # A name can have two uses: `dead:<id>` is a record, and `dead` alone is their index.
        self.without_id = {
            **{n.encode(): KeyType(n, "index") for it in declarations for n in it.indexes},
            **{n.encode(): KeyType(n, "transient") for it in declarations for n in it.transient},
        }
        self.with_id = self.without_id | {
            name.encode(): KeyType(name, "record", each)
            for each in self.types.values()
            for name in each.keys
        }
        counts = [(it.plural,) if it.counts is None else it.counts for it in self.types.values()]
        self.counts = [n for names in (*counts, *(it.counts for it in declarations)) for n in names]


# The keys of the transport and of admin itself.
_CORE = Declaration(indexes=["owned"], transient=["writer", "layout", "staging", "imported"])


@cache
def registry() -> Registry:
    """What the features declare, in reverse order of name so that slots and sessions lead."""
    files = sorted(Path(__file__).parent.glob("*/record.py"), reverse=True)
    names = [file.parent.name for file in files]
    found = {name: import_module(f"redstore.{name}.record").DECLARED for name in names}
    return Registry(found | {"admin": _CORE})
