"""The calls that write, read and delete entries.

Whatever needs the `memory` extra is imported where it is first used.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from redstore.errors import ConfigurationError, InvalidValueError, missing_extra
from redstore.keys import Id, encode_id
from redstore.memory.entry import MemoryEntry, MemoryTier, MemoryType, choice, optional_type
from redstore.memory.models import Default, Embedder, LanguageModel, Reranker
from redstore.memory.reports import Extraction
from redstore.memory.storage.encoding import check_text, digest
from redstore.memory.storage.filter import Filter
from redstore.memory.storage.repository import Repository
from redstore.transport import Script

if TYPE_CHECKING:
    from redstore.memory.search.engine import Engine

_CLEAR = Script("memory/clear")


class MemoryContents:
    """The part of `Memory` that deals with single entries and lists."""

    def __init__(
        self,
        repository: Repository,
        embedder: Embedder | Default | None,
        reranker: Reranker | None,
        llm: LanguageModel | None,
        cache_bytes: int,
    ) -> None:
        self._repository = repository
        self._embedder = embedder
        self._reranker = reranker
        self._llm = llm
        self._cache_bytes = cache_bytes

    @cached_property
    def _engine(self) -> Engine:
        try:
            from redstore.memory.upkeep.languages import open_engine
        except ImportError as error:
            raise missing_extra("memory", "Storing and searching memories") from error
        return open_engine(self._repository, self._embedder, self._cache_bytes)

    async def remember(self, entry: MemoryEntry) -> str:
        """Store an entry, in place of any other with its id.

        Args:
            entry: What to remember.

        Returns:
            Its id.

        Raises:
            InvalidValueError: A field is malformed, or the entry is one that upkeep derived.
            TooLargeError: The content, or the other fields together, are past 64 KiB.
            ConfigurationError: The embedder failed, or is not the one that the memory was built
                with.

        Example:
            await memory.remember(MemoryEntry("I am allergic to peanuts", MemoryType.USER_PROFILE))
        """
        return (await self.remember_many([entry]))[0]

    async def remember_many(self, entries: Iterable[MemoryEntry]) -> builtins.list[str]:
        """Store entries, once all are checked and embedded. Up to 200 are one atomic write.

        Args:
            entries: What to remember.

        Returns:
            Their ids, in order.

        Raises:
            InvalidValueError: A field is malformed, or the entry is one that upkeep derived.
            TooLargeError: The content, or the other fields together, are past 64 KiB.
            ConfigurationError: The embedder failed, or is not the one that the memory was built
                with.
        """
        if not isinstance(entries, Iterable):
            raise InvalidValueError("`entries` must be a list of MemoryEntry.")
        return [id.decode() for id in await self._engine.remember(builtins.list(entries))]

    async def remember_unique(self, entry: MemoryEntry) -> str | None:
        """Store an entry unless its content is already there. It is atomic across workers.

        Args:
            entry: What to remember.

        Returns:
            Its id, or None for a duplicate.

        Raises:
            InvalidValueError: A field is malformed, or the entry is one that upkeep derived.
            TooLargeError: The content, or the other fields together, are past 64 KiB.
            ConfigurationError: The embedder failed, or is not the one that the memory was built
                with.
        """
        stored = await self._engine.remember([entry], only_if=b"unique")
        return stored[0].decode() if stored else None

    async def add(
        self,
        messages: Sequence[Any] | str,
        *,
        subject: str | None = None,
        session_id: Id | None = None,
    ) -> Extraction:
        """Have the `llm` draw lasting facts from a conversation, and store the new ones.

        Repeating a call adds nothing. An error of the `llm` is raised as it is, with nothing
        stored.

        Args:
            messages: Dicts or objects with a `role` and a `content`. Plain text counts as the
                user's.
            subject: The subject of the new facts. They are compared only with entries that have it.
            session_id: The conversation, to record on the new facts.

        Returns:
            The entries that were added, superseded and already known.

        Raises:
            ConfigurationError: The memory has no `llm`, or its embedder failed.
            InvalidValueError: A message is malformed.
            TooLargeError: The messages have more than 100,000 characters.

        Example:
            result = await memory.add([{"role": "user", "content": "I moved to Lisbon."}])
        """
        if self._llm is None:
            raise ConfigurationError("add() needs a language model: pass `llm` to store.memory().")
        engine = self._engine
        from redstore.memory.extraction import add

        return await add(engine, self._llm, messages, subject, session_id)

    async def edit(self, id: str, content: str) -> MemoryEntry | None:
        """Replace only the content of an entry.

        Args:
            id: The entry.
            content: Its new text.

        Returns:
            The changed entry, or None if there is none.

        Raises:
            InvalidValueError: A field is malformed, or the entry is one that upkeep derived.
            TooLargeError: The content, or the other fields together, are past 64 KiB.
            ConfigurationError: The embedder failed, or is not the one that the memory was built
                with.
        """
        while stored := await self._repository.get(encode_id(id)):
            entry = stored.entry
            if entry.content != content:  # A verdict ends with the words that it was about.
                entry = replace(entry, content=content, contradicted_by=None, superseded_by=None)
            if await self._engine.remember([entry], only_if=stored.version):
                return entry
        return None

    async def is_duplicate(self, content: str) -> bool:
        """Check for an entry with this very content, apart from white space and Unicode form.

        Args:
            content: The text to look for.

        Returns:
            Whether there is one.

        Raises:
            TooLargeError: The text is past 64 KiB.
        """
        wanted = digest(check_text(content, "`content`"))
        return await self._repository.has_content(wanted)

    async def get(self, id: str, memory_type: MemoryType | None = None) -> MemoryEntry | None:
        """Read an entry.

        Args:
            id: The entry.
            memory_type: The type that it must have, if any.

        Returns:
            The entry, or None.

        Raises:
            InvalidValueError: The id is empty or malformed.
        """
        wanted = optional_type(memory_type)
        stored = await self._repository.get(encode_id(id))
        return stored.entry if stored and wanted in (None, stored.entry.memory_type) else None

    async def get_by_id(self, id: str) -> MemoryEntry | None:
        """Read an entry of any type.

        Args:
            id: The entry.

        Returns:
            The entry, or None.

        Raises:
            InvalidValueError: The id is empty or malformed.
        """
        return await self.get(id)

    async def forget(self, id: str, memory_type: MemoryType | None = None) -> bool:
        """Delete an entry, with all that was derived from it.

        Args:
            id: The entry.
            memory_type: The type that it must have, if any.

        Returns:
            Whether it was deleted.

        Raises:
            InvalidValueError: The id is empty or malformed.
        """
        wanted = optional_type(memory_type)
        return bool(await self._repository.forget([(encode_id(id), b"")], wanted))

    async def clear(self) -> int:
        """Delete the whole memory in one step.

        Returns:
            How many entries it had, derived ones included.
        """
        return int(await self._repository.run(_CLEAR, self._repository.user))

    async def list(
        self,
        memory_type: MemoryType | None = None,
        limit: int | None = None,
        *,
        subject: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> builtins.list[MemoryEntry]:
        """List entries, newest first.

        Args:
            memory_type: Only entries of this type.
            limit: The most to return. None means all.
            subject: Only entries with this subject.
            metadata: Only entries whose metadata has these keys and values.

        Returns:
            The entries.

        Raises:
            InvalidValueError: An argument is malformed.
        """
        filter = Filter(memory_type, subject, metadata=metadata)
        types = [filter.memory_type] if filter.memory_type else MemoryType
        return await self._repository.first(types, limit, filter)

    async def list_by_tier(
        self, tier: MemoryTier, limit: int | None = None
    ) -> builtins.list[MemoryEntry]:
        """List the entries of a tier, most important first.

        Args:
            tier: Hot, warm or cold.
            limit: The most to return. None means all.

        Returns:
            The entries.

        Raises:
            InvalidValueError: An argument is malformed.
        """
        return await self._repository.first(choice(MemoryTier, tier, "tier"), limit, Filter())
