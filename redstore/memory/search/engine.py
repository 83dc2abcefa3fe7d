"""Writes one memory, and searches one or several."""

from collections.abc import Sequence
from itertools import chain, count

from redstore.errors import ConfigurationError, InvalidValueError
from redstore.keys import show
from redstore.memory.entry import MemoryEntry
from redstore.memory.models import MIN_RELEVANCE, Embedder
from redstore.memory.search.cache import Cache, Copy, Head
from redstore.memory.search.encoder import Encoder
from redstore.memory.search.index import Index
from redstore.memory.search.matching import Match
from redstore.memory.search.query import Query, in_first_person, passing
from redstore.memory.search.ranking import Hit, rank_together
from redstore.memory.storage.encoding import StoredEntry, check_fraction, check_text
from redstore.memory.storage.filter import Filter
from redstore.memory.storage.repository import Repository, batches
from redstore.transport import Script, lists

_REMEMBER = Script("memory/remember")
# Up to this size, ranking again after a stale guess costs less than a round trip before each.
_RANKED_ON_A_GUESS = 5000
_NOT_EDITABLE = (
    "Upkeep derived this entry, so it cannot be written. Edit its sources, or forget it."
)


class Engine:
    """One memory with one embedder. It holds no state, so it is cheap to make for each request."""

    def __init__(self, repository: Repository, embedder: Embedder | None, cache_bytes: int) -> None:
        self.repository = repository
        self.encoder = Encoder(embedder)
        self.cache_bytes = cache_bytes

    async def for_search(self) -> "Engine":
        """The engine that makes this memory's queries."""
        return self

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
        for batch in batches(latest, size):
            given = lists([*chain(*batch)], links)
            outcome = await self.repository.run_unexpired(_REMEMBER, *start, *given)
            if outcome == b"-1":
                raise InvalidValueError(_NOT_EDITABLE)
            if outcome == b"0":
                return []
        return [each.id for each in prepared]

    def search(self, text: str, filter: Filter) -> "Search":
        return Search(self, text, filter)

    def cached(self) -> Copy | None:
        """This process's copy of the index, however old."""
        return self.repository.transport.local(Cache).peek(self.repository.id)

    async def current(self) -> tuple[Copy, Index]:
        """The index, with every write that was acknowledged before this call."""
        cache = self.repository.transport.local(Cache)
        return await cache.refresh(self.repository, self.cache_bytes)

    def other_model(self, head: Head) -> ConfigurationError:
        built = "embedder=None"
        if head.embedder:
            built = f"{show(head.embedder)} ({int(head.dimensions)} wide)"
        return ConfigurationError(
            f"{show(self.repository.id)}: this memory was built with {built}. "
            "Open it with that, or call reindex() to change its embedder."
        )


class Search:
    """One query on one memory. After `run`, `found` has its results, best first."""

    query: Query
    index: Index

    def __init__(self, engine: Engine, text: str, filter: Filter) -> None:
        self.engine, self.text, self.filter = engine, check_text(text, "The query"), filter
        self.found: list[StoredEntry] = []
        self._parsed = False

    async def _parse(self) -> None:
        encoder, wording = (await self.engine.for_search()).encoder, self.text
        if encoder.reads_only_english:
            copy = self.engine.cached()
            index = (copy and copy.index) or (await self.engine.current())[1]
            wording = in_first_person(self.text, index)
        self.query, self._parsed = await encoder.parse(self.text, wording), True

    def _fits(self, head: Head) -> bool:
        """Keywords can search any memory, but vectors only that of their own model."""
        vector = self.query.vector
        if vector is None or not head.epoch:
            return True
        return head.embedder == self.query.model and int(head.dimensions) == vector.shape[1]

    async def _load(self, *, may_guess: bool) -> None:
        """A guess ranks on the copy in hand, and learns with the results whether it was current."""
        if not self._parsed:
            await self._parse()
        copy = self.engine.cached() if may_guess else None
        self._guessed = False
        if copy and copy.index and not copy.doubtful and len(copy.index) <= _RANKED_ON_A_GUESS:
            self._copy, self.index, self._guessed = copy, copy.index, self._fits(copy.head)
        while not self._guessed:
            self._copy, self.index = await self.engine.current()
            if self._fits(head := self._copy.head):
                break
            # The default embedder follows a memory that has moved to another model.
            if (await self.engine.for_search()).encoder.name == self.query.model:
                raise self.engine.other_model(head)
            await self._parse()
        self._revision = self._copy.head.revision

    def _match(self, min_relevance: float | None) -> Match:
        if min_relevance is None:
            min_relevance = MIN_RELEVANCE.get(self.query.model.decode(), 0)
        return Match(self.index, self.query, passing(self.index, self.filter), min_relevance)

    async def _fetch(self, hits: list[Hit]) -> bool:
        """Read the entries. Returns False if the ranking was out of date."""
        repository, filter = self.engine.repository, self.filter
        revision, raws = await repository.revision_and_entries([id for id, _, _ in hits])
        self._copy.doubtful = revision != self._revision
        if revision is None or (self._guessed and self._copy.doubtful):
            return False
        self.found = []
        for (id, score, relevance), raw in zip(hits, raws, strict=True):
            stored = raw and repository.load(id, raw)
            if stored and (filter.is_empty or filter.admits(stored.entry)):
                stored.entry.score, stored.entry.relevance = score, relevance
                self.found.append(stored)
        return True

    @staticmethod
    async def run(
        searches: Sequence["Search"], limit: int, min_relevance: float | None, importance: float = 0
    ) -> None:
        """Find up to `limit` entries in each memory, with scores that compare across them."""
        check_fraction(0 if min_relevance is None else min_relevance, "min_relevance")
        if not (limit and searches[0].text.strip()):
            return
        wanted = limit
        for attempt in count():
            for search in searches:
                search.found = []
                await search._load(may_guess=not attempt)
            filled = [search for search in searches if len(search.index)]
            matches = [each._match(min_relevance) for each in filled]
            ranked = rank_together(matches, wanted, importance)
            current, short = True, False
            for search, hits in zip(filled, ranked, strict=True):
                current &= await search._fetch(hits)
                # The filter or a write that began after this search may have taken some away.
                short |= len(search.found) < limit and len(hits) == wanted
                del search.found[limit:]
            if current and not short:
                return
            if current:
                wanted *= 4
