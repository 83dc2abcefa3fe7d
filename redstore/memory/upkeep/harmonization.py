"""Harmonisation: link entries that contradict each other, and turn what recurs into beliefs."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from functools import cache

import numpy as np

from redstore.memory.entry import MemoryEntry, MemoryType
from redstore.memory.models import LanguageModel
from redstore.memory.reports import Harmonization
from redstore.memory.search.encoder import embed
from redstore.memory.search.engine import Engine
from redstore.memory.search.rows import RELATED, Array, term_vectors, unit
from redstore.memory.search.statements import LONGEST, Statement
from redstore.memory.storage.encoding import (
    CLUSTER,
    JUDGED,
    LATER,
    LIKELY,
    NONE,
    SUPERSEDED,
    VERDICT,
    StoredEntry,
)
from redstore.memory.storage.repository import BATCH_ENTRIES, script_batches
from redstore.memory.upkeep import beliefs, derived, neighbours, verdicts
from redstore.paging import batches
from redstore.transport import Script

_LINK = Script("memory/link")
# Talk reaches harmonisation through its episodes.
_TYPES = [t for t in MemoryType if t not in (MemoryType.CONVERSATION, MemoryType.SESSION)]
_HARMONY = 0.6
# Looser than RELATED, since a correction often shares few words with what it corrects.
_WORTH_COMPARING = 0.35
# A model that is asked anyway may as well see more, and looser, neighbours.
_SHOWN, _WORTH_SHOWING = 5, 0.2
_CLUSTERS_AT_ONCE = 32


class _Run:
    """One pass over a memory. It keeps ids and vectors, and reads text a page at a time."""

    def __init__(self, engine: Engine, llm: LanguageModel | None) -> None:
        self.engine, self.repository, self.llm = engine, engine.repository, llm
        self.report = Harmonization()
        self.ids: list[bytes] = []
        self.position: dict[bytes, int] = {}
        self.vectors: Array = np.empty((0, 0), np.int8)

    async def load(self) -> list[slice]:
        """Returns a span of `ids`, in order of time, for each subject and speaker."""
        groups: dict[tuple[str | None, str | None], list[tuple[bytes, bytes]]] = defaultdict(list)
        async for stored in self.repository.scan(_TYPES):
            entry = stored.entry
            if not entry.derived_from or entry.memory_type == MemoryType.EPISODE:
                groups[entry.subject, entry.speaker].append((stored.moment, stored.id))
        copy, index = await self.engine.current()
        if self.engine.encoder.name != copy.head.embedder and len(index):
            raise self.engine.other_model(copy.head)
        spans = []
        for group in groups.values():
            start = len(self.ids)
            self.ids += dict.fromkeys(id for _, id in sorted(group) if id in index.row_of)
            if len(self.ids) - start > 1:
                spans.append(slice(start, len(self.ids)))
        self.position = {id: position for position, id in enumerate(self.ids)}
        if spans and index.dimensions:
            self.vectors = index.columns["vector"][[index.row_of[id] for id in self.ids]]
        elif spans:
            self.vectors = np.concatenate([part async for part in self._term_vectors()])
        return spans

    async def _term_vectors(self) -> AsyncIterator[Array]:
        for ids in batches(self.ids, BATCH_ENTRIES):
            found = await self.repository.get_many(ids)
            texts = [found[id].entry.content if id in found else "" for id in ids]
            yield await asyncio.to_thread(term_vectors, texts)

    def relate(self, spans: Sequence[slice]) -> tuple[Array, Array, list[list[bytes]]]:
        """Each entry's earlier neighbours with their cosines, and the clusters."""
        count = _SHOWN if self.llm else neighbours.NEIGHBOURS
        positions = np.zeros((len(self.ids), count), np.intp)
        cosines = np.full(positions.shape, -1, np.float32)
        clusters = []
        for span in spans:
            near, cosines[span] = neighbours.earlier_neighbours(self.vectors[span], count)
            positions[span] = near + span.start
            for cluster in neighbours.clusters(self.vectors[span], near, cosines[span]):
                clusters.append([self.ids[span.start + row] for row in cluster[-BATCH_ENTRIES:]])
        return positions, cosines, clusters

    async def link(self, positions: Array, cosines: Array) -> None:
        least = _WORTH_SHOWING if self.llm else _WORTH_COMPARING
        laters = np.flatnonzero(cosines[:, 0] >= _WORTH_COMPARING).tolist()
        for page in batches(laters, BATCH_ENTRIES):
            rows = zip(page, positions[page].tolist(), cosines[page].tolist(), strict=True)
            near = {
                self.ids[later]: {self.ids[p]: c for p, c in zip(ps, cs, strict=True) if c >= least}
                for later, ps, cs in rows
            }
            await self._link_page(near)

    async def _link_page(self, near: dict[bytes, dict[bytes, float]]) -> None:
        found = await self.repository.get_many(
            list({*near, *(id for ids in near.values() for id in ids)})
        )
        found = {id: stored for id, stored in found.items() if not stored.entry.derived_from}

        @cache
        def said(id: bytes) -> Statement:
            entry = found[id].entry
            return Statement(entry.content if len(entry.content) <= LONGEST else "", entry.speaker)

        for id, cosine in near.items():
            if (later := found.get(id)) is None:
                continue
            # The check of time keeps links from forming a circle if an entry was just edited.
            earlier = [
                found[each]
                for each in cosine
                if each in found and found[each].moment < later.moment
            ]
            seen = derived.fingerprint(sorted(stored.version for stored in earlier), 4)
            if not earlier or later.state[JUDGED] == seen:
                continue
            if self.llm is None:
                guessed = [
                    (stored, LIKELY)
                    for stored in earlier
                    if stored.state[VERDICT] == NONE
                    and said(id).corrects(said(stored.id), alike=cosine[stored.id] >= RELATED)
                ]
                if guessed:
                    await self._store_links(later, guessed, b"")
            elif (judged := await verdicts.contradictions(self.llm, later, earlier)) is None:
                self.report.rejected += 1
            else:
                await self._store_links(later, judged, seen)

    async def _store_links(
        self, later: StoredEntry, links: Sequence[tuple[StoredEntry, bytes]], seen: bytes
    ) -> None:
        parts = (part for stored, verdict in links for part in (stored.id, stored.version, verdict))
        outcome = await self.repository.run(_LINK, later.id, later.version, seen, *parts)
        for (_, verdict), taken in zip(links, outcome.decode(), strict=True):
            self.report.contradictions += taken == "1"
            self.report.superseded += taken == "1" and verdict == SUPERSEDED

    async def believe(self, clusters: Sequence[list[bytes]]) -> None:
        found = await self.repository.get_many([id for cluster in clusters for id in cluster])
        groups = []
        for ids in clusters:
            newest = (found[id] for id in reversed(ids) if id in found)
            members = next(script_batches(newest, lambda stored: len(stored.body)), [])[::-1]
            seen = derived.fingerprint((r.version + r.state[LATER] + r.id for r in members), 4)
            # A model's word on a cluster stands until the cluster changes.
            done = [seen + b"m"] if self.llm else [seen + b"r", seen + b"m"]
            if all(stored.state[CLUSTER] in done for stored in members):
                continue
            if (proposed := await self._propose(members)) is None:
                self.report.rejected += 1
            else:
                groups.append(derived.Group(members, proposed, done[0]))
        groups = await self._harmonious(groups)
        self.report.beliefs += sum(await derived.store(self.engine, beliefs.FIELD, groups))

    async def _propose(self, members: Sequence[StoredEntry]) -> list[MemoryEntry] | None:
        if self.llm is None:
            return await asyncio.to_thread(beliefs.recurring, members)
        if len(shown := beliefs.independent(members)) < 2:
            return []
        if (reply := await verdicts.belief(self.llm, shown)) is None:
            return None
        # The model may have drawn on any note that it saw, so forgetting any must end the belief.
        return [beliefs.belief(shown, reply.belief, reply.confidence)] if reply.belief else []

    async def _harmonious(self, groups: list[derived.Group]) -> list[derived.Group]:
        """Keep the beliefs whose cosine to their cluster's centre, times confidence, is enough."""
        proposed = [belief for group in groups for belief in group.derived]
        if not proposed:
            return groups
        if embedder := self.engine.encoder.embedder:
            vectors = await embed(embedder, [belief.content for belief in proposed])
        else:
            vectors = term_vectors([belief.content for belief in proposed])
        directions = iter(unit(vectors))
        kept = []
        for group in groups:
            rows = [self.position[member.id] for member in group.members]
            centre = unit(self.vectors[rows]).sum(axis=0)
            centre /= np.linalg.norm(centre) or 1
            accepted = [
                belief
                for belief in group.derived
                if float(next(directions) @ centre) * (belief.confidence or 0) >= _HARMONY
            ]
            kept.append(group._replace(derived=accepted))
        return kept


async def harmonize(engine: Engine, llm: LanguageModel | None) -> Harmonization:
    """Each link and cluster is stored by itself, and a later run skips what is done."""
    run = _Run(engine, llm)
    if spans := await run.load():
        positions, cosines, clusters = await asyncio.to_thread(run.relate, spans)
        run.report.clusters = len(clusters)
        await run.link(positions, cosines)
        for some in batches(clusters, 1 if llm else _CLUSTERS_AT_ONCE):
            await run.believe(some)
    await engine.repository.note_time("harmonized")
    return run.report
