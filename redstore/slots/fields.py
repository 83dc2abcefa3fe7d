"""How a slot's state and data stand in its hash. See lua/slots/slot.lua."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json, to_json

from redstore import codec
from redstore.errors import InvalidValueError, TooLargeError
from redstore.limits import SLOT_FIELDS, VALUE_BYTES

STATE = b"state"
_PREFIX = b"data:"
_OWN = frozenset({STATE, b"order", b"birth", b"user", b"expires"})
_SHORT, _SHORT_ORDER = 100, 4000  # The longest name, and all names, that are worth caching.
_SMALL_VALUE = 32


def _describe(name: str) -> tuple[bytes, str]:
    # A line break separates the names in `order`.
    raw = codec.dump_text(name, "A field's name").replace(b"%", b"%25").replace(b"\n", b"%0A")
    return _PREFIX + raw, f"The field {name[:_SHORT]!r}"


_describe_short = lru_cache(4096)(_describe)


def describe(name: str) -> tuple[bytes, str]:
    """A data field's name in the hash, and in an error."""
    return _describe_short(name) if type(name) is str and len(name) < _SHORT else _describe(name)


def dump_state(state: str | None) -> bytes:
    """A state as a script's argument."""
    return codec.ABSENT if state is None else codec.dump_text(state, "The state")


def load_state(raw: bytes | None, key: bytes) -> str | None:
    """A state as it was read from the hash `key`."""
    try:
        return None if raw is None else raw.decode()
    except UnicodeDecodeError:
        raise codec.corrupt(key, "holds a state that is not UTF-8") from None


def check_data(data: object) -> None:
    """Refuse what cannot be the data of a slot."""
    if type(data) is not dict and not isinstance(data, Mapping):
        raise InvalidValueError(f"A slot's data must be a mapping, not {type(data).__name__}.")
    if len(data) > SLOT_FIELDS:
        raise TooLargeError(f"The data is past the limit of {SLOT_FIELDS:,} fields in a slot.")


def _hash_fields(names: tuple[str, ...]) -> tuple[list[bytes], bytes]:
    fields = [describe(name)[0] for name in names]
    return fields, b"".join(field.removeprefix(_PREFIX) + b"\n" for field in fields)


# Most slots of a program have the same fields.
_known_hash_fields = lru_cache(256)(_hash_fields)


def dump_data(data: Mapping[str, Any]) -> list[bytes]:
    """Data as changes: each hash field, then its value."""
    check_data(data)
    changes: list[bytes] = []
    for name, value in data.items():
        field, label = describe(name)
        changes += field, codec.dump_json(value, label)
    return changes


def dump_whole(data: Mapping[str, Any]) -> list[bytes]:
    """All the data of a slot as the arguments of lua/slots/replace.lua."""
    check_data(data)
    names = tuple(data)
    try:
        short = len("".join(names)) < _SHORT_ORDER
    except TypeError:
        short = False  # `_hash_fields` says what is wrong.
    fields, order = (_known_hash_fields if short else _hash_fields)(names)
    values = codec.dump_each(data.values()) or []
    size = sum(map(len, values))
    if not 0 < size <= VALUE_BYTES:
        values = dump_data(data)[1::2]
    changes = [b"order", order] * (len(fields) + 1)
    changes[:-2:2], changes[1:-2:2] = fields, values
    # Many small arguments cost more, here and in Redis, than one that Lua has to take apart.
    return [to_json(changes)] if short and size < _SMALL_VALUE * len(values) else changes


def _read_order(order: bytes) -> tuple[list[bytes], list[str]]:
    names = order.split(b"\n")[:-1]
    return [_PREFIX + name for name in names], [unquote(name.decode()) for name in names]


_read_short_order = lru_cache(256)(_read_order)


def load_data(stored: dict[bytes, bytes], key: bytes) -> dict[str, Any]:
    """The data in the hash `key`, in the order written. Fields added by hand come last."""
    order = stored.get(b"order", b"")
    try:
        fields, names = (_read_short_order if len(order) < _SHORT_ORDER else _read_order)(order)
        raws = list(filter(None, map(stored.get, fields)))
        if len(raws) != len(fields) or len(raws) + len(_OWN.intersection(stored)) != len(stored):
            found = (f for f in (*fields, *stored) if f in stored and f.startswith(_PREFIX))
            order = b"".join(f.removeprefix(_PREFIX) + b"\n" for f in dict.fromkeys(found))
            fields, names = _read_order(order)
            raws = [stored[field] for field in fields]
        values = from_json(b"[%b]" % b",".join(raws), allow_inf_nan=False)
        return dict(zip(names, values, strict=True))
    except (ValueError, KeyError):
        raise codec.corrupt(key, "holds a field that is not JSON") from None
