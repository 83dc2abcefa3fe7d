"""Serializes the values of channels, a long list in parts that its next version can share."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from redstore.checkpoints import Blob, KnownList, LoadedList, NewList, Value
from redstore.checkpoints.lists import DIGEST_BYTES

# A shorter list is stored whole, which costs about what the rest of its checkpoint does.
_LONG_BYTES = 4096
# A part takes about this much room for itself, so smaller elements are stored `_GROUP` to a part.
_SMALL_BYTES = 64
_GROUP = 32
_ENTRY_BYTES = 1000


def _plain(serde: SerializerProtocol) -> SerializerProtocol:
    """Equal values encrypt differently each time, so parts are compared before encryption."""
    return serde.serde if isinstance(serde, EncryptedSerializer) else serde


def _digest(part: Blob) -> bytes:
    return sha256(part[1]).digest()[:DIGEST_BYTES]


def dump(serde: SerializerProtocol, value: Any, base: KnownList | None) -> Blob | NewList:
    """A channel's new value. `base` is its value at the parent checkpoint, if that is long."""
    if type(value) is not list or not value:
        return serde.dumps_typed(value)
    if base:
        group = base.stored.group
    else:
        whole = serde.dumps_typed(value)
        if len(whole[1]) < _LONG_BYTES:
            return whole
        group = _GROUP if len(whole[1]) < 2 * _SMALL_BYTES * len(value) else 1
    new = _split(serde, value, group, base)
    # The gap between the two bounds keeps a list from changing its grouping back and forth.
    if group == 1 and new.size < _SMALL_BYTES * len(value):
        return _split(serde, value, _GROUP, None)
    if group > 1 and new.size > 4 * _SMALL_BYTES * len(value):
        return _split(serde, value, 1, None)
    return new


def _split(
    serde: SerializerProtocol, value: list[Any], group: int, base: KnownList | None
) -> NewList:
    plain = _plain(serde)
    groups = [value[start : start + group] for start in range(0, len(value), group)]
    parts = [*map(plain.dumps_typed, groups)]

    def part(index: int) -> Blob:
        return parts[index] if plain is serde else serde.dumps_typed(groups[index])

    return NewList(group, [*map(_digest, parts)], sum(len(each[1]) for each in parts), part, base)


def load(serde: SerializerProtocol, value: Value) -> Any:
    """A channel's value, as it was given to `dump`."""
    if isinstance(value, LoadedList):
        return [element for part in value.parts for element in serde.loads_typed(part)]
    return serde.loads_typed(value)


def known(serde: SerializerProtocol, value: LoadedList, elements: list[Any]) -> KnownList:
    """What `dump` needs of a list that was loaded."""
    if _plain(serde) is serde:
        return KnownList(value.stored, b"".join(map(_digest, value.parts)))
    digests = _split(serde, elements, value.stored.group, None).digests
    return KnownList(value.stored, b"".join(digests))


def weight(lists: Mapping[str, KnownList]) -> int:
    """About how many bytes it takes to remember a checkpoint's long lists."""
    return sum(_ENTRY_BYTES + len(each.digests) for each in lists.values())
