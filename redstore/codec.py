"""Values to bytes and back. What would not come back equal is refused."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from math import isfinite
from operator import is_
from typing import Any, TypeVar

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from redstore import unknown_fields
from redstore.errors import CorruptDataError, InvalidValueError, TooLargeError
from redstore.keys import show
from redstore.limits import MIB, NESTING, VALUE_BYTES
from redstore.paths import (
    describe_faults,
    difference,
    has_surrogate,
    position,
    type_name,
    unserializable,
)

Model = TypeVar("Model", bound=BaseModel)

# Stands for "no value" in a script's arguments. It is never valid UTF-8, hence never text or JSON.
ABSENT = b"\xff"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# The types that JSON gives back as they were, and that cannot be changed in place.
SCALARS = frozenset({str, int, float, bool, type(None)})
_PLAIN = frozenset({str, bool, type(None)})
_LARGEST_INTEGER = 10**4000  # Python refuses to read back numbers of over 4,300 digits.


class _UnfitError(Exception):
    """`_plain` refuses an item. Only then is the item's path looked up, so a good value is fast."""

    def __init__(self, item: object, fault: str, remedy: str, too_large: bool = False) -> None:
        self.item, self.fault, self.remedy = item, fault, remedy
        self.error = TooLargeError if too_large else InvalidValueError


def plain(value: Any, name: str, *, binary: bool = False) -> Any:
    """Check a value and return it in built-in types. `binary` lets it hold bytes."""
    try:
        return _plain(value, binary, 0)
    except _UnfitError as unfit:
        where = position(value, partial(is_, unfit.item))
        raise unfit.error(f"{name} {unfit.fault}{where}. {unfit.remedy}") from None


def _plain(value: Any, binary: bool, depth: int) -> Any:
    kind = type(value)
    if kind is int:
        if abs(value) < _LARGEST_INTEGER:
            return value
    elif kind in _PLAIN or (kind is float and isfinite(value)):
        return value
    if isinstance(value, (dict, list, tuple)):
        if depth >= NESTING:
            fault = f"is nested past the limit of {NESTING} levels"
            raise _UnfitError(value, fault, "Flatten it.", too_large=True)
        depth += 1
        if not isinstance(value, dict):
            return [item if type(item) in _PLAIN else _plain(item, binary, depth) for item in value]
        return {
            key if type(key) is str else _plain_key(key, value): (
                item if type(item) in _PLAIN else _plain(item, binary, depth)
            )
            for key, item in value.items()
        }
    if isinstance(value, int) and abs(value) < _LARGEST_INTEGER:
        return int(value)
    if isinstance(value, float) and isfinite(value):
        return float(value)
    if isinstance(value, str):
        return str.__str__(value)
    if binary and isinstance(value, bytes):
        return value
    if isinstance(value, BaseModel):
        return _plain(_dump_model(value), False, depth)
    what = "a number out of range" if isinstance(value, (int, float)) else type(value).__name__
    raise _UnfitError(
        value,
        f"holds {what}",
        "JSON keeps text, finite numbers, booleans, None, lists, dicts and pydantic models.",
    )


def _plain_key(key: object, parent: object) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    raise _UnfitError(parent, f"has a dict key of type {type(key).__name__}", "Use text keys.")


def _dump_model(model: BaseModel) -> Any:
    try:
        dumped = model.model_dump(mode="json", round_trip=True, by_alias=False, warnings=False)
        again = type(model).model_validate_json(to_json(dumped), by_name=True)
        # Private attributes may differ; the fields of a nested subclass may not.
        whole: dict[str, Any] = {"serialize_as_any": True, "warnings": False}
        if again == model or again.model_dump(**whole) == model.model_dump(**whole):
            unknown_fields.restore(model, dumped)
            return dumped
        reason = difference(model, again)
    except ValidationError as error:
        reason = explain(error, type(model))
    except ValueError:  # Its text would quote the value.
        reason = unserializable(model)
    raise _UnfitError(
        model,
        f"holds a {type(model).__name__} that does not come back equal from JSON ({reason})",
        "Look for secrets, NaN, raw bytes, subclasses and values that do not fit their annotation.",
    )


def sized(encoded: bytes, name: str) -> bytes:
    """Refuse a value that is past the size limit."""
    if len(encoded) > VALUE_BYTES:
        raise TooLargeError(f"{name} is past the limit of {VALUE_BYTES // MIB} MiB. Split it.")
    return encoded


def dump_text(value: object, name: str) -> bytes:
    """Text as UTF-8."""
    if not isinstance(value, str):
        raise InvalidValueError(f"{name} must be text, not {type(value).__name__}.")
    try:
        return sized(value.encode(), name)
    except UnicodeEncodeError:
        raise not_text(value, name) from None


def dump_json(value: Any, name: str) -> bytes:
    """A value as JSON text. `name` says in an error which value it was."""
    return dump_plain(value if type(value) in _PLAIN else plain(value, name), name)


def dump_plain(checked: Any, name: str) -> bytes:
    """`dump_json`, for what `plain` has returned."""
    try:
        encoded = to_json(checked)
    except ValueError:
        raise not_text(checked, name) from None
    return encoded if len(encoded) <= VALUE_BYTES else sized(encoded, name)


def dump_each(values: Iterable[Any]) -> list[bytes] | None:
    """Like `dump_json` for each value, with no size limit. None if `dump_json` would refuse one."""
    try:
        return list(map(to_json, _plain(list(values), False, -1)))
    except (_UnfitError, ValueError):
        return None


def not_text(value: object, name: str) -> InvalidValueError:
    """The error for a value that holds text which UTF-8 cannot encode."""
    return InvalidValueError(
        f"{name} has a lone surrogate, such as half an emoji{position(value, has_surrogate)}. "
        "Pass valid text."
    )


def load_json(raw: bytes, key: bytes) -> Any:
    """Read JSON text that was stored in the Redis key `key`."""
    try:
        return from_json(raw, allow_inf_nan=False)
    except ValueError:
        raise corrupt(key, "holds a value that is not JSON") from None


def load_model(raw: bytes, model: type[Model], name: str) -> Model:
    """Read valid JSON text as a pydantic model, which keeps the fields that it does not know."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise InvalidValueError(f"{name} can be read only as a pydantic model class.")
    typed: Model = validate(raw, model, name)
    with suppress(ValueError):  # What cannot be dumped cannot be written back either.
        if to_json(typed, by_alias=False, round_trip=True) != raw:
            unknown_fields.attach(typed, raw)
    return typed


_cached_adapter = lru_cache(1024, typed=True)(TypeAdapter)


def adapter(annotation: Any) -> TypeAdapter[Any]:
    """pydantic's validator and serializer for an annotation, built once."""
    try:
        try:
            return _cached_adapter(annotation)
        except TypeError:  # `Annotated` may hold something that has no hash.
            return TypeAdapter(annotation)
    except (PydanticUserError, TypeError) as error:
        raise InvalidValueError(
            f"pydantic cannot validate {type_name(annotation)}. "
            "Use a model, a dataclass, a TypedDict or built-in types."
        ) from error


def validate(raw: bytes, annotation: Any, name: str) -> Any:
    """Read JSON text as any annotation that pydantic takes. `name` starts the error's sentence."""
    try:
        return adapter(annotation).validate_json(raw, by_name=True)
    except ValidationError as error:
        reason = explain(error, annotation)
    # Raised out here, or its context would carry the value into tracebacks and error trackers.
    raise InvalidValueError(f"{name} is not a valid {type_name(annotation)}: {reason}.")


def explain(error: ValidationError, annotation: Any) -> str:
    """What failed and where, such as "items.0.sku is missing", without any part of the value."""
    return describe_faults(error, adapter(annotation).core_schema)


def dump_time(moment: datetime, name: str) -> int:
    """An aware datetime as microseconds since 1970."""
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise InvalidValueError(f"{name} must be an aware datetime, such as datetime.now(UTC).")
    return (moment - _EPOCH) // _MICROSECOND


def load_time(micros: bytes | int) -> datetime:
    """Microseconds since 1970 as a UTC datetime."""
    return _EPOCH + int(micros) * _MICROSECOND


def pairs(flat: list[bytes]) -> dict[bytes, bytes]:
    """The reply of HGETALL as a dict."""
    items = iter(flat)
    return dict(zip(items, items, strict=False))


def corrupt(key: bytes, fault: str) -> CorruptDataError:
    """The error for a damaged Redis key."""
    return CorruptDataError(f"{show(key)} {fault}. Repair or delete it with redis-cli.")
