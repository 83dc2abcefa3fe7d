"""Carries the stored fields that a model does not declare, so that writing it back keeps them.

During a rolling deploy, old and new code take turns on one slot. The fields ride on the model
instance that they belong to, so they follow an item that is moved or copied.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import product
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json, to_jsonable_python

# A TypedDict or a dataclass has its unknown fields noted, by identity, on the outermost model.
_NESTED = "_redstore_unknown"
_NAMES_TRIED = 64
_in_use = False  # Until some model has had an unknown field, no write needs to look for one.


class _FieldsSet(set[str]):
    """A model's `model_fields_set`, which pydantic copies along but neither compares nor dumps.

    In `__dict__`, an extra key would make pydantic dump a union's member as its base class.
    """

    unknown: dict[str, Any]


def _members(value: Any) -> dict[str, Any] | None:
    """The parts of an object under each name that they may have in JSON."""
    if isinstance(value, BaseModel):
        members = dict.fromkeys(type(value).model_computed_fields) | (value.model_extra or {})
        for name, field in type(value).model_fields.items():
            names = [name, *filter(lambda alias: type(alias) is str, [field.validation_alias])]
            members |= dict.fromkeys(map(str, names), getattr(value, name, None))
        return members
    if isinstance(value, dict):
        return dict(zip(to_jsonable_python(dict.fromkeys(value)), value.values(), strict=False))
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return None


def _objects(value: Any, json: Any) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
    """Each object in a value, outermost first, with its members and its JSON form."""
    if getattr(value, "__pydantic_root_model__", False):  # Importing RootModel takes 10 ms.
        yield value, {}, {}
        yield from _objects(value.root, json)
    elif type(json) is list and isinstance(value, (list, tuple, deque)) and len(json) == len(value):
        for item, part in zip(value, json, strict=True):
            yield from _objects(item, part)
    elif type(json) is list and isinstance(value, (set, frozenset)):
        items = {item: item for item in value if isinstance(item, BaseModel)}
        # A set has no order to go by.
        for model, part in product({type(item) for item in items}, json):
            with suppress(ValueError, KeyError):
                yield from _objects(
                    items[model.model_validate_json(to_json(part), by_name=True)], part
                )
    elif type(json) is dict and (members := _members(value)) is not None:
        yield value, members, json
        for name in members.keys() & json.keys():
            yield from _objects(members[name], json[name])


def attach(loaded: BaseModel, raw: bytes) -> None:
    """Note on a model what `raw`, from which it was read, holds besides."""
    global _in_use
    for value, members, json in _objects(loaded, from_json(raw)):
        if unknown := {name: part for name, part in json.items() if name not in members}:
            _in_use = True
            if isinstance(value, BaseModel):
                carrier = _FieldsSet(value.model_fields_set)
                carrier.unknown = unknown
                object.__setattr__(value, "__pydantic_fields_set__", carrier)
            else:
                vars(loaded).setdefault(_NESTED, []).append((value, unknown))


def restore(model: BaseModel, dumped: Any) -> None:
    """Add a model's unknown fields to `dumped`, its JSON form."""
    if not _in_use:
        return
    nested: dict[int, dict[str, Any]] = {}
    found = []
    for value, _, json in _objects(model, dumped):
        unknown = nested.get(id(value), {})
        if isinstance(value, BaseModel):
            nested |= {id(holder): each for holder, each in vars(value).get(_NESTED, ())}
            unknown = getattr(value.model_fields_set, "unknown", unknown)
        found += [(json, name, part) for name, part in unknown.items() if name not in json]
    if not found:
        return

    def read() -> bytes:
        again = type(model).model_validate_json(to_json(dumped), by_name=True)
        return again.model_dump_json(warnings=False).encode()

    # A validator may read a field that the model does not declare, such as a former name. Keeping
    # that one would undo the caller's change at the next load.
    expected = read()
    if not _add(found, lambda: read() == expected):
        for name in list(dict.fromkeys(name for _, name, _ in found))[:_NAMES_TRIED]:
            _add([each for each in found if each[1] == name], lambda: read() == expected)


def _add(found: list[tuple[dict[str, Any], str, Any]], harmless: Callable[[], bool]) -> bool:
    for json, name, part in found:
        json[name] = part
    with suppress(ValueError):
        if harmless():
            return True
    for json, name, _ in found:
        del json[name]
    return False
