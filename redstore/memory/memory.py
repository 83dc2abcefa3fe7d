"""Long-term memory: the calls that search it and keep it in order.

Whatever needs the `memory` extra is imported where it is first used.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from redstore import limits
from redstore.errors import ConfigurationError, InvalidValueError
from redstore.keys import Id, encode_id
from redstore.memory.contents import MemoryContents
from redstore.memory.entry import MemoryEntry, MemoryType, choice
from redstore.memory.models import DEFAULT, MINI_LM
from redstore.memory.prompt import blend
from redstore.memory.reports import Consolidation, Harmonization, MemoryInfo, read_info
from redstore.memory.storage.encoding import check_fraction
from redstore.memory.storage.filter import Filter
from redstore.memory.upkeep import jobs, tiers
from redstore.transport import Script

if TYPE_CHECKING:
    from redstore.memory.search.engine import Engine

_RESTORE = Script("memory/restore")


class Memory(MemoryContents):
    """What is remembered for one user or scope. Make it with `store.memory`."""

    async def search(
        self,
        query: str,
        memory_type: MemoryType | None = None,
        limit: int = 10,
        *,
        subject: str | None = None,
        tags: Sequence[str] = (),
        session_id: Id | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        metadata: Mapping[str, Any] | None = None,
        min_relevance: float = 0,
        also: Sequence[Memory] = (),
    ) -> builtins.list[MemoryEntry]:
        """Find the best matches by meaning and keywords, without recording the access.

        Args:
            query: Plain text. An empty query finds nothing.
            memory_type: Only entries of this type.
            limit: The most entries to return.
            subject: Only entries with this subject.
            tags: Only entries with all of these tags.
            session_id: Only entries of this conversation.
            since: Only entries created at this time or later.
            until: Only entries created before this time.
            metadata: Only entries whose metadata has these keys and values.
            min_relevance: Return nothing unless an entry is this relevant, from 0 to 1.
            also: Other memories to rank together with this one.

        Returns:
            The entries, best first, each with its `score` and `relevance`.

        Raises:
            InvalidValueError: An argument is malformed.
            TooLargeError: The query is past 64 KiB.
            ConfigurationError: A model failed, or the embedder is not the memory's.

        Example:
            found = await memory.search("relatives abroad", subject="family", limit=5)
        """
        filter = Filter(memory_type, subject, tags, session_id, since, until, metadata)
        others, limit = self._others(also), limits.count(limit, "limit", least=0)
        found = await self._engine.search(query, filter, limit, min_relevance, others)
        return [stored.entry for stored in found]

    def _others(self, also: Sequence[Memory]) -> builtins.list[Engine]:
        """The engine of each distinct memory in `also`, apart from this one."""
        if also == ():
            return []
        if not isinstance(also, (list, tuple)) or not all(isinstance(m, Memory) for m in also):
            raise InvalidValueError("`also` must be a list of what store.memory(...) returns.")
        distinct = {(m._repository.transport, m._repository.id): m for m in also}
        distinct.pop((self._repository.transport, self._repository.id), None)
        return [memory._engine for memory in distinct.values()]

    async def recall(
        self,
        query: str,
        max_recall: int = 10,
        *,
        memory_type: MemoryType | None = None,
        subject: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        in_session: Id | None = None,
        min_relevance: float | None = None,
        also: Sequence[Memory] = (),
    ) -> builtins.list[MemoryEntry]:
        """Find what to put into a prompt, and record the access.

        Unlike `search`, it weighs importance and use, puts corrections first, and returns nothing
        if nothing is related.

        Args:
            query: Plain text, such as the user's last message.
            max_recall: The most entries to return.
            memory_type: Only entries of this type.
            subject: Only entries with this subject.
            metadata: Only entries whose metadata has these keys and values.
            in_session: The conversation that asks. Entries used in several fade more slowly.
            min_relevance: Return nothing unless an entry is this relevant. None means the model's
                own threshold, if it has a known one, and 0 turns the check off.
            also: Other memories to rank together with this one.

        Returns:
            The entries, best first, without those that are superseded.

        Raises:
            InvalidValueError: An argument is malformed.
            TooLargeError: The query is past 64 KiB.
            ConfigurationError: A model failed, or the embedder is not the memory's.

        Example:
            found = await memory.recall(text, also=[store.memory(scope="team")])
            prompt = memory.blend_into_prompt(found, "You are a cooking assistant.")
        """
        filter = Filter(memory_type, subject, metadata=metadata)
        engines = [self._engine, *self._others(also)]
        from redstore.memory.search.recall import recall

        return await recall(engines, query, filter, max_recall, min_relevance, in_session, None)

    async def recall_with_rerank(
        self,
        query: str,
        max_recall: int = 10,
        *,
        memory_type: MemoryType | None = None,
        subject: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        in_session: Id | None = None,
        min_relevance: float | None = None,
        also: Sequence[Memory] = (),
    ) -> builtins.list[MemoryEntry]:
        """Like `recall`, with the reranker's scores blended in. It is slower and a little better.

        Args:
            query: Plain text, such as the user's last message.
            max_recall: The most entries to return.
            memory_type: Only entries of this type.
            subject: Only entries with this subject.
            metadata: Only entries whose metadata has these keys and values.
            in_session: The conversation that asks. Entries used in several fade more slowly.
            min_relevance: Return nothing unless an entry is this relevant. None means the model's
                own threshold, if it has a known one, and 0 turns the check off.
            also: Other memories to rank together with this one.

        Returns:
            The entries, best first, without those that are superseded.

        Raises:
            InvalidValueError: An argument is malformed.
            TooLargeError: The query is past 64 KiB.
            ConfigurationError: A model failed, or the embedder is not the memory's.
        """
        if self._reranker is None:
            raise ConfigurationError("This memory was opened with reranker=None. Use recall().")
        filter = Filter(memory_type, subject, metadata=metadata)
        engines = [self._engine, *self._others(also)]
        from redstore.memory.search.recall import recall

        return await recall(
            engines, query, filter, max_recall, min_relevance, in_session, self._reranker
        )

    def blend_into_prompt(
        self, memories: Iterable[MemoryEntry], system_prompt: str, *, max_chars: int = 4000
    ) -> str:
        """Append a "Relevant Memory" block to a prompt. Stored text cannot leave that block.

        Args:
            memories: The entries, best first.
            system_prompt: The text before the block.
            max_chars: The most characters to add.

        Returns:
            The prompt, which is unchanged if there are no entries.

        Raises:
            InvalidValueError: An argument has the wrong type.
        """
        return blend(memories, system_prompt, limits.count(max_chars, "max_chars"))

    async def consolidate(self) -> Consolidation:
        """Write an episode for each group of entries older than 12 hours, then set the tiers.

        Returns:
            What this run did.

        Raises:
            ConfigurationError: A model failed, or the embedder is not the memory's.
        """
        engine = await self._engine.for_upkeep()
        from redstore.memory.upkeep.consolidation import consolidate

        return await consolidate(engine, self._llm)

    async def harmonize(self) -> Harmonization:
        """Link likely contradictions, and turn statements that recur into beliefs.

        Returns:
            What this run did.

        Raises:
            ConfigurationError: A model failed, or the embedder is not the memory's.
        """
        engine = await self._engine.for_upkeep()
        from redstore.memory.upkeep.harmonization import harmonize

        return await harmonize(engine, self._llm)

    async def enqueue_upkeep(self) -> None:
        """Have a maintenance worker consolidate and harmonise. Requests that wait are one job."""
        await jobs.enqueue(self._repository)

    async def restore(self, id: str) -> bool:
        """Take back for good the verdict that an entry is contradicted or superseded.

        Args:
            id: The entry.

        Returns:
            Whether it had such a verdict.

        Raises:
            InvalidValueError: The id is empty or malformed.
        """
        return bool(int(await self._repository.run(_RESTORE, encode_id(id))))

    async def prune(
        self,
        *,
        below: float = 0.05,
        dry_run: bool = False,
        types: Sequence[MemoryType] = (MemoryType.CONVERSATION, MemoryType.SESSION),
    ) -> builtins.list[str]:
        """Forget the entries that have faded, with all that was derived from them.

        Args:
            below: The strength, from 0 to 1, under which an entry goes.
            dry_run: Only list them.
            types: The types that may go.

        Returns:
            Their ids.

        Raises:
            InvalidValueError: An argument is malformed.
        """
        if isinstance(types, str) or not isinstance(types, Iterable):
            raise InvalidValueError("`types` must be a list of MemoryType.")
        chosen = sorted({choice(MemoryType, each, "types") for each in types})
        return await tiers.prune(self._repository, chosen, check_fraction(below, "below"), dry_run)

    async def reindex(self) -> int:
        """Embed every entry with this object's embedder, then switch to it in one step.

        The default embedder picks its model by the memory's language.

        Returns:
            The number of entries.

        Raises:
            ConfigurationError: The embedder failed.
            ConflictError: Another process cleared the memory, or began a reindex.
            BusyError: Others write faster than entries can be embedded.
        """
        engine = await self._engine.for_reindex()
        from redstore.memory.upkeep.reindex import reindex

        return await reindex(engine)

    async def info(self) -> MemoryInfo:
        """Describe the memory.

        Returns:
            Its counts, size, model and state of upkeep.

        Raises:
            CorruptDataError: Its keys are damaged.
        """
        unused = MINI_LM if self._embedder is DEFAULT else getattr(self._embedder, "name", "")
        return await read_info(self._repository, unused)
