"""What a thread holds, and how its parts are named and packed. See docs/langgraph.md."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import msgpack

from redstore import codec

# A value as a serializer gave it: the name of its format, and its bytes.
Blob: TypeAlias = tuple[str, bytes]


class Write(NamedTuple):
    """A pending write. At a negative number the last one stands, elsewhere the first."""

    path: str
    task: str
    number: int
    channel: str
    value: Blob


class Header(NamedTuple):
    """The field `checkpoint:<position>`."""

    body: Blob
    metadata: Blob
    run: str | None
    replayed: Sequence[str]
    transcripts: Sequence[tuple[str, int]]


# A step names the same few channels, versions and checkpoints again and again.
@lru_cache(4096, typed=True)
def escape(part: object) -> bytes:
    """A part of a field's name."""
    raw = codec.dump_text(str(part), "A name in a checkpoint")
    return raw.replace(b"%", b"%25").replace(b":", b"%3A").replace(b"\n", b"%0A")


@lru_cache(4096)
def unescape(part: bytes) -> str:
    """The text that `escape` was given."""
    return unquote(part.decode())


def position_of(ns: bytes, checkpoint_id: str | None) -> bytes:
    """A checkpoint's name in its thread. Empty for none."""
    return b"%b:%b" % (ns, escape(checkpoint_id)) if checkpoint_id else b""


def positions_among(names: Iterable[bytes]) -> list[bytes]:
    """The checkpoints that a thread with these fields has."""
    found = (name.removeprefix(b"links:") for name in names if name.startswith(b"links:"))
    return [position for position in found if position]


def member_of(position: bytes, era: bytes | None) -> bytes:
    """A checkpoint's member of its thread's sorted set. See lua/checkpoints/thread.lua."""
    return position.replace(b":", b":~%010d:" % int(era), 1) if era else position


def position_in(member: bytes) -> bytes:
    """The position that `member_of` was given."""
    return b"%b:%b" % (member.partition(b":")[0], member.rpartition(b":")[2])


def order_of(member: bytes) -> bytes:
    """What sorts the members of all namespaces, the oldest first."""
    return member.partition(b":")[2]


def entry_field(number: int, ns: bytes, transcript: bytes) -> bytes:
    """The field of one entry of a transcript."""
    return b"entry:%d:%b:%b" % (number, ns, transcript)


def run_field(run: str) -> bytes:
    """The mark of a run that made checkpoints in a thread."""
    return b"run:" + escape(run)


def pack(value: Any) -> bytes:
    """A field's stored form."""
    packed: bytes = msgpack.Packer(buf_size=1024).pack(value)  # `packb` would allocate 256 KiB.
    return packed


def unpack(raw: bytes | None, length: int | None, key: bytes) -> Any:
    """Read a tuple, of `length` items if that is given, from a field of the thread `key`."""
    try:
        row = msgpack.unpackb(raw, use_list=False)
        if type(row) is tuple and length in (None, len(row)):
            return row
    except (ValueError, TypeError):
        pass
    raise codec.corrupt(key, "lacks a field, or has one that cannot be read")


def load_header(raw: bytes | None, key: bytes) -> Header:
    """Read the field `checkpoint:<position>`."""
    return Header(*unpack(raw, len(Header._fields), key))


def merge_writes(batches: Iterable[bytes | None], key: bytes) -> list[Write]:
    """The writes that stand after these batches, in the order in which their tasks apply."""
    standing: dict[tuple[str, int], Write] = {}
    # A copy of a running thread may count a batch that it came too early for.
    for batch in filter(None, batches):
        for write in map(Write._make, unpack(batch, None, key)):
            if write.number < 0 or (write.task, write.number) not in standing:
                standing[write.task, write.number] = write
    return sorted(standing.values())
