"""Finds what a turn changed in its slot."""

from hashlib import sha1
from typing import Any

from pydantic_core import from_json, to_json

from redstore import codec
from redstore.codec import ABSENT, SCALARS
from redstore.limits import MIB
from redstore.slots import fields
from redstore.slots.fields import STATE

_MISSING = object()


class Baseline:
    """A slot as a turn loaded it, or last stored it."""

    __slots__ = ("models", "stored", "values")

    def __init__(self, stored: dict[bytes, bytes], values: dict[str, Any]) -> None:
        self.stored = stored
        self.values = values
        # How each field that was read as a model dumped then, which may differ from what is stored.
        self.models: dict[str, bytes] = {}

    def arguments(self, ttl: bytes, state: str | None, data: dict[str, Any]) -> list[bytes]:
        """Those of lua/slots/section.lua. There are three if nothing has changed."""
        fields.check_data(data)
        stored, values = self.stored, self.values
        old_state, new_state = stored.get(STATE, ABSENT), fields.dump_state(state)
        arguments = [ttl, stored.get(b"birth", b""), old_state]
        if new_state != old_state:
            arguments += STATE, new_state, old_state
        if list(data) != list(values):
            gone = self._moved(data) | (values.keys() - data.keys())
            for field, _ in map(fields.describe, filter(gone.__contains__, values)):
                arguments += field, ABSENT, stored.get(field, ABSENT)
            values = {name: value for name, value in values.items() if name not in gone}
        for name, value in data.items():
            if type(value) in SCALARS and value is values.get(name, _MISSING):
                continue
            field, label = fields.describe(name)
            old = stored.get(field, ABSENT)
            stays = name in values and old != ABSENT
            if stays and type(value) not in SCALARS and _same(value, old):
                continue
            new = codec.dump_json(value, label)
            if not stays or (new != old and new != self.models.get(name)):
                arguments += field, new, old
        if sum(map(len, arguments)) > MIB:  # Or a large slot could not be cleared.
            arguments[5::3] = map(_shortened, arguments[5::3])
        return arguments

    def _moved(self, data: dict[str, Any]) -> set[str]:
        """The old fields that have to be written again for the stored order to match."""
        positions = {name: position for position, name in enumerate(self.values)}
        names, last = list(data), -1
        for index, name in enumerate(names):
            if positions.get(name, -1) <= last:
                return {name for name in names[index:] if name in positions}
            last = positions[name]
        return set()

    def advance(self, arguments: list[bytes], values: dict[str, Any], birth: bytes) -> None:
        """Take in what a checkpoint stored."""
        for field, value in zip(arguments[3::3], arguments[4::3], strict=True):
            if value == ABSENT:
                self.stored.pop(field, None)
            else:
                self.stored[field] = value
        self.stored[b"birth"] = birth
        self.values = values
        written = set(arguments[3::3])
        self.models = {
            name: raw
            for name, raw in self.models.items()
            if fields.describe(name)[0] not in written
        }


def _shortened(old: bytes) -> bytes:
    digest = b"#" + sha1(old, usedforsecurity=False).hexdigest().encode()
    return min(old, digest, key=len)


def _same(value: Any, old: bytes) -> bool:
    """Whether a list or dict is as it was, told without walking it in Python.

    Equality alone misses a new order, or True in place of 1; the text alone lets a set pass.
    """
    before = from_json(old)
    try:
        return bool(before == value and ((new := to_json(value)) == old or new == to_json(before)))
    except (ValueError, RecursionError):
        return False
