"""Turns entries and queries into what search compares, with one embedder or with none."""

import asyncio
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from redstore import background
from redstore.errors import ConfigurationError
from redstore.memory.entry import MemoryEntry
from redstore.memory.models import ENGLISH_ONLY, MULTILINGUAL, Embedder
from redstore.memory.search import passages, rows
from redstore.memory.search.index import Index
from redstore.memory.search.query import Query, in_first_person
from redstore.memory.search.rows import Array
from redstore.memory.storage import encoding
from redstore.paging import batches

_CHECKED_AT_ONCE, _EMBEDDED_AT_ONCE = 1000, 256
_INLINE_CHARACTERS = 4000  # More text than this is taken apart on a thread.
_TRUST_IN_FOREIGN_SCRIPT = 0.1
_SMALL_TALK = ["thanks", "hello", "okay", "goodbye", "yes", "no"]
_SMALL_TALK_DIRECTION: dict[type, Array] = {}


class Prepared(NamedTuple):
    """An entry as the scripts take it."""

    id: bytes
    body: bytes
    state: bytes
    row: bytes


def _as_bytes(vectors: Array) -> Array:
    peaks = np.maximum.reduce(np.abs(vectors), axis=1, keepdims=True, initial=1e-30)
    if not sum(peaks.ravel().tolist()) < inf:
        raise ValueError("a number is not finite")
    scaled: Array = np.rint(vectors * (127 / peaks)).astype(np.int8)
    return scaled


async def embed(embedder: Embedder, texts: list[str], *, query: bool = False) -> Array:
    """The vectors of some texts, each scaled to fill a signed byte."""
    parts: list[Array] = []
    for batch in batches(texts, _EMBEDDED_AT_ONCE):
        output = await background.call(embedder.embed, batch, query=query)
        try:
            parts.append(_as_bytes(np.asarray(output, dtype=np.float32)))
            width = parts[0].shape[1]
            valid = width and parts[-1].shape == (len(batch), width)
        except (TypeError, ValueError, IndexError):
            valid = False
        if not valid:
            raise ConfigurationError(
                f"The embedder {embedder.name!r} must return one vector of finite numbers for each "
                "text, all of one length."
            )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


async def _embed_split(
    embedder: Embedder, split: list[list[str]]
) -> tuple[Array, dict[int, Array]]:
    """A vector for each text, and those of the long ones' passages, whose mean is the text's."""
    vectors = await embed(embedder, [passage for each in split for passage in each])
    if len(vectors) == len(split):
        return vectors, {}
    starts = np.cumsum([0, *map(len, split)])
    long = {n: vectors[starts[n] : starts[n + 1]] for n, each in enumerate(split) if len(each) > 1}
    whole = vectors[starts[:-1]]
    whole[list(long)] = _as_bytes(np.array([rows.unit(each).sum(axis=0) for each in long.values()]))
    return whole, long


async def _without_small_talk(embedder: Embedder, vector: Array) -> tuple[Array, float]:
    """The multilingual model finds any short text close to "thanks", in every language."""
    if (direction := _SMALL_TALK_DIRECTION.get(type(embedder))) is None:
        total = rows.unit(await embed(embedder, _SMALL_TALK, query=True)).sum(axis=0)
        direction = _SMALL_TALK_DIRECTION[type(embedder)] = total / np.linalg.norm(total)
    rest = rows.unit(vector)
    rest -= (rest[0] @ direction) * direction
    return _as_bytes(rest), float(np.linalg.norm(rest))


class Encoder:
    """It touches no Redis key, so the LangGraph store uses it too."""

    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = embedder
        self.name = embedder.name.encode() if embedder else b""

    async def prepare(self, entries: Sequence[MemoryEntry]) -> tuple[list[Prepared], int]:
        """Check and embed entries. Returns them with the width of their vectors."""
        dumped: list[tuple[bytes, bytes, bytes]] = []
        kept: list[MemoryEntry] = []
        for part in batches(entries, _CHECKED_AT_ONCE):
            if dumped:
                await asyncio.sleep(0)
            dumped += map(encoding.dump, part)
            # The caller may go on to change its entries while these are embedded.
            kept += map(rows.snapshot, part)
        texts = [entry.content for entry in kept]
        vectors, long, small = None, dict[int, Array](), sum(map(len, texts)) <= _INLINE_CHARACTERS
        if self.embedder and texts:
            split = await background.compute(small, lambda: [*map(passages.split, texts)])
            vectors, long = await _embed_split(self.embedder, split)
        built = await background.compute(small, rows.build, kept, vectors, long)
        prepared = [Prepared(*parts, row) for parts, row in zip(dumped, built, strict=True)]
        return prepared, 0 if vectors is None else vectors.shape[1]

    async def parse(self, text: str, index: Index | None = None) -> Query:
        """A query, ready to rank with. The index, if given, tells which names are speakers."""
        query = await background.compute(len(text) <= _INLINE_CHARACTERS, Query, text)
        if self.embedder is None:
            return query
        query.model = self.embedder.name
        english = query.model in ENGLISH_ONLY
        wording = in_first_person(text, index) if english and index else text
        query.vector = await embed(self.embedder, [wording], query=True)
        query.trust = _TRUST_IN_FOREIGN_SCRIPT if english and not query.is_latin else 1
        if query.model == MULTILINGUAL:
            query.substance = await _without_small_talk(self.embedder, query.vector)
        elif english and not any(map(str.isalnum, text)):
            query.substance = query.vector, 0  # It has no token for an emoji.
        return query
