"""Puts a later statement before an earlier one on the same matter. It only orders results."""

from functools import cached_property

import numkong
import numpy as np

from redstore.memory.entry import MemoryEntry, MemoryType
from redstore.memory.models import MIN_RELEVANCE
from redstore.memory.search import terms
from redstore.memory.search.engine import Search
from redstore.memory.search.rows import RELATED, Array, term_vectors
from redstore.memory.search.statements import LONGEST, Evidence, Statement, has_cue
from redstore.memory.search.vocabulary import FUNCTION_WORDS
from redstore.memory.storage.encoding import LATER, RESTORED, VERDICT, StoredEntry

_COMPARED, _CONTENDERS = 30, 5
_LONGEST_CHAIN = 4
_GRAMMAR = {terms.stem(word) for words in FUNCTION_WORDS.values() for word in words}
# The cosine at which two statements are on the same matter. It is lower if the later has English
# words of change. Long texts and conversation turns are often alike by chance, so it rises for
# each word past a few in which the two differ, up to the last value.
_SAME_MATTER, _SAME_MATTER_IF_CHANGED, _SURELY_SAME_MATTER = 0.35, 0.3, 0.8
_FEW_WORDS, _FOR_EACH_WORD = 6, 0.04
# How much further from the query the later may be. It is less if the query has a word that only
# the earlier has, and the later is the same sentence with another word in its place.
_GAP, _GAP_IF_PARALLEL = 0.33, 0.16


class _Result:
    """A result as it is compared. Its text is taken apart only if a pair needs that."""

    def __init__(
        self, stored: StoredEntry, contender: bool, fit: float, cosines: list[float]
    ) -> None:
        self.stored, self.entry = stored, stored.entry
        self.is_turn = stored.entry.memory_type == MemoryType.CONVERSATION
        # Whether it may move up for no reason but being close and later.
        self.contender = contender
        # Its cosine to the query, and to each later result, from the latest.
        self.fit, self.cosines = fit, cosines

    @cached_property
    def said(self) -> Statement:
        return Statement(self.entry.content, self.entry.speaker)


def _one_source(later: MemoryEntry, earlier: MemoryEntry) -> bool:
    speakers, subjects = (later.speaker, earlier.speaker), (later.subject, earlier.subject)
    return (later.speaker == earlier.speaker or None in speakers) and (
        later.subject == earlier.subject or None in subjects
    )


def _says_so(later: _Result, earlier: _Result, cosine: float) -> bool:
    """Whether the wording shows a correction."""
    if not (has_cue(later.entry.content) or has_cue(earlier.entry.content)):
        return False
    # Chat is full of "now", so a turn needs plainer words to get ahead of a statement.
    needed = Evidence.SAYS_CHANGED if later.is_turn and not earlier.is_turn else Evidence.SAYS_NOW
    return later.said.corrects(earlier.said, alike=cosine >= RELATED) >= needed


def _same_matter(later: _Result, earlier: _Result, cosine: float, asked: set[str]) -> bool:
    """Whether the two are so close, in any language, that the later one is the better answer."""
    gap, sure = earlier.fit - later.fit, cosine >= _SURELY_SAME_MATTER
    if not later.contender or gap > _GAP or (not sure and (later.is_turn or earlier.is_turn)):
        return False
    new, old = later.said, earlier.said
    if not sure:
        needed = _SAME_MATTER_IF_CHANGED if new.says == Evidence.SAYS_CHANGED else _SAME_MATTER
        if cosine < needed + _FOR_EACH_WORD * max(len(new.stems ^ old.stems) - _FEW_WORDS, 0):
            return False
    if new.stands_beside(old) or new.agrees_with(old):
        return False
    if not (asked_for := (asked & old.stems) - new.stems):
        return True
    if asked_for & (old.numbers | {terms.stem(name.casefold()) for name in old.names}):
        return False
    return (sure and gap <= _GAP_IF_PARALLEL) or not new.parallels(old)


def _cosines(vectors: Array) -> Array:
    dots = np.asarray(numkong.cdist(vectors, vectors, metric="dot", out_dtype="float32"))
    lengths = np.sqrt(np.maximum(dots.diagonal(), 1))
    cosines: Array = dots / (lengths * lengths[:, None])
    return cosines


def _worth_comparing(results: list[StoredEntry], cosines: Array) -> list[int]:
    """The positions of the results that are in a pair which may qualify."""
    np.fill_diagonal(cosines, 0)
    closest = np.maximum.reduce(cosines).tolist()
    telling = [
        position
        for position, each in enumerate(results)
        if closest[position] >= _SAME_MATTER_IF_CHANGED
        and (each.entry.memory_type != MemoryType.CONVERSATION or has_cue(each.entry.content))
    ]
    worth = {*telling, *(n for n, cosine in enumerate(closest) if cosine >= _SURELY_SAME_MATTER)}
    if telling:
        beside = np.maximum.reduce(cosines.take(telling, axis=0)) >= _SAME_MATTER_IF_CHANGED
        worth.update(beside.nonzero()[0].tolist())
    return sorted(worth)


def _compared(search: Search, results: list[StoredEntry], contenders: set[bytes]) -> list[_Result]:
    """The results that may correct one another, latest first, with their cosines."""
    index, query = search.index, search.query
    short = [s for s in results if len(s.entry.content) <= LONGEST and s.id in index.row_of]
    if len(short) < 2:
        return []
    short.sort(key=lambda stored: stored.moment, reverse=True)
    if query.vector is not None:
        vectors = index.columns["vector"].take([index.row_of[each.id] for each in short], axis=0)
        if not (worth := _worth_comparing(short, _cosines(vectors))):
            return []
        short = [short[position] for position in worth]
    if query.vector is not None and query.model in MIN_RELEVANCE:
        cosines = _cosines(np.concatenate([query.vector, vectors[worth]]))
    else:  # Another model's cosines may be on any scale, so shared words stand in for them.
        cosines = _cosines(term_vectors([search.text, *(each.entry.content for each in short)]))
    return [
        _Result(stored, stored.id in contenders, row[0], row[1:position])
        for position, (stored, row) in enumerate(zip(short, cosines[1:].tolist(), strict=True), 1)
    ]


def _correction(earlier: _Result, compared: list[_Result], asked: set[str]) -> str | None:
    """The id of the latest result that corrects another, or else of the one that upkeep linked."""
    linked = earlier.entry.contradicted_by
    if earlier.stored.state[VERDICT] == RESTORED:
        return linked
    for later, cosine in zip(compared, earlier.cosines, strict=False):
        if (
            cosine < _SAME_MATTER_IF_CHANGED
            or later.entry.derived_from
            or not _one_source(later.entry, earlier.entry)
        ):
            continue
        if _says_so(later, earlier, cosine) or _same_matter(later, earlier, cosine, asked):
            return later.entry.id
        if linked == later.entry.id and (
            later.said.corrects(earlier.said, alike=False) == Evidence.OTHER_VALUE
        ):
            linked = None  # The query asks for the earlier value.
    return linked


async def _linked(search: Search, ranked: list[StoredEntry]) -> list[StoredEntry]:
    """The entries that upkeep found to contradict the results, and that the search passed over."""
    seen, linked, frontier = {stored.id for stored in ranked}, [], ranked
    for _ in range(_LONGEST_CHAIN):
        corrected = {s.state[LATER]: s.entry for s in frontier if s.state[LATER]}
        if not (ids := corrected.keys() - seen):
            break
        seen |= ids
        found = await search.engine.repository.get_many(sorted(ids))
        frontier = [stored for stored in found.values() if search.filter.admits(stored.entry)]
        for stored in frontier:
            stored.entry.relevance = corrected[stored.id].relevance
        linked += frontier
    return linked


async def first(
    search: Search, ranked: list[StoredEntry], limit: int, poor: set[bytes]
) -> list[MemoryEntry]:
    """The first `limit` entries that are not superseded, each after those that correct it.

    `poor` has the ids of those that a reranker found to fit the query badly.
    """
    linked = await _linked(search, ranked)
    # Closeness alone is weak evidence, so it reorders the results rather than push one out.
    contenders = {stored.id for stored in ranked[: max(limit, _CONTENDERS)] + linked} - poor
    compared = _compared(search, ranked[:_COMPARED] + linked[:_COMPARED], contenders)
    asked = set(terms.stems(search.text)) - _GRAMMAR if compared else set()
    by_id = {each.entry.id: each for each in compared}

    def successor(entry: MemoryEntry) -> MemoryEntry | None:
        id = entry.contradicted_by
        if entry.id in by_id and not entry.superseded_by:
            id = _correction(by_id[entry.id], compared, asked)
        return known.get(id) if id else None

    known = {stored.entry.id: stored.entry for stored in (*ranked, *linked)}
    results: dict[str, MemoryEntry] = {}
    for stored in ranked:
        if len(results) >= limit:
            break
        chain = [stored.entry]
        while len(chain) <= _LONGEST_CHAIN and (later := successor(chain[-1])):
            chain.append(later)
        for entry in reversed(chain):
            if entry.id not in results and not entry.superseded_by:
                entry.score = stored.entry.score
                results[entry.id] = entry
    return list(results.values())[:limit]
