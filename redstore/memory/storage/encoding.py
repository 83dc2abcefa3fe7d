"""An entry as Redis holds it: a line of JSON, then a line of state that the scripts keep.

lua/memory/entry.lua reads and writes the same state.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import blake2b, sha1
from typing import Any

from pydantic_core import from_json

from redstore.codec import corrupt, dump_json, dump_text, dump_time, load_time
from redstore.errors import InvalidValueError, TooLargeError
from redstore.keys import encode_id, show
from redstore.limits import count
from redstore.memory.entry import PROFILES, MemoryEntry, MemoryTier, MemoryType, choice

TEXT_BYTES = 64 * 1024
NONE = b"-"
# `expires_at` is stored as this key of the metadata, since format 1 allows no new field.
_EXPIRES = "redstore:expires"
# The order of the fields in the line of state.
TIER, _, PLACE, _, _ACCESSES, _USED, _SESSIONS, _, EPISODE, BELIEF = range(10)
CLUSTER, JUDGED, VERDICT, LATER = range(10, 14)
LIKELY, SUPERSEDED, RESTORED = b"likely", b"superseded", b"restored"

_TIERS = {tier.encode(): tier for tier in MemoryTier}
_TYPES = {type.value: type for type in MemoryType}
_YEAR_ONE = dump_time(datetime.min.replace(tzinfo=UTC), "")
_LAST_MOMENT = dump_time(datetime.max.replace(tzinfo=UTC), "")
# Runs of characters that NFKC may fold. It would also turn 10² into 102, and ① into 1.
_FOLDABLE = re.compile("[^²³¹¼-¾\u2070-\u209f\u2150-\u215f\u2460-\u24ff]+")


@dataclass(slots=True)
class StoredEntry:
    """A stored entry, with what upkeep needs to change it safely."""

    id: bytes
    entry: MemoryEntry
    body: bytes
    state: list[bytes]

    @property
    def version(self) -> bytes:
        """Changes with every edit, and not with use or upkeep."""
        return sha1(self.body, usedforsecurity=False).hexdigest().encode()

    @property
    def moment(self) -> bytes:
        """Sorts by `created_at`, then by order of arrival."""
        return self.state[PLACE][1:]


def check_text(value: object, name: str) -> str:
    """Check the content of an entry, or a query."""
    if len(dump_text(value, name)) > TEXT_BYTES:
        raise TooLargeError(f"{name} is past the limit of {TEXT_BYTES // 1024} KiB. Shorten it.")
    return str.__str__(value)


def check_fraction(value: float, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value <= 1:
        raise InvalidValueError(f"`{name}` must be a number from 0 to 1.")
    return value


def digest(content: str) -> bytes:
    """Equal for texts that differ only in white space or in Unicode form."""
    if not content.isascii():
        content = _FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), content)
    return blake2b(" ".join(content.split()).encode(), digest_size=14).hexdigest().encode()


def _checked_fields(entry: MemoryEntry) -> dict[str, Any]:
    """The fields beside the content, without those that have their default value."""
    memory_type = choice(MemoryType, entry.memory_type, "memory_type")
    fields: dict[str, Any] = {
        "memory_type": memory_type.value,
        "created_at": entry.created_at.astimezone(UTC).isoformat(),
    }
    importance = check_fraction(entry.importance, "importance")
    if importance != PROFILES[memory_type].importance:
        fields["importance"] = importance
    for name in ("speaker", "subject", "source", "kind"):
        if (value := getattr(entry, name)) is not None:
            fields[name] = check_text(value, f"`{name}`")
    if entry.session_id is not None:
        encode_id(entry.session_id, "session_id")
        fields["session_id"] = entry.session_id
    for name, wanted in (("tags", list), ("metadata", dict), ("pinned", bool)):
        if not isinstance(value := getattr(entry, name), wanted):
            raise InvalidValueError(f"`{name}` must be a {wanted.__name__}.")
        if value:
            fields[name] = value
    for tag in entry.tags:
        check_text(tag, "A tag")
    if _EXPIRES in entry.metadata:
        raise InvalidValueError(f"The metadata key {_EXPIRES!r} is reserved. Set `expires_at`.")
    if entry.expires_at is not None:
        micros = min(max(0, dump_time(entry.expires_at, "`expires_at`")), _LAST_MOMENT)
        fields["metadata"] = {**entry.metadata, _EXPIRES: f"{micros:018}"}
    if entry.derived_from:
        fields.update(derived_from=entry.derived_from, confidence=entry.confidence)
    return fields


def dump(entry: MemoryEntry) -> tuple[bytes, bytes, bytes]:
    """Check an entry. Returns its id, its JSON and the start of its state."""
    if not isinstance(entry, MemoryEntry):
        raise InvalidValueError("Pass a MemoryEntry, such as MemoryEntry('I like tea').")
    id = encode_id(entry.id)
    name = f"Memory entry {show(id)}"
    if not check_text(entry.content, name).strip():
        raise InvalidValueError(f"{name} is blank. Give it some content.")
    created = dump_time(entry.created_at, "`created_at`")
    content = dump_json(entry.content, name)
    rest = dump_json(_checked_fields(entry), name)
    if len(rest) > TEXT_BYTES and not entry.derived_from:
        raise TooLargeError(
            f"{name} has metadata and labels past the limit of {TEXT_BYTES // 1024} KiB. Trim them."
        )
    used = entry.last_accessed_at
    state = b"%b %06d %d%015x %b %d %d %d" % (
        choice(MemoryTier, entry.tier, "tier").encode(),
        round(entry.importance * 999_999),
        PROFILES[entry.memory_type].code,
        created - _YEAR_ONE,
        NONE if entry.derived_from else digest(entry.content),
        count(entry.access_count, "access_count", least=0),
        0 if used is None else max(0, dump_time(used, "`last_accessed_at`")),
        count(entry.session_count, "session_count", least=0),
    )
    return id, b'{"content":%b,%b' % (content, rest[1:]), state


def load(id: bytes, raw: bytes, key: bytes) -> StoredEntry:
    """Read the field `id` of the hash of entries, whose name is `key`."""
    body, _, line = raw.partition(b"\n")
    state = line.split(b" ", LATER)
    try:
        fields = from_json(body, cache_strings="keys")
        entry = MemoryEntry(
            fields.pop("content"),
            _TYPES[fields.pop("memory_type")],
            id=id.decode(),
            tier=_TIERS[state[TIER]],
            created_at=datetime.fromisoformat(fields.pop("created_at")),
            **fields,
        )
        if _EXPIRES in entry.metadata:
            entry.expires_at = load_time(entry.metadata.pop(_EXPIRES))
        if state[_ACCESSES] != b"0" or state[_USED] != b"0" or state[_SESSIONS] != b"0":
            entry.access_count = int(state[_ACCESSES])
            entry.session_count = int(state[_SESSIONS])
            entry.last_accessed_at = None if state[_USED] == b"0" else load_time(state[_USED])
        if state[LATER]:
            entry.contradicted_by = state[LATER].decode()
            if state[VERDICT] == SUPERSEDED:
                entry.superseded_by = entry.contradicted_by
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise corrupt(key, f"has a damaged entry {show(id)}") from None
    return StoredEntry(id, entry, body, state)
