"""An entry as search needs it, worked out once by the writer so that no reader parses text.

A row is a header, the vector as signed bytes, then the terms as 32-bit numbers. A long entry's
row ends with the vectors of its passages and their number, which format 1's readers take for terms.
"""

import struct
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from redstore.codec import dump_time, plain
from redstore.memory.entry import PROFILES, MemoryEntry, MemoryType
from redstore.memory.search import terms

Array: TypeAlias = NDArray[Any]

HEADER = np.dtype(
    [
        ("arrival", ">u8"),  # Hexadecimal digits, which the script puts in front.
        ("created", "<i8"),
        ("thread", "<u8"),  # The session of a conversation turn, else 0.
        ("norm", "<u2"),
        ("length", "<u2"),
        ("importance", "u1"),
        ("type", "u1"),
        ("traits", "u1"),
    ]
)
_PACK = struct.Struct("<qQHHBBB").pack
# Traits. Older rows also use the bits 1, 2 and 16, and lack the last two.
ABOUT_SELF, TELLS_TIME, DERIVED, LOOSE_LABELS, PASSAGES = 4, 8, 32, 64, 128
# The cosine of texts on one matter.
RELATED = 0.5
_TERM_WIDTH = 509

_SELF = frozenset({"i", "my", "me", "we", "our"})
_TIME = frozenset(
    """yesterday today tonight tomorrow ago last next recently since weekend week weeks month
    months year years monday tuesday wednesday thursday friday saturday sunday""".split()  # noqa: SIM905
)


def norms(vectors: Array) -> Array:
    """The length of each vector, and 1 for a vector of zeros."""
    lengths: Array = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float32).clip(1))
    return lengths


def unit(vectors: Array) -> Array:
    """Vectors of bytes as vectors of length 1."""
    scaled: Array = vectors / norms(vectors)[:, None]
    return scaled


@terms.by_hash
def _term_vector(text: str) -> bytes:
    vector = bytearray(_TERM_WIDTH)
    for term in map(crc32, map(str.encode, terms.stems(text))):
        vector[term % _TERM_WIDTH] = 1 if term >> 31 else 255  # As a signed byte, that is -1.
    return bytes(vector)


def term_vectors(texts: Sequence[str]) -> Array:
    """Stand-ins for embeddings: texts that share most of their words point the same way."""
    return np.frombuffer(b"".join(map(_term_vector, texts)), np.int8).reshape(-1, _TERM_WIDTH)


def labels(subject: str | None, tags: Sequence[str], session_id: str | int | None) -> list[int]:
    """The terms that filters look for."""
    found = [terms.label("tag", tag) for tag in tags]
    if subject is not None:
        found.append(terms.label("subject", subject))
    if session_id is not None:
        found.append(terms.label("session", session_id))
    return found


def loose_labels(subject: str | None, metadata: Mapping[str, Any]) -> list[int]:
    """The terms for a subject in any case, and for metadata. Equal values have equal terms."""
    found = [] if subject is None else [terms.label("folded", subject.casefold())]
    for key, value in metadata.items():
        # Python hashes 1 and 1.0 alike, and a number the same way in every process.
        number = hash(value) % 2**31 if isinstance(value, (int, float)) else None
        found.append(
            terms.label("metadata", f"{key}\0{value if isinstance(value, str) else number}")
        )
    return found


def snapshot(entry: MemoryEntry) -> MemoryEntry:
    """A copy of the fields that a row is made from. `dataclasses.replace` is much slower."""
    return MemoryEntry(
        entry.content,
        entry.memory_type,
        id=entry.id,
        importance=entry.importance,
        tier=entry.tier,
        speaker=entry.speaker,
        session_id=entry.session_id,
        subject=entry.subject,
        tags=[*entry.tags],
        metadata=plain(entry.metadata, "") if entry.metadata else {},
        created_at=entry.created_at,
        derived_from=entry.derived_from,
    )


def _row(entry: MemoryEntry, vector: bytes, norm: float, passages: Array | None) -> bytes:
    words, runs = terms.split(entry.content)
    found, length = terms.of_text(entry.content, words, runs)
    found.update(labels(entry.subject, entry.tags, entry.session_id))
    found.update(loose_labels(entry.subject, entry.metadata))
    if entry.speaker:
        found |= terms.of_speaker(entry.speaker)
    thread = 0
    if entry.memory_type == MemoryType.CONVERSATION and entry.session_id is not None:
        thread = int.from_bytes(blake2b(str(entry.session_id).encode(), digest_size=8).digest())
    traits = LOOSE_LABELS | DERIVED * bool(entry.derived_from)
    traits |= ABOUT_SELF * (not _SELF.isdisjoint(words))
    traits |= TELLS_TIME * (not _TIME.isdisjoint(words))
    tail = b""
    if passages is not None:
        traits |= PASSAGES
        tail = passages.tobytes() + bytes(-passages.size % 4) + struct.pack("<I", len(passages))
    created, code = dump_time(entry.created_at, "`created_at`"), PROFILES[entry.memory_type].code
    importance = round(entry.importance * 255)
    header = _PACK(created, thread, round(norm), min(length, 0xFFFF), importance, code, traits)
    return header + vector + struct.pack(f"<{len(found)}I", *found) + tail


def build(
    entries: Sequence[MemoryEntry], vectors: Array | None, passages: Mapping[int, Array]
) -> list[bytes]:
    """The rows of some entries. `passages` has the vectors of the long ones, by position."""
    if vectors is None:
        return [_row(entry, b"", 1, None) for entry in entries]
    extra = map(passages.get, range(len(entries)))
    return [*map(_row, entries, map(np.ndarray.tobytes, vectors), norms(vectors).tolist(), extra)]


def take_passages(row: bytes, dimensions: int) -> tuple[bytes, Array]:
    """A row that has passages, without them, and their vectors. Raises ValueError if damaged."""
    size = int.from_bytes(row[-4:], "little") * dimensions
    start = len(row) - 4 - size - -size % 4
    if not size or start < HEADER.itemsize + dimensions:
        raise ValueError("a row has the wrong length")
    return row[:start], np.frombuffer(row, np.int8, size, start).reshape(-1, dimensions)
