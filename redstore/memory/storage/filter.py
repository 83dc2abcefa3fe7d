"""Which entries a search may return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import from_json

from redstore.codec import dump_json, dump_time
from redstore.errors import InvalidValueError
from redstore.keys import encode_id
from redstore.memory.entry import MemoryEntry, MemoryType, optional_type
from redstore.memory.storage.encoding import check_text


class AnyCase(str):
    """A subject that matches in upper or lower case, since a model does not keep to one."""


def _equal(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


@dataclass
class Filter:
    """A field that is None lets every entry pass."""

    memory_type: MemoryType | None = None
    subject: str | None = None
    tags: Sequence[str] = ()
    session_id: str | int | None = None
    since: datetime | None = None
    until: datetime | None = None
    metadata: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self.is_empty = [*vars(self).values()] == [None, None, (), None, None, None, None]
        if self.is_empty:
            return
        self.memory_type = optional_type(self.memory_type)
        if self.subject is not None:
            check_text(self.subject, "`subject`")
        if self.session_id is not None:
            encode_id(self.session_id, "session_id")
        if not isinstance(self.tags, (list, tuple, set, frozenset)):
            raise InvalidValueError("`tags` must be a list of text.")
        self.tags = [check_text(tag, "A tag") for tag in self.tags]
        if self.metadata is not None:
            if not isinstance(self.metadata, Mapping):
                raise InvalidValueError("`metadata` must be a dict.")
            self.metadata = from_json(dump_json(dict(self.metadata), "`metadata`"))
        self.since_micros = None if self.since is None else dump_time(self.since, "`since`")
        self.until_micros = None if self.until is None else dump_time(self.until, "`until`")

    def admits(self, entry: MemoryEntry) -> bool:
        """The exact test. Rows hold only hashes, and an entry can change after it is ranked."""
        return (
            self.memory_type in (None, entry.memory_type)
            and (self.subject in (None, entry.subject) or self._in_other_case(entry.subject))
            and (self.session_id is None or str(self.session_id) == str(entry.session_id))
            and (self.since is None or entry.created_at >= self.since)
            and (self.until is None or entry.created_at < self.until)
            and (not self.tags or set(self.tags) <= set(entry.tags))
            and (
                not self.metadata
                or all(
                    key in entry.metadata and _equal(value, entry.metadata[key])
                    for key, value in self.metadata.items()
                )
            )
        )

    def _in_other_case(self, subject: str | None) -> bool:
        wanted = self.subject
        return isinstance(wanted, AnyCase) and wanted.casefold() == (subject or "").casefold()
