"""`user_data` and `chat_data` as a slot's fields.

Programs written for pickle keep more than JSON there, so the common types are stored as
`{"$set": [...]}` and the like. No stored name is ever imported or called.
"""

import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from redstore import InvalidValueError
from redstore.codec import SCALARS, dump_each, dump_json

# For each type: its JSON, and the way back.
_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    dict: (lambda value: [list(pair) for pair in value.items()], dict),
    tuple: (list, tuple),
    set: (lambda value: sorted(value, key=repr), set),
    frozenset: (lambda value: sorted(value, key=repr), frozenset),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda d: [d.days, d.seconds, d.microseconds], lambda parts: timedelta(*parts)),
    Decimal: (str, Decimal),
}
_LOADERS = {f"${cls.__name__}": load for cls, (_, load) in _TYPES.items()}


def dump_fields(name: str, data: Mapping[Any, Any]) -> dict[str, Any]:
    """The fields for `data`: `user_data.city` for a text key, and `user_data#7` for another."""
    fields = {}
    for key, value in data.items():
        field = f"{name}.{key}" if type(key) is str else f"{name}#{json.dumps(_dump(key, name))}"
        fields[field] = value if type(value) in SCALARS else _dump(value, field)
    if dump_each(fields.values()) is None:
        for field, value in fields.items():
            dump_json(value, f"The field {field!r}")  # It raises, and says why.
    return fields


def load_fields(name: str, fields: Mapping[str, Any]) -> dict[Any, Any]:
    """Undo `dump_fields`, skipping the fields of other names."""
    data, start = {}, len(name) + 1
    for field in fields_of(name, fields):
        key = field[start:] if field[start - 1] == "." else _load(json.loads(field[start:]))
        data[key] = _load(fields[field])
    return data


def fields_of(name: str, fields: Mapping[str, Any]) -> list[str]:
    """Those of a slot's fields that `dump_fields` wrote under a name."""
    prefixes = f"{name}.", f"{name}#"
    return [field for field in fields if field.startswith(prefixes)]


def _dump(value: Any, field: str) -> Any:
    cls = type(value)
    if cls in SCALARS:
        return value
    if cls is list:
        return [_dump(item, field) for item in value]
    if cls is dict and all(type(key) is str and key not in _LOADERS for key in value):
        return {key: _dump(item, field) for key, item in value.items()}
    if cls in _TYPES:
        return {f"${cls.__name__}": _dump(_TYPES[cls][0](value), field)}
    raise InvalidValueError(
        f"The field {field!r} holds a {cls.__name__}, which would not come back as it is. "
        "Store its id or its plain values."
    )


def _load(value: Any) -> Any:
    if type(value) is list:
        return [_load(item) for item in value]
    if type(value) is not dict:
        return value
    loaded = {key: _load(item) for key, item in value.items()}
    tag = next(iter(loaded), "")
    return _LOADERS[tag](loaded[tag]) if tag in _LOADERS else loaded
