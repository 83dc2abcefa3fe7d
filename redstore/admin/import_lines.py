"""Reads and checks the lines of an export. See export_lines."""

import gzip
import io
import re
import zlib
from base64 import b64decode
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Annotated, Any, BinaryIO, Literal, NotRequired

from pydantic import AfterValidator, Field, StrictBool, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from redstore.errors import CorruptDataError, InvalidValueError
from redstore.keys import FORMAT, show
from redstore.limits import ID_BYTES
from redstore.records import RecordType, StoredRecord, pack_entry, registry

_UNREADABLE = (LookupError, ValueError, TypeError, AttributeError, CorruptDataError)
_SCORE = re.compile(rb"-?\d{1,20}(\.\d+)?(e[+-]?\d{1,2})?")
_HEADER_CHARACTERS = 10_000
_UNFINISHED = "should go on with the record before it, which has `more`"


class _Fault(Exception):
    """What is wrong with a line, as the rest of a sentence."""


class _Base64(TypedDict):
    base64: str


def _scores(pairs: dict[bytes, bytes]) -> dict[bytes, bytes]:
    if not all(map(_SCORE.fullmatch, pairs.values())):
        raise ValueError
    return pairs


def _entries(entries: dict[str, dict[bytes, bytes]]) -> dict[bytes, bytes]:
    if not all(entries.values()):
        raise ValueError
    order = sorted(entries, key=lambda id: tuple(map(int, id.split("-"))))
    return {id.encode(): pack_entry(entries[id]) for id in order}


def _readable(load: Callable[[list[Any]], list[bytes]], items: list[Any]) -> list[bytes]:
    try:
        return load(items)
    except _UNREADABLE:
        raise ValueError from None


_IN_ORDER = Field(union_mode="left_to_right")
_Decoded = Annotated[_Base64, AfterValidator(lambda it: b64decode(it["base64"], validate=True))]
_Bytes = Annotated[bytes | _Decoded, _IN_ORDER]
_Pairs = Annotated[
    dict[bytes, _Bytes] | Annotated[list[tuple[_Bytes, _Bytes]], AfterValidator(dict)], _IN_ORDER
]
_EntryId = Annotated[str, Field(pattern=r"^[1-9][0-9]{0,18}-(0|[1-9][0-9]{0,18})$")]
_CONTENTS = {
    "hash": _Pairs,
    "zset": Annotated[_Pairs, AfterValidator(_scores)],
    "list": list[_Bytes],
    "string": Annotated[_Bytes, AfterValidator(lambda it: [it])],
    "stream": Annotated[dict[_EntryId, _Pairs], AfterValidator(_entries)],
}
_COMMON = {
    "kind": str,
    "id": Annotated[bytes, Field(min_length=1, max_length=8 * ID_BYTES)],
    "user": NotRequired[bytes],
    "expires": NotRequired[Annotated[int, Field(strict=True, ge=0, le=2**53 // 1000)]],
    "more": NotRequired[StrictBool],
}


class _FirstLine(TypedDict):
    id: str


class _LastLine(TypedDict):
    redstore: Literal["end"]
    records: Annotated[int, Field(strict=True)]


@cache
def _adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


@cache
def _line_of(record_type: RecordType) -> TypeAdapter[Any]:
    parts = {name: _CONTENTS[redis_type] for name, redis_type in record_type.parts.items()}
    for name, readable in record_type.readable.items():
        parts[name] = Annotated[list[Any], AfterValidator(partial(_readable, readable.load))]
    line = TypedDict("line", _COMMON | parts)  # type: ignore[misc]
    return TypeAdapter(with_config(extra="forbid")(line))


def _quote(name: object) -> str:
    return f"`{show(str(name)[:40].encode())}`"


def _validate(shape: TypeAdapter[Any], line: dict[str, Any]) -> Any:
    try:
        return shape.validate_python(line)
    except ValidationError as error:
        fault = error.errors()[0]
    name = _quote(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        raise _Fault(f"has a field, {name}, that this release lacks")
    if fault["type"] == "value_error" or fault["loc"][1:]:
        raise _Fault(f"has a value in {name} that cannot be read")
    if fault["type"] == "missing":
        raise _Fault(f"lacks {name}")
    raise _Fault(f"has a wrong {name}: {fault['msg']}")


def _load_record(raw: dict[str, Any], begun: StoredRecord | None) -> StoredRecord:
    """The record of a line, or the one that earlier lines have `begun`, with this line added."""
    record_type = registry().types.get(str(raw.get("kind")))
    if record_type is None:
        raise _Fault(f"has a kind of record, {_quote(raw.get('kind'))}, that this release lacks")
    line = _validate(_line_of(record_type), raw)
    parts = {name: line[name] for name in record_type.parts}
    if begun is None:
        user, expires = line.get("user", b""), line.get("expires", 0)
        return StoredRecord(record_type, line["id"], user, expires, parts)
    if (begun.type, begun.id) != (record_type, line["id"]):
        raise _Fault(_UNFINISHED)
    for name, share in parts.items():
        whole = begun.parts[name]
        (whole.update if type(whole) is dict else whole.extend)(share)
    return begun


def _check(record: StoredRecord) -> None:
    name = record.type.name
    first = record.parts[name]
    if record.type.parts[name] == "hash" and first.get(b"user", b"") != record.user:
        raise _Fault("names two different users")
    try:
        record.type.bucket(record.id)
        record.check()
        whole = record.parts[record.type.main]
    except _UNREADABLE:
        whole = False
    if not whole:
        raise _Fault(f"has a damaged `{name}`: a field is missing, or cannot be read")


def _parse(text: str) -> dict[str, Any]:
    try:
        line = from_json(text.encode(), allow_inf_nan=False)
    except UnicodeEncodeError:
        raise _Fault("is not UTF-8 text. Unpack the file, or save it as UTF-8") from None
    except ValueError:
        cut = text.startswith("{") and not text.endswith("\n")
        cause = "the file is cut off" if cut else "each line must be one whole object"
        raise _Fault(f"is not JSON: {cause}") from None
    if type(line) is not dict:
        raise _Fault("is not a JSON object")
    return line


class ExportReader:
    """Reads an export, plain or gzip, from its start as often as asked. A fault names its line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._start = file.tell()
        self._packed = file.read(2) == b"\x1f\x8b"
        self.export_id = ""

    def records(self, *, check: bool) -> Iterator[StoredRecord]:
        self._file.seek(self._start)
        source: Any = gzip.GzipFile(fileobj=self._file, mode="rb") if self._packed else self._file
        text = io.TextIOWrapper(source, encoding="utf-8-sig", errors="surrogateescape")
        number = count = 0
        header, end, record = True, None, None
        try:
            while raw := text.readline(_HEADER_CHARACTERS if header else -1):
                number += 1
                if raw.isspace():
                    continue
                if end is not None:
                    raise _Fault("comes after the end of the export. Import each file by itself")
                line = _parse(raw)
                if header:
                    header = False
                    self._read_header(line)
                elif "redstore" in line:
                    if record:
                        raise _Fault(_UNFINISHED)
                    end = _validate(_adapter(_LastLine), line)["records"]
                    if end != count:
                        raise _Fault(f"counts {end:,} records, but {count:,} come before it")
                else:
                    count += 1
                    record = _load_record(line, record)
                    if not line.get("more"):
                        if check:
                            _check(record)
                        yield record
                        record = None
        except _Fault as fault:
            raise InvalidValueError(f"Line {number} {fault}.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InvalidValueError("The gzip file is damaged or cut off.") from None
        finally:
            text.detach()
        if header:
            raise InvalidValueError("The file is empty.")
        if end is None:
            raise InvalidValueError(f"The file is cut off after line {number}: it has no end line.")

    def _read_header(self, line: dict[str, Any]) -> None:
        if line.get("redstore") != "export":
            raise _Fault("is not the header that `redstore export` writes")
        if line.get("format") != FORMAT:
            raise _Fault(f"names format {_quote(line.get('format'))}. Use a release that knows it")
        self.export_id = _validate(_adapter(_FirstLine), line)["id"]
