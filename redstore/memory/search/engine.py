"""Writes one memory, and searches one or several."""

from collections.abc import Sequence
from itertools import chain, count

from redstore.errors import ConfigurationError, InvalidValueError
from redstore.keys import show
from redstore.memory.entry import MemoryEntry
from redstore.memory.search.cache import Cache, Copy, Head, bounded
from redstore.memory.search.encoder import Encoder
from redstore.memory.search.index import Index
from redstore.memory.search.matching import Match
from redstore.memory.search.query import Query, passing
from redstore.memory.search.ranking import Hit, rank_together
from redstore.memory.storage.encoding import StoredEntry, check_fraction, check_text
from redstore.memory.storage.filter import Filter
from redstore.memory.storage.repository import Repository, script_batches
from redstore.transport import Script, lists

_REMEMBER = Script("memory/remember")
# Up to this size, ranking again after a stale guess costs less than a round trip before each.
_RANKED_ON_A_GUESS = 5000
_NOT_EDITABLE = (
    "Upkeep derived this entry, so it cannot be written. Edit its sources, or forget it."
)


def score_of(stored: StoredEntry) -> float:
    return stored.entry.score or 0.0


class Engine:
    """One memory with one embedder. It holds no state, so it is cheap to make for each request."""

    def __init__(self, repository: Repository, encoder: Encoder, cache_bytes: int) -> None:
        self.repository = repository
        self.encoder = encoder
        self.cache_bytes = cache_bytes

    async def encoder_for(self, model: bytes | None) -> Encoder:
        """What makes the queries while the memory has this model."""
        return self.encoder

    async def for_upkeep(self) -> "Engine":
        """The engine that embeds what is derived from this memory."""
        return self

    async def for_reindex(self) -> "Engine":
        """The engine whose embedder this memory should have."""
        return self

    async def remember(
        self,
        entries: Sequence[MemoryEntry],
        *,
        only_if: bytes = b"",
        supersedes: Sequence[tuple[StoredEntry, MemoryEntry]] = (),
    ) -> list[bytes]:
        """Store entries, after all of them are checked and embedded. Returns the stored ids.

        `only_if` is the condition of lua/memory/remember.lua. `supersedes` pairs earlier entries
        with the new ones that replace them.
        """
        if any(getattr(entry, "derived_from", None) for entry in entries):
            raise InvalidValueError(_NOT_EDITABLE)
        prepared, dimensions = await self.encoder.prepare(entries)
        latest = {each.id: each for each in prepared}.values()
        start = (self.repository.user, self.encoder.name, dimensions, only_if)
        links = [part for old, new in supersedes for part in (old.id, old.version, new.id.encode())]
        if copy := self.cached():
            copy.doubtful = True
        # A condition is checked once, so all that depends on it is one write.
        size = (lambda _: 0) if only_if else (lambda each: len(each.body) + len(each.row))
        for batch in script_batches(latest, size):
            given = lists([*chain(*batch)], links)
            outcome = await self.repository.run_unexpired(_REMEMBER, *start, *given)
            if outcome == b"-1":
                raise InvalidValueError(_NOT_EDITABLE)
            if outcome == b"0":
                return []
        return [each.id for each in prepared]

    async def search(
        self,
        text: str,
        filter: Filter,
        limit: int,
        min_relevance: float = 0,
        also: Sequence["Engine"] = (),
    ) -> list[StoredEntry]:
        """The best entries of this memory and of those in `also`."""
        searches = [Search(engine, text, filter) for engine in (self, *also)]
        await find(searches, limit, min_relevance)
        found = [stored for search in searches for stored in search.found]
        return sorted(found, key=score_of, reverse=True)[:limit] if also else found

    def cached(self) -> Copy | None:
        """This process's copy of the index, however old."""
        return self._cache().copies.get(self.repository.id)

    async def current(self) -> tuple[Copy, Index]:
        """The index, with every write that was acknowledged before this call."""
        return await self._cache().refresh(self.repository)

    def _cache(self) -> Cache:
        return self.repository.transport.local(bounded(self.cache_bytes))

    def other_model(self, head: Head) -> ConfigurationError:
        built = "embedder=None"
        if head.embedder:
            built = f"{show(head.embedder)} ({int(head.dimensions)} wide)"
        return ConfigurationError(
            f"{show(self.repository.id)}: this memory was built with {built}. "
            "Open it with that, or call reindex() to change its embedder."
        )


class Search:
    """One query on one memory. After `find`, `found` has its results, best first."""

    query: Query
    index: Index

    def __init__(self, engine: Engine, text: str, filter: Filter) -> None:
        self.engine, self.text, self.filter = engine, check_text(text, "The query"), filter
        self.found: list[StoredEntry] = []
        self._encoder: Encoder | None = None
        self._swept = False

    async def load(self, *, may_guess: bool) -> None:
        """A guess ranks on the copy in hand, and learns with the results whether it was current."""
        copy = self.engine.cached() if may_guess else None
        if copy and copy.index and not copy.doubtful and len(copy.index) <= _RANKED_ON_A_GUESS:
            self._copy, self.index, self._guessed = copy, copy.index, True
        else:
            (self._copy, self.index), self._guessed = await self.engine.current(), False
        self._head = head = self._copy.head
        encoder = await self.engine.encoder_for(head.embedder)
        if encoder is not self._encoder:
            self.query, self._encoder = await encoder.parse(self.text, self.index), encoder
        # Keywords can search any memory, but vectors only that of their own model.
        if self.query.vector is None or not head.epoch:
            return
        if (head.embedder, self.index.dimensions) != (encoder.name, self.query.vector.shape[1]):
            if not self._guessed:
                raise self.engine.other_model(head)
            await self.load(may_guess=False)

    async def fetch(self, hits: list[Hit]) -> bool:
        """Read the entries. Returns False if the ranking was out of date."""
        repository, filter = self.engine.repository, self.filter
        (revision, expiring), raws = await repository.head_and_entries([hit[0] for hit in hits])
        self._copy.doubtful = revision != self._head.revision
        # Once is enough, and entries that expire in quick succession must not hold a search up.
        if expiring and not self._swept:
            self._swept = True
            # Even if nothing is due, another worker may have removed some since that read.
            return not await repository.expire() and await self.fetch(hits)
        if self._guessed and self._copy.doubtful:
            return False
        for (id, score, relevance), raw in zip(hits, raws, strict=True):
            stored = raw and repository.load(id, raw)
            if stored and (filter.is_empty or filter.admits(stored.entry)):
                stored.entry.score, stored.entry.relevance = score, relevance
                self.found.append(stored)
        return True


async def find(
    searches: Sequence[Search], limit: int, min_relevance: float | None, importance: float = 0
) -> None:
    """Find up to `limit` entries in each memory, with scores that compare across them."""
    if min_relevance is not None:
        check_fraction(min_relevance, "min_relevance")
    if not (limit and searches[0].text.strip()):
        return
    wanted = limit
    for attempt in count():
        for search in searches:
            search.found = []
            await search.load(may_guess=not attempt)
        filled = [search for search in searches if search.index]
        matches = [
            Match(s.index, s.query, passing(s.index, s.filter), min_relevance) for s in filled
        ]
        current, short = True, False
        for search, hits in zip(filled, rank_together(matches, wanted, importance), strict=True):
            current &= await search.fetch(hits)
            # The filter or a write that began after this search may have taken some away.
            short |= len(search.found) < limit and len(hits) == wanted
            del search.found[limit:]
        if current and not short:
            return
        if current:
            wanted *= 4
