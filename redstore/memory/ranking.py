"""Scores an index against a query. docs/retrieval.md explains the signals."""

from functools import cache
from math import log, sqrt

import numkong
import numpy as np

from redstore.memory import rows as trait
from redstore.memory.entry import PROFILES, MemoryType
from redstore.memory.index import TURN, Index
from redstore.memory.query import Query
from redstore.memory.rows import Array

# An entry's own match: its cosine in standard deviations, and its share of the query's keywords.
MEANING, KEYWORDS, KEYWORDS_ALONE = 0.6, 2.8, 4.0
# How much these count: its own match, the best within two turns, the best of its session, and the
# cosine of a question that was just asked.
OWN, NEARBY, SESSION, ANSWER = 0.85, 0.7, 0.35, 0.65
# How much a keyword counts when it is in a turn close by instead.
IN_QUESTION, IN_PREVIOUS, IN_NEXT, TWO_BEFORE, TWO_AFTER = 0.95, 0.65, 0.55, 0.65, 0.4
SPEAKER, DATE, EVERY_KEYWORD = 1.9, 3.4, 0.7
# What makes a turn likely to tell something, whatever the query.
LENGTH, ENDS_ASKING, ABOUT_SELF, TELLS_TIME, HAS_NAME = 0.45, -0.5, 0.3, 0.4, 0.4
TIME_WANTED, NAME_WANTED = 1.6, 0.9
# Other entries were written to be remembered, so they count as a telling turn. An episode repeats
# its sources, which come first.
STATEMENT, EPISODE = 0.7, -2.0
LENGTH_PENALTY = 0.22
NAME_AS_KEYWORD = 0.3

_EPISODE = PROFILES[MemoryType.EPISODE].code
_MICROS_A_DAY = 86_400_000_000
_FADE_DAYS = 5
_MOST_KEYWORDS = 256
# Above _SCORED_IN_FULL rows, a rough score picks those whose surroundings are looked at.
_SCORED_IN_FULL, _SHORTLIST = 3000, 150
# A few entries say little about the spread of cosines, so it is drawn towards the usual one.
_USUAL_SPREAD, _USUAL_WEIGHT = 0.1, 5
_SAMPLE = 8192
_NO_MATCH = -100


def _similarity(index: Index, query: Query) -> Array:
    """Each row's cosine to the query, weighted, in standard deviations above the mean."""
    if query.vector is None:
        return np.zeros(len(index.ids), np.float32)
    column = index.columns
    dots = numkong.cdist(query.vector, column["vector"], metric="dot", out_dtype="float32")
    cosines: Array = np.asarray(dots)[0]
    cosines /= column["norm"]
    # Cosines are left multiplied by the query's length, which the last step divides out.
    vector = query.vector[0].astype(np.float32)
    usual = _USUAL_SPREAD**2 * max(float(vector @ vector), 1)
    live = cosines[1:] if len(cosines) == len(index) + 1 else cosines[column["alive"]]
    mean = float(live.sum()) / len(live)
    live = live - mean
    variance = (float(np.einsum("i,i", live, live)) + usual * _USUAL_WEIGHT) / (
        len(live) + _USUAL_WEIGHT
    )
    cosines -= mean
    cosines *= MEANING * query.trust / sqrt(variance)
    return cosines


class _Matches:
    """The query's keywords with their rows and weights, and the bonus for speaker and date."""

    def __init__(self, index: Index, query: Query) -> None:
        wanted, entries = query.wanted, len(index)
        found = index.rows_with([w.terms for w in wanted] + [(w.speaker,) for w in wanted])
        self.bonus = np.zeros(len(index.ids), np.float32)

        def rarity(rows: int) -> float:
            return log(1 + (entries - rows + 0.5) / (rows + 0.5))

        total, keywords = 0.0, []
        self.complete = True
        for place, word in enumerate(wanted):
            rows = found.get(place)
            weight = word.weight * rarity(1 if rows is None else len(rows))
            if (spoken := found.get(place + len(wanted))) is not None:
                self.bonus[spoken] = SPEAKER
                if rows is None:
                    continue
                self.bonus[rows[index.columns["type"][rows] != TURN]] = SPEAKER
                weight *= NAME_AS_KEYWORD
            total += weight
            if rows is None:
                self.complete = False
            else:
                keywords.append((weight, rows))
        if len(keywords) > _MOST_KEYWORDS:
            keywords = sorted(keywords, key=lambda keyword: -keyword[0])[:_MOST_KEYWORDS]
        # Between the share of the query that matched and the amount of evidence, which makes
        # one scale serve short questions and whole dialogues, small memories and large ones.
        scale = sqrt(total * rarity(1)) / (KEYWORDS_ALONE if query.vector is None else KEYWORDS)
        self.weights = np.array([weight / scale for weight, _ in keywords], np.float32)
        self.rows = [rows for _, rows in keywords]
        if query.periods:
            self.bonus += DATE * _closeness(index.columns["created"], query)


def _closeness(created: Array, query: Query) -> Array:
    """1 for a row dated within a period of the query. People also tell of things days later."""
    closeness = np.zeros(len(created), np.float32)
    for start, end, weight in query.periods:
        first, last = (start - 1) * _MICROS_A_DAY, (end + 4 * _FADE_DAYS) * _MICROS_A_DAY
        rows = ((created >= first) & (created < last)).nonzero()[0]
        late = np.maximum(created[rows] / _MICROS_A_DAY - (end + 1), 0)
        closeness[rows] = np.maximum(closeness[rows], weight * np.exp(-late / _FADE_DAYS))
    return closeness


@cache
def _priors(asks_when: bool, asks_name: bool) -> Array:
    """The head start of an entry, by its type and its traits."""
    priors = np.full((len(PROFILES), 256), STATEMENT, np.float32)
    traits = np.arange(256)
    priors[_EPISODE, traits & trait.DERIVED > 0] = EPISODE
    priors[TURN] = sum(
        weight * (traits & bit > 0)
        for bit, weight in (
            (trait.ENDS_ASKING, ENDS_ASKING),
            (trait.ABOUT_SELF, ABOUT_SELF),
            (trait.TELLS_TIME, TELLS_TIME + asks_when * TIME_WANTED),
            (trait.HAS_NAME, HAS_NAME + asks_name * NAME_WANTED),
        )
    )
    # A statement is dated and complete, so it keeps up with a turn that has what is asked for.
    priors[:TURN] += (asks_when * TIME_WANTED + asks_name * NAME_WANTED) / 2
    return priors.ravel()


def _shortlist(
    index: Index, similarity: Array, matches: _Matches, allowed: Array, limit: int
) -> Array:
    """Row 0, the rows that match best by themselves, and the turns around those."""
    rough = matches.bonus / 2
    rough += similarity
    for weight, rows in zip(matches.weights, matches.rows, strict=True):
        np.add.at(rough, rows, weight)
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
    return np.unique(np.concatenate(around))


def _best(index: Index, rows: Array, scores: Array, limit: int) -> Array:
    """The places of the highest scores, in order. Of equals, the newer comes first."""
    places = np.arange(len(rows))
    if len(rows) > limit:
        places = (scores >= np.partition(scores, -limit)[-limit]).nonzero()[0]
    rows, column = rows[places], index.columns
    order = np.lexsort((column["arrival"][rows], column["created"][rows], scores[places]))
    return places[order[: -limit - 1 : -1]]


def _in_context(
    column: dict[str, Array], hits: Array, weights: Array, meaning: Array
) -> tuple[Array, Array]:
    """The match of each row and its keyword score, both with help from the turns around."""
    before, after = column["before"], column["after"]
    around = (before, after, before[before], after[after])
    asked = (column["traits"][before] & trait.ASKS).astype(bool)
    previous = np.where(asked, np.float32(IN_QUESTION), np.float32(IN_PREVIOUS))
    spread = hits.copy()
    for link, share in zip(around, (previous, IN_NEXT, TWO_BEFORE, TWO_AFTER), strict=True):
        np.maximum(spread, hits.take(link, axis=1) * share, out=spread)
    keywords = np.einsum("i,ij", weights, spread)

    match = meaning + keywords
    match[0] = _NO_MATCH
    nearby = match.copy()
    for link in around:
        np.maximum(nearby, match[link], out=nearby)
    best = match.copy()
    np.maximum.at(best, column["opener"], match)
    answer = np.maximum(meaning[before], 0) * asked
    return OWN * match + NEARBY * nearby + SESSION * best[
        column["opener"]
    ] + ANSWER * answer, keywords


def _scores(
    column: dict[str, Array], hits: Array, matches: _Matches, meaning: Array, query: Query
) -> tuple[Array, Array]:
    """The full score of each row, and its keyword score. `length` is relative to the mean."""
    length, weights = column["length"], matches.weights
    score = _priors(query.asks_when, query.asks_name)[
        column["type"].astype(np.intp) << 8 | column["traits"]
    ]
    if matches.complete and len(hits):
        score += np.float32(EVERY_KEYWORD) * hits.all(axis=0)
    hits = hits / (1 - LENGTH_PENALTY + LENGTH_PENALTY * length)
    if column["after"].any():
        match, keywords = _in_context(column, hits, weights, meaning)
    else:
        keywords = np.einsum("i,ij", weights, hits)
        match = (OWN + NEARBY + SESSION) * (meaning + keywords)
    score += match
    score += LENGTH * np.log(np.clip(length, 0.05, 3)) * (column["type"] == TURN)
    return score, keywords


def rank(
    index: Index, query: Query, allowed: Array, limit: int, importance: float = 0
) -> tuple[list[bytes], list[float]]:
    """The ids and scores of the best allowed rows. `importance` is the weight of that field."""
    meaning = _similarity(index, query)
    matches = _Matches(index, query)
    column, bonus = dict(index.columns), matches.bonus
    rows = np.arange(len(index.ids))
    keyword_rows = matches.rows
    if len(rows) > _SCORED_IN_FULL:
        rows = _shortlist(index, meaning, matches, allowed, limit)
        place = np.zeros(len(index.ids), np.int32)
        place[rows] = np.arange(len(rows))
        column = {name: array[rows] for name, array in column.items() if name != "vector"}
        column["before"], column["after"] = place[column["before"]], place[column["after"]]
        _, first, session = np.unique(column["opener"], return_index=True, return_inverse=True)
        column["opener"] = first[session]
        meaning, bonus, allowed = meaning[rows], bonus[rows], allowed[rows]
        keyword_rows = [place[each] for each in keyword_rows]
    hits = np.zeros((len(keyword_rows), len(rows)), np.bool_)
    for hit, each in zip(hits, keyword_rows, strict=True):
        hit[each] = True
    hits[:, 0] = False
    column["length"] = column["length"] * (len(index) / index.total_length)

    scores, keywords = _scores(column, hits, matches, meaning, query)
    scores += bonus
    if importance:
        scores += column["importance"] * np.float32(importance / 255)
    if query.vector is None:
        allowed = allowed & ((keywords > 0) | (bonus > 0))
    # Rounding keeps equal entries equal, in whatever order a process happened to load them.
    rows, scores = rows[allowed], scores[allowed].round(3)
    best = _best(index, rows, scores, limit)
    return [index.ids[row] for row in rows[best].tolist()], scores[best].tolist()
