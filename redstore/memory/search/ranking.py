"""Scores indexes against a query. docs/retrieval.md explains the signals."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from redstore.memory.entry import PROFILES, MemoryType
from redstore.memory.search import rows as trait
from redstore.memory.search.index import SMALL, TELLING_LENGTH, TURN, Index
from redstore.memory.search.matching import Match, weigh
from redstore.memory.search.query import Query
from redstore.memory.search.rows import Array

# Weights are in standard deviations of the query's cosines to the memory.
KEYWORDS, KEYWORDS_IN_TALK, KEYWORDS_ALONE = 2.3, 1.5, 7.0
# The parts of a turn's match that come from the best turn within two, and in its session.
NEARBY, SESSION = 0.15, 0.18
# How much a keyword counts for its own turn, the next one, and the others within two.
_SHARES = np.array([[1], [0.8], [0.5], [0.5], [0.5]], np.float32)
# The cost of a turn's distance from TELLING_LENGTH. A much longer one is mostly an assistant's
# reply, which touches on everything.
SHORTER, LONGER = 0.2, 2.2
ABOUT_SELF, TELLS_TIME = 0.5, 0.5
# Other entries were written to be remembered, so they count as a telling turn. An episode repeats
# its sources, which come first.
STATEMENT, EPISODE = 0.7, -3.5
# A keyword counts for less in an entry of over the mean length, up to _LONGEST times that.
LENGTH_PENALTY, _LONGEST = 0.22, 4

_EPISODE = PROFILES[MemoryType.EPISODE].code
# In an index that is not small, a rough score picks the rows whose surroundings are looked at.
_SHORTLIST = 150
_SAMPLE = 8192
# Added to a match, it puts it below any real one.
_NO_MATCH = np.float32(-1e6)


# A result: its id, score and relevance.
Hit: TypeAlias = tuple[bytes, float, float]


def _keyword_score(match: Match, share: Array, in_talk: bool) -> Array:
    """Beside a vector, the square keeps a word shared by chance from outweighing the meaning.

    A turn's vector says less than a statement's, so in talk even one word counts.
    """
    if match.query.trust < 1:
        return share * KEYWORDS_ALONE
    scores: Array = share * (KEYWORDS * share + KEYWORDS_IN_TALK * in_talk)
    return scores


def _shortlist(match: Match, limit: int) -> Array:
    """Row 0, the rows that match best by themselves, and the turns around those."""
    index, allowed = match.index, match.allowed
    rough = match.bonus / 2
    rough += match.meaning
    for weight, rows in zip(match.weights * (KEYWORDS + KEYWORDS_IN_TALK), match.rows, strict=True):
        np.add.at(rough, rows, weight)
    if match.query.vector is None:
        allowed = allowed & (rough > 0)
    rough -= index.columns["excess"] * LONGER
    wanted = _SHORTLIST + 2 * limit
    # A sample's best scores give a floor that spares sorting nearly all rows.
    step = len(rough) // _SAMPLE + 1
    sample = rough[::step][allowed[::step]]
    if len(sample) > wanted:
        allowed = allowed & (rough >= np.partition(sample, -wanted)[-wanted])
    rows = allowed.nonzero()[0]
    rows = rows[_best(index, rows, rough[rows], wanted)]
    around = [np.zeros(1, np.intp), rows]
    for link in (index.columns["before"], index.columns["after"]):
        around += [link[rows], link[link[rows]]]
    rows = np.sort(np.concatenate(around))
    return rows[np.diff(rows, prepend=-1) > 0]


def _best(index: Index, rows: Array, scores: Array, limit: int) -> Array:
    """The positions of the highest scores, in order. Of equals, the newer comes first."""
    column = index.columns
    if len(rows) <= limit:
        positions = np.arange(len(rows))
    else:
        least = np.partition(scores, -limit)[-limit]
        positions = (scores >= least).nonzero()[0]
        if len(positions) > _SAMPLE:  # Sorting so many equals would take longer than the search.
            tied = scores[positions] == least
            arrivals = column["arrival"][rows[positions[tied]]]
            newest = np.argpartition(arrivals, -min(limit, tied.sum()))
            positions = np.concatenate([positions[~tied], positions[tied][newest[-limit:]]])
    rows = rows[positions]
    order = np.lexsort((column["arrival"][rows], column["created"][rows], scores[positions]))
    return positions[order[: -limit - 1 : -1]]


class _Candidates:
    """The rows that are scored in full, with all that does not depend on the query.

    Its arrays are indexed by position in `rows`, and position 0 stands for "none".
    """

    def __init__(self, index: Index, rows: Array | None) -> None:
        column = index.columns
        self.rows = np.arange(len(index.ids)) if rows is None else rows
        before, after, opener, length, types, traits = (
            column[name] if rows is None else column[name][rows]
            for name in ("before", "after", "opener", "length", "type", "traits")
        )
        # The last turn of a session lends nothing to the others. It is often the query itself,
        # stored a moment ago, and would lift all the talk before it.
        lends = after != 0
        self.position = None
        if rows is not None:
            self.position = np.zeros(len(index.ids), np.int32)
            self.position[rows] = np.arange(len(rows))
            before, after = (self.position[each].astype(np.intp) for each in (before, after))
            # This gives each session a number of its own, below the number of rows.
            opener = np.sort(opener).searchsorted(opener)
        turns = types == TURN
        self.too_long = LONGER * column["excess"][self.rows]
        telling = SHORTER * np.log(length.clip(1, TELLING_LENGTH) / TELLING_LENGTH)
        telling += ABOUT_SELF * (traits & trait.ABOUT_SELF > 0)
        telling += TELLS_TIME * (traits & trait.TELLS_TIME > 0)
        self.prior = np.where(turns, telling, STATEMENT).astype(np.float32)
        self.prior[(types == _EPISODE) & (traits & trait.DERIVED > 0)] = EPISODE
        # The rows that a row's keywords count for, starting with itself, and how much.
        self.around = np.arange(len(before))[None]
        length = (length * (len(index) / index.total_length)).clip(max=_LONGEST)
        self.shares = 1 / (1 - LENGTH_PENALTY + LENGTH_PENALTY * length)[None]
        self.has_turns = bool(lends.any())
        if self.has_turns:
            self.session = opener * turns
            self.muted = ~lends * _NO_MATCH
            self.around = np.array([*self.around, after, before, after[after], before[before]])
            self.shares = self.shares * _SHARES
            self.shares[1:] *= lends

    def keywords(self, match: Match) -> Array:
        """Each row's weight of keywords. A keyword counts once, from where it counts most."""
        if not match.rows:
            return np.zeros(len(self.rows), np.float32)
        found = match.rows
        if self.position is not None:
            found = [each[each > 0] for each in map(self.position.take, found)]
        holders, sizes = np.concatenate(found), [*map(len, found)]
        if not self.has_turns:
            sums = np.bincount(holders, match.weights.repeat(sizes), len(self.rows))
            weighed: Array = sums * self.shares[0]
            return weighed
        # One table has a line for each keyword, and is filled in one call.
        table = np.zeros((len(found), len(self.rows)), np.float32)
        lines = np.arange(0, table.size, len(self.rows)).repeat(sizes)
        cells = self.around.take(holders, axis=1) + lines
        np.maximum.at(table.ravel(), cells.ravel(), self.shares.take(holders, axis=1).ravel())
        scores: Array = match.weights.dot(table)
        return scores

    def in_context(self, own: Array) -> Array:
        """Each row's match, with help from the turns around it."""
        if not self.has_turns:
            return own
        lent = own + self.muted
        best = own + _NO_MATCH
        np.maximum.at(best, self.session, lent)
        # An entry that is no turn stands level with the best session.
        best[0] = np.maximum.reduce(best[1:])
        match: Array = SESSION * np.maximum(best.take(self.session), own)
        match += NEARBY * np.maximum(np.maximum.reduce(lent.take(self.around[1:])), own)
        match += (1 - NEARBY - SESSION) * own
        return match


def _candidates(match: Match, limit: int) -> _Candidates:
    index = match.index
    if len(index) > SMALL:
        return _Candidates(index, _shortlist(match, limit))
    kept: _Candidates = index.candidates or _Candidates(index, None)
    index.candidates = kept
    return kept


def _ranked(
    match: Match, candidates: _Candidates, limit: int, importance: float, in_talk: bool
) -> tuple[Array, list[float]]:
    """The best rows, and their scores."""
    index, meaning, bonus, allowed = match.index, match.meaning, match.bonus, match.allowed
    if candidates.position is not None:
        meaning, bonus, allowed = (each[candidates.rows] for each in (meaning, bonus, allowed))
    keywords = candidates.keywords(match)
    own = meaning + _keyword_score(match, keywords, in_talk) - candidates.too_long
    scores = candidates.in_context(own) + candidates.prior + bonus
    if importance:
        scores += index.columns["importance"].take(candidates.rows) * np.float32(importance / 255)
    if match.query.vector is None:
        allowed = allowed & ((keywords > 0) | (bonus > 0))
    # Rounding keeps equal entries equal, in whatever order a process happened to load them.
    rows, scores = candidates.rows[allowed], np.rint(scores[allowed] * 1000)
    best = _best(index, rows, scores, limit)
    return rows[best], [score / 1000 for score in scores[best].tolist()]


def rank_together(matches: Sequence[Match], limit: int, importance: float = 0) -> list[list[Hit]]:
    """The best rows of each index, scored as if all were one. `importance` weighs that field."""
    weigh(matches)
    pairs = [(match, _candidates(match, limit)) for match in matches]
    in_talk = any(candidates.has_turns for _, candidates in pairs)
    hits = []
    for match, candidates in pairs:
        rows, scores = _ranked(match, candidates, limit, importance, in_talk)
        ids, relevances = match.index.ids, match.relevance(rows).tolist()
        found = zip(rows.tolist(), scores, relevances, strict=True)
        hits.append([(ids[row], score, min(relevance, 1.0)) for row, score, relevance in found])
    return hits


def rank(index: Index, query: Query, limit: int) -> list[tuple[bytes, float]]:
    """The ids and scores of the best rows of one index, none of which is a turn."""
    match = Match(index, query, index.columns["alive"])
    weigh([match])
    rows, scores = _ranked(match, _candidates(match, limit), limit, 0, in_talk=False)
    return [(index.ids[row], score) for row, score in zip(rows.tolist(), scores, strict=True)]
