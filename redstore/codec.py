"""Values to bytes and back. What would not come back equal is refused."""

from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from redstore.errors import CorruptDataError, InvalidValueError, TooLargeError
from redstore.keys import show
from redstore.limits import MIB, NESTING, VALUE_BYTES

Model = TypeVar("Model", bound=BaseModel)

# Stands for "no value" in a script's arguments. It is never valid UTF-8, hence never text or JSON.
ABSENT = b"\xff"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# The types that JSON gives back as they were, and that cannot be changed in place.
SCALARS = frozenset({str, int, float, bool, type(None)})
_PLAIN = frozenset({str, bool, type(None)})
_LARGEST_INTEGER = 10**4000  # Python refuses to read back numbers of over 4,300 digits.


def plain(value: Any, name: str, *, binary: bool = False, depth: int = 0) -> Any:
    """Check a value and return it in built-in types. `binary` lets it hold bytes."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, (dict, list, tuple)):
        if depth >= NESTING:
            raise TooLargeError(f"{name} is nested past the limit of {NESTING} levels. Flatten it.")
        depth += 1
        if not isinstance(value, dict):
            return [
                item if type(item) in _PLAIN else plain(item, name, binary=binary, depth=depth)
                for item in value
            ]
        return {
            key if type(key) is str else _plain_key(key, name): (
                item if type(item) in _PLAIN else plain(item, name, binary=binary, depth=depth)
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
        return plain(_dump_model(value, name), name, depth=depth)
    what = "a number out of range" if isinstance(value, (int, float)) else type(value).__name__
    raise InvalidValueError(
        f"{name} holds {what}, which JSON cannot keep. "
        "Use text, finite numbers, booleans, None, lists, dicts or a pydantic model."
    )


def _plain_key(key: object, name: str) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    raise InvalidValueError(f"{name} has a dict key of type {type(key).__name__}. Use text keys.")


def _dump_model(model: BaseModel, name: str) -> Any:
    try:
        dumped = model.model_dump(mode="json", round_trip=True, by_alias=False, warnings=False)
        again = type(model).model_validate_json(to_json(dumped), by_name=True)
        # Private attributes may differ; the fields of a nested subclass may not.
        whole: dict[str, Any] = {"serialize_as_any": True, "warnings": False}
        if again == model or again.model_dump(**whole) == model.model_dump(**whole):
            return dumped
    except ValueError:
        pass  # Its text would quote the value.
    raise InvalidValueError(
        f"{name} holds a {type(model).__name__} that does not come back equal from JSON. "
        "Look for secrets, NaN, raw bytes, subclasses and values that do not fit their annotation."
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
        raise _not_text(name) from None


def dump_json(value: Any, name: str) -> bytes:
    """A value as JSON text. `name` says in an error which value it was."""
    checked = plain(value, name)
    try:
        encoded = to_json(checked)
    except ValueError:
        raise _not_text(name) from None
    return sized(encoded, name)


def _not_text(name: str) -> InvalidValueError:
    return InvalidValueError(f"{name} has a lone surrogate. Pass valid text.")


def load_json(raw: bytes, key: bytes) -> Any:
    """Read JSON text that was stored in the Redis key `key`."""
    try:
        return from_json(raw, allow_inf_nan=False)
    except ValueError:
        raise corrupt(key, "holds a value that is not JSON") from None


def load_model(raw: bytes, model: type[Model], name: str) -> Model:
    """Read valid JSON text as a pydantic model."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise InvalidValueError(f"{name} can be read only as a pydantic model class.")
    try:
        return model.model_validate_json(raw, by_name=True)
    except ValidationError as error:
        faults = ", ".join(sorted({fault["type"] for fault in error.errors()}))
        raise InvalidValueError(
            f"{name} is not a valid {model.__name__} ({faults}). Read it untyped and convert it."
        ) from None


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
