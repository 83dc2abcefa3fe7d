"""A search request, taken apart."""

import re

from redstore.memory.entry import PROFILES
from redstore.memory.search import dates, rows, terms
from redstore.memory.search.index import TURN, Index
from redstore.memory.search.rows import Array
from redstore.memory.storage.filter import AnyCase, Filter

_NAMES = re.compile(r"\b([A-Z]\w+)(['’]s\b)?")
_REPEATED_SELF = re.compile(r"\bI (?=(?:I|my)\b)")


class Query:
    """What ranking reads from the text of a query. The encoder adds the vector."""

    def __init__(self, text: str) -> None:
        words, runs = terms.split(text)
        self.wanted = terms.of_query(text, words, runs)
        self.periods = dates.periods(text, words)
        self.is_latin = text.isascii() or terms.is_latin(words, runs)
        self.vector: Array | None = None
        self.model = ""
        # If set, relevance is measured by this part of the vector, with its share of the length.
        self.substance: tuple[Array, float] | None = None
        # How much the vector counts: little, if the model cannot read the query.
        self.trust = 0.0


def in_first_person(text: str, index: Index) -> str:
    """An English query with "I" or "my" for each speaker's name, as that speaker would put it."""
    names = list({name for name, _ in _NAMES.findall(text) if terms.of_speaker(name)})
    if not names:
        return text
    spoken = index.rows_with([tuple(terms.of_speaker(name)) for name in names])
    speakers = {
        names[n] for n, found in spoken.items() if (index.columns["type"][found] == TURN).any()
    }
    if not speakers:
        return text
    text = _NAMES.sub(lambda m: ("my" if m[2] else "I") if m[1] in speakers else m[0], text)
    return _REPEATED_SELF.sub("", text)


def _having(index: Index, label: int) -> Array:
    having: Array = index.columns["alive"] & False
    having[index.rows_with([[label]]).get(0, slice(0))] = True
    return having


def passing(index: Index, filter: Filter) -> Array:
    """The rows that may pass a filter. `Filter.admits` has the last word."""
    column = index.columns
    passes = column["alive"]
    if filter.is_empty:
        return passes
    if filter.memory_type is not None:
        passes = passes & (column["type"] == PROFILES[filter.memory_type].code)
    if filter.since_micros is not None:
        passes = passes & (column["created"] >= filter.since_micros)
    if filter.until_micros is not None:
        passes = passes & (column["created"] < filter.until_micros)
    exact, loose = filter.subject, None
    if isinstance(exact, AnyCase):
        exact, loose = None, exact
    for label in rows.labels(exact, filter.tags, filter.session_id):
        passes = passes & _having(index, label)
    for label in rows.loose_labels(loose, filter.metadata or {}):
        passes = passes & (_having(index, label) | (column["traits"] & rows.LOOSE_LABELS == 0))
    return passes
