"""What each row of an index has in common with a query: meaning, keywords, speaker and date."""

from collections.abc import Sequence
from math import log, sqrt

import numkong
import numpy as np

from redstore.memory.models import MIN_RELEVANCE
from redstore.memory.search.index import SMALL, TURN, Index
from redstore.memory.search.query import Query
from redstore.memory.search.rows import Array

SPEAKER, DATE = 2.7, 3.0
NAME_AS_KEYWORD = 0.3
# At 1, keywords would count by their share of the query, and at 0 by their number. In between,
# one scale serves short questions and whole dialogues.
QUERY_LENGTH = 0.3
# The relevance that a rare word, a speaker or a date gives by itself. It passes every default.
EXACT_MATCH = 0.3

_MICROS_A_DAY = 86_400_000_000
_FADE_DAYS = 5
_MOST_KEYWORDS = 256
# A few entries say little about the spread of cosines, so it is drawn towards the usual one.
_USUAL_SPREAD, _USUAL_WEIGHT = 0.1, 5


def _closeness(created: Array, query: Query) -> Array:
    """1 for a row dated within a period of the query. People also tell of things days later."""
    closeness = np.zeros(len(created), np.float32)
    for start, end, weight in query.periods:
        first, last = (start - 1) * _MICROS_A_DAY, (end + 4 * _FADE_DAYS) * _MICROS_A_DAY
        rows = ((created >= first) & (created < last)).nonzero()[0]
        late = np.maximum(created[rows] / _MICROS_A_DAY - (end + 1), 0)
        closeness[rows] = np.maximum(closeness[rows], weight * np.exp(-late / _FADE_DAYS))
    return closeness


class Match:
    """One index against one query. `weigh` then sets `meaning`, `weights` and `rows`."""

    weights: Array
    rows: list[Array]

    def __init__(
        self, index: Index, query: Query, allowed: Array, min_relevance: float | None = 0
    ) -> None:
        self.index, self.query, self.allowed = index, query, allowed
        self.bonus = np.zeros(len(index.ids), np.float32)
        self.cosines = self.bonus.copy() if query.vector is None else index.cosines(query.vector)
        self.meaning = self._closeness = self.cosines
        if query.substance:
            self._closeness = index.cosines(query.substance[0]) * query.substance[1]
        # By a word's position in the query: the rows that have it, and whether it is a speaker.
        wanted, words = query.wanted, len(query.wanted)
        self.found = index.rows_with([w.terms for w in wanted] + [(w.speaker,) for w in wanted])
        self.speakers = [word - words for word in self.found if word >= words]
        for word in self.speakers:
            self.bonus[self.found.pop(word + words)] = SPEAKER
            if (rows := self.found.get(word)) is not None:
                self.bonus[rows[index.columns["type"].take(rows) != TURN]] = SPEAKER
                if len(rows) > SMALL:  # As a keyword, so common a name costs much and tells little.
                    del self.found[word]
        if query.periods:
            self.bonus += DATE * _closeness(index.columns["created"], query)
        if min_relevance is None:
            min_relevance = MIN_RELEVANCE.get(query.model, 0)
        # If no row is close enough in meaning, only exact matches are left.
        if min_relevance and self._closeness.max(where=allowed, initial=0) < min_relevance:
            relevance = self.relevance(np.arange(len(allowed)))
            self.allowed = allowed & (relevance >= min_relevance - 1e-6)

    def relevance(self, rows: Array) -> Array:
        """The cosine, raised by an exact match. With no vector, the share of the query's words."""
        wanted, closeness = self.query.wanted, self._closeness
        exact = self.bonus >= 1
        for word, holders in self.found.items():
            if wanted[word].rare:
                exact[holders] = True
        if self.query.vector is None:
            closeness = closeness.copy()
            for holders in self.found.values():
                closeness[holders] += 1 / len(wanted)
        closeness = np.maximum(closeness.take(rows), 0)
        raised = closeness * (1 - EXACT_MATCH) + EXACT_MATCH
        return np.where(exact.take(rows), raised, closeness)


def _weigh_meaning(matches: Sequence[Match]) -> None:
    """Express cosines in standard deviations above their mean."""
    entries = total = squares = 0.0
    for match in matches:
        index, cosines = match.index, match.cosines
        # Row 0 has a cosine of 0, so it adds nothing to either sum.
        sums = numkong.moments(cosines[index.columns["alive"]] if index.has_dead_rows else cosines)
        entries, total, squares = entries + len(index), total + sums[0], squares + sums[1]
    mean = total / entries
    usual = _USUAL_SPREAD**2 * _USUAL_WEIGHT
    spread = sqrt((squares - total * mean + usual) / (entries + _USUAL_WEIGHT))
    for match in matches:
        match.meaning = match.cosines - mean
        match.meaning *= match.query.trust / spread


def _weigh_keywords(matches: Sequence[Match]) -> None:
    """Weigh each word of the query by its rarity, as in BM25."""
    entries = sum(len(match.index) for match in matches)

    def rarity(rows: int) -> float:
        return log(1 + (entries - rows + 0.5) / (rows + 0.5))

    wanted = matches[0].query.wanted
    holders = [0] * len(wanted)
    speakers: set[int] = set()
    for match in matches:
        speakers.update(match.speakers)
        for word, rows in match.found.items():
            holders[word] += len(rows)
    weights = [word.weight * rarity(rows or 1) for word, rows in zip(wanted, holders, strict=True)]
    for word in speakers:
        weights[word] *= NAME_AS_KEYWORD if holders[word] else 0
    scale = sum(weights) ** QUERY_LENGTH * rarity(1) ** (1 - QUERY_LENGTH)
    for match in matches:
        words = sorted(match.found, key=weights.__getitem__)[-_MOST_KEYWORDS:]
        match.weights = np.array([weights[word] / scale for word in words], np.float32)
        match.rows = [match.found[word] for word in words]


def weigh(matches: Sequence[Match]) -> None:
    """Put the matches of one query on one scale. Only cosines of one model can be compared."""
    for model in {match.query.model for match in matches if match.query.model}:
        _weigh_meaning([match for match in matches if match.query.model == model])
    if matches:
        _weigh_keywords(matches)
