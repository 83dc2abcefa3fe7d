"""What `recall` adds to a search: use and importance, a reranker, and corrections first."""

from hashlib import blake2b

import numpy as np

from redstore.codec import load_time
from redstore.errors import ConfigurationError
from redstore.memory import statements
from redstore.memory.engine import Engine, Found
from redstore.memory.entry import MemoryEntry, MemoryType
from redstore.memory.filter import Filter
from redstore.memory.models import Reranker
from redstore.memory.neighbours import RELATED, unit
from redstore.memory.records import NONE, RESTORED, VERDICT, Record
from redstore.memory.shelf import BATCH_ENTRIES
from redstore.memory.statements import Evidence, Statement
from redstore.wire import Script

_TOUCH = Script("memory/touch")
# Both are small beside the gap between a real hit and an unrelated entry, which is 3 or more.
_IMPORTANCE, _STRENGTH = 1.0, 0.3
_SPARE, _RERANKED = 10, 40
_RERANKER_SHARE = 0.5
_COMPARED = 30
_LONGEST_CHAIN = 4
# A bare change of value comes first only if it is nearly as good an answer.
_CLOSE_SCORES = 2.0


def _score(record: Record) -> float:
    return record.entry.score or 0.0


async def _rerank(reranker: Reranker, text: str, found: list[Record]) -> None:
    output = await reranker.score(text, [record.entry.content for record in found])
    try:
        theirs = np.asarray(output, np.float64)
    except (TypeError, ValueError):
        theirs = np.empty(0)
    if theirs.shape != (len(found),) or not np.isfinite(theirs).all():
        raise ConfigurationError("The reranker must return one finite number for each text.")
    ours = np.array([_score(record) for record in found])
    # The reranker's scores are brought to the scale of ours, with a floor for when ours all tie.
    theirs = (theirs - theirs.mean()) / (theirs.std() or 1) * max(ours.std(), 1) + ours.mean()
    for record, score in zip(found, ours + _RERANKER_SHARE * (theirs - ours), strict=True):
        record.entry.score = float(score)


def _one_source(later: MemoryEntry, earlier: MemoryEntry) -> bool:
    return all(
        mine == theirs or None in (mine, theirs)
        for mine, theirs in ((later.speaker, earlier.speaker), (later.subject, earlier.subject))
    )


def _corrections(text: str, found: Found, ranked: list[Record]) -> dict[str, str]:
    """For results that another one seems to correct, the id of the latest such."""
    index = found.source
    short = [
        record
        for record in ranked[:_COMPARED]
        if len(record.entry.content) <= statements.LONGEST and record.id in index.row_of
    ]
    short.sort(key=lambda record: record.moment, reverse=True)
    said = [Statement(record.entry.content, record.entry.speaker) for record in short]
    vectors = unit(index.columns["vector"][[index.row_of[record.id] for record in short]])
    alike = (np.einsum("ik,jk", vectors, vectors) >= RELATED).tolist()
    asked = set(statements.stems(text))
    corrections: dict[str, str] = {}
    for place, record in enumerate(short):
        earlier = record.entry
        if record.state[VERDICT] == RESTORED:
            continue
        for other in range(place):
            later = short[other].entry
            evidence = said[other].corrects(said[place], alike=alike[place][other])
            if not evidence or later.derived_from or not _one_source(later, earlier):
                continue
            if later.memory_type == MemoryType.CONVERSATION:
                # Chat is full of "now", so a turn needs plainer words to get ahead.
                among_turns = earlier.memory_type == MemoryType.CONVERSATION
                if evidence < (Evidence.SAYS_NOW if among_turns else Evidence.SAYS_CHANGED):
                    continue
            if evidence == Evidence.OTHER_VALUE and (
                asked & (said[place].stems - said[other].stems)
                or later.importance < earlier.importance
                or _score(record) - _score(short[other]) > _CLOSE_SCORES
            ):
                if earlier.contradicted_by == later.id:
                    corrections[earlier.id] = earlier.id
                continue
            corrections[earlier.id] = later.id
            break
    return corrections


async def _corrections_first(
    engine: Engine, text: str, filter: Filter, found: Found, ranked: list[Record], limit: int
) -> list[MemoryEntry]:
    """The best entries that are not superseded, each after those that correct it."""
    guessed = _corrections(text, found, ranked)
    known: dict[str, MemoryEntry | None] = {record.entry.id: record.entry for record in ranked}
    results: dict[str, MemoryEntry] = {}
    for record in ranked:
        chain = [record.entry]
        while len(chain) <= _LONGEST_CHAIN:
            last = chain[-1]
            id = last.superseded_by or guessed.get(last.id) or last.contradicted_by
            if id is None or id == last.id:
                break
            if id not in known:
                linked = await engine.shelf.get(id.encode())
                known[id] = linked.entry if linked and filter.admits(linked.entry) else None
            if (later := known[id]) is None:
                break
            chain.append(later)
        for entry in reversed(chain):
            if entry.id not in results and not entry.superseded_by:
                entry.score = record.entry.score
                results[entry.id] = entry
        if len(results) >= limit:
            break
    return list(results.values())[:limit]


async def _touch(engine: Engine, entries: list[MemoryEntry], session_id: bytes | None) -> None:
    session = NONE
    if session_id is not None:
        session = blake2b(session_id, digest_size=4).hexdigest().encode()
    for start in range(0, len(entries), BATCH_ENTRIES):
        batch = entries[start : start + BATCH_ENTRIES]
        now, *counts = (await engine.shelf.run(_TOUCH, session, *(e.id for e in batch))).split()
        used = load_time(now)
        for entry, count in zip(batch, counts, strict=True):
            if count != NONE:
                entry.access_count, entry.session_count = map(int, count.split(b","))
                entry.last_accessed_at = used


async def recall(
    engine: Engine,
    text: str,
    filter: Filter,
    limit: int,
    session_id: bytes | None,
    reranker: Reranker | None,
) -> list[MemoryEntry]:
    """The entries to put before a model, which are then recorded as used."""
    query = await engine.parse(text)
    wanted = max(limit + _SPARE, _RERANKED if reranker else 0)
    while True:
        found = await engine.search(query, filter, wanted, _IMPORTANCE)
        usable = sum(not record.entry.superseded_by for record in found.records)
        if usable >= limit or len(found.records) < wanted:
            break
        wanted *= 2
    if not found.records:
        return []
    if reranker:
        await _rerank(reranker, text, found.records)
    for record in found.records:
        record.entry.score = _score(record) + _STRENGTH * record.entry.strength(found.now)
    ranked = sorted(found.records, key=_score, reverse=True)
    entries = await _corrections_first(engine, text, filter, found, ranked, limit)
    await _touch(engine, entries, session_id)
    return entries
