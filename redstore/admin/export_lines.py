"""Writes the lines of an export: a header, one record a line, and an end that counts them.

A large record goes on over several lines, since a line takes many times its size to parse.
"""

import os
from base64 import b64encode
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from pydantic_core import to_json

from redstore.keys import FORMAT
from redstore.records import RecordType, StoredRecord, unpack_entry

_LINE_BYTES = 500_000


def dump_header(namespace: str) -> bytes:
    header = {"redstore": "export", "format": FORMAT, "id": os.urandom(8).hex()}
    return to_json(header | {"namespace": namespace, "created_at": datetime.now(UTC)}) + b"\n"


def dump_end(records: int) -> bytes:
    return b'{"redstore":"end","records":%d}\n' % records


def _dump_bytes(value: bytes) -> Any:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(value).decode()}


def _dump_part(record_type: RecordType, name: str, content: Any) -> Any:
    redis_type = record_type.parts[name]
    if readable := record_type.readable.get(name):
        return readable.dump(content)
    if redis_type == "stream":
        return {id.decode(): _dump_pairs(unpack_entry(entry)) for id, entry in content.items()}
    if redis_type == "string":
        return _dump_bytes(content[0])
    if redis_type == "list":
        return list(map(_dump_bytes, content))
    return _dump_pairs(content)


def _dump_pairs(content: dict[bytes, bytes]) -> Any:
    try:
        return {field.decode(): _dump_bytes(value) for field, value in content.items()}
    except UnicodeDecodeError:
        return [[_dump_bytes(field), _dump_bytes(value)] for field, value in content.items()]


def _pieces(record: StoredRecord) -> Iterator[tuple[dict[str, Any], bool]]:
    """Even shares of a record's parts, each with whether more follow."""
    parts = record.parts
    values = [part.values() if type(part) is dict else part for part in parts.values()]
    size = sum([sum(map(len, each)) + 50 * len(each) for each in values])
    count = min(size // _LINE_BYTES + 1, max(map(len, values)))
    items = {
        name: iter(part.items() if type(part) is dict else part) for name, part in parts.items()
    }
    for piece in range(1, count + 1):
        shares = {
            name: type(part)(islice(items[name], len(part) // count + 1))
            for name, part in parts.items()
        }
        yield shares, piece < count


def dump_record(record: StoredRecord) -> Iterable[bytes]:
    start: dict[str, Any] = {"kind": record.type.name, "id": record.id}
    if record.user:
        start["user"] = record.user
    if record.expires:
        start["expires"] = record.expires
    if record.type.is_one_hash:
        try:
            return [to_json(start | record.parts) + b"\n"]
        except ValueError:
            pass  # Only an edit by hand leaves bytes that are not text.
    return _dump_lines(record, start)


def _dump_lines(record: StoredRecord, start: dict[str, Any]) -> Iterator[bytes]:
    for shares, more in _pieces(record):
        line = start | {"more": True} if more else start
        parts = {name: _dump_part(record.type, name, s) for name, s in shares.items()}
        yield to_json(line | parts) + b"\n"
