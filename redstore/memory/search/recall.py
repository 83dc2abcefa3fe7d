"""What `recall` adds to a search: use and importance, a reranker, and corrections first."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import blake2b

import numpy as np

from redstore import background, limits
from redstore.codec import load_time
from redstore.errors import ConfigurationError
from redstore.keys import Id, encode_id
from redstore.memory.entry import MemoryEntry, MemoryType
from redstore.memory.models import MULTILINGUAL, CrossEncoderReranker, Reranker
from redstore.memory.search import corrections
from redstore.memory.search.engine import Engine, Search, find, score_of
from redstore.memory.storage.encoding import NONE, StoredEntry
from redstore.memory.storage.filter import Filter
from redstore.memory.storage.repository import Repository, script_batches
from redstore.transport import Script

_TOUCH = Script("memory/touch")
# Both are small beside the gap between a real hit and an unrelated entry, which is 3 or more.
_IMPORTANCE, _STRENGTH = 1.0, 0.15
_SPARE, _RERANKED = 10, 30
_RERANKER_SHARE = 0.35
_RECENT = timedelta(hours=12)


async def _rerank(reranker: Reranker, text: str, found: list[StoredEntry]) -> set[bytes]:
    """Blend in the reranker's scores. Returns the ids that it rates below the average."""
    output = await background.call(reranker.score, text, [each.entry.content for each in found])
    try:
        theirs = np.asarray(output, np.float64)
    except (TypeError, ValueError):
        theirs = np.empty(0)
    if theirs.shape != (len(found),) or not np.isfinite(theirs).all():
        raise ConfigurationError("The reranker must return one finite number for each text.")
    ours = np.array([score_of(stored) for stored in found])
    # The reranker's scores are brought to the scale of ours, with a floor for when ours all tie.
    theirs = (theirs - theirs.mean()) / (theirs.std() or 1) * max(ours.std(), 1) + ours.mean()
    for stored, score in zip(found, ours + _RERANKER_SHARE * (theirs - ours), strict=True):
        stored.entry.score = float(score)
    below = theirs < theirs.mean() if len(found) > 2 else [False] * len(found)
    return {stored.id for stored, poor in zip(found, below, strict=True) if poor}


def _limit_recent_turns(ranked: list[StoredEntry], now: datetime, limit: int) -> list[StoredEntry]:
    """Recent turns lift one another, so they get half the results at most if others want them."""
    room, since = (limit + 1) // 2, now - _RECENT
    kept: list[StoredEntry] = []
    surplus: list[StoredEntry] = []
    for stored in ranked:
        entry = stored.entry
        recent = entry.memory_type == MemoryType.CONVERSATION and entry.created_at > since
        room -= recent
        (surplus if recent and room < 0 else kept).append(stored)
    kept += surplus
    return sorted(kept[:limit], key=score_of, reverse=True) + kept[limit:]


async def _touch(
    repository: Repository, entries: list[MemoryEntry], session_id: bytes | None
) -> None:
    session = NONE
    if session_id is not None:
        session = blake2b(session_id, digest_size=4).hexdigest().encode()
    for batch in script_batches(entries, lambda entry: len(entry.content)):
        now, *counts = (await repository.run(_TOUCH, session, *(e.id for e in batch))).split()
        used = load_time(now)
        for entry, count in zip(batch, counts, strict=True):
            if count != NONE:
                entry.access_count, entry.session_count = map(int, count.split(b","))
                entry.last_accessed_at = used


def _lacks_current(found: list[StoredEntry], wanted: int, limit: int) -> bool:
    """Whether a wider search may be needed for `limit` entries that are not superseded."""
    return len(found) == wanted and sum(not each.entry.superseded_by for each in found) < limit


async def recall(
    engines: Sequence[Engine],
    text: str,
    filter: Filter,
    limit: int,
    min_relevance: float | None,
    in_session: Id | None,
    reranker: Reranker | None,
) -> list[MemoryEntry]:
    """The entries to put before a model, which are then recorded as used."""
    searches = [Search(engine, text, filter) for engine in engines]
    session_id = None if in_session is None else encode_id(in_session, "in_session")
    if not (limits.count(limit, "max_recall", least=0) and text.strip()):
        return []
    wanted = max(limit + _SPARE, _RERANKED if reranker else 0)
    clock = engines[0].repository.clock()  # It shares the search's round trip.
    try:
        await find(searches, wanted, min_relevance, _IMPORTANCE)
        while any(_lacks_current(search.found, wanted, limit) for search in searches):
            wanted *= 2
            await find(searches, wanted, min_relevance, _IMPORTANCE)
        now = load_time(await clock)
    finally:
        clock.cancel()
    found = [stored for search in searches for stored in search.found]
    if searches[0].query.model == MULTILINGUAL and reranker == CrossEncoderReranker():
        reranker = None  # It reads only English, and would make the order worse.
    poor = await _rerank(reranker, text, found) if reranker and found else set()
    for stored in found:
        stored.entry.score = score_of(stored) + _STRENGTH * stored.entry.strength(now)
    chosen: list[tuple[MemoryEntry, Search]] = []
    for search in searches:
        ranked = _limit_recent_turns(sorted(search.found, key=score_of, reverse=True), now, limit)
        ordered = await corrections.first(search, ranked, limit, poor)
        chosen += ((entry, search) for entry in ordered)
    # A correction has the score of what it corrects, and a stable sort keeps it in front.
    chosen = sorted(chosen, key=lambda pair: -(pair[0].score or 0))[:limit]
    for search in searches:
        used = [entry for entry, source in chosen if source is search]
        await _touch(search.engine.repository, used, session_id)
    return [entry for entry, _ in chosen]
