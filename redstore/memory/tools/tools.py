"""A memory as an agent uses it: plain items in, status sentences out."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from redstore.codec import explain
from redstore.errors import InvalidValueError, TooLargeError
from redstore.memory.entry import MemoryEntry, entry_of_kind, kind_of
from redstore.memory.memory import Memory


@dataclass(frozen=True)
class MemoryItem:
    """An entry, reduced to what a tool shows."""

    id: str
    kind: str
    content: str
    subject: str | None = None


def _item(entry: MemoryEntry) -> MemoryItem:
    return MemoryItem(entry.id, kind_of(entry), entry.content, entry.subject)


class MemoryTools:
    """One memory as an agent's tools. No argument of a tool can name another memory.

    Args:
        memory: What `store.memory(...)` returns.

    Raises:
        InvalidValueError: It is something else.

    Example:
        tools = MemoryTools(store.memory(user_id=7))
        result = await tools.dispatch(call.name, call.arguments)
    """

    def __init__(self, memory: Memory) -> None:
        if not isinstance(memory, Memory):
            raise InvalidValueError("Pass MemoryTools what store.memory(...) returns.")
        self.memory = memory

    async def put(self, content: str, kind: str = "fact", subject: str | None = None) -> str:
        """Store a note.

        Args:
            content: Its text.
            kind: Any label. One that names a `MemoryType` gives the entry that type.
            subject: Who or what it is about.

        Returns:
            Its id.

        Raises:
            InvalidValueError: A field is malformed, or the entry is one that upkeep derived.
            TooLargeError: The content, or the other fields together, are past 64 KiB.
            ConfigurationError: The embedder failed, or is not the one that the memory was built
                with.
        """
        return await self.memory.remember(entry_of_kind(content, kind, subject))

    async def search(self, query: str, k: int = 10) -> builtins.list[MemoryItem]:
        """Find the best matches.

        Args:
            query: Plain text.
            k: The most items to return.

        Returns:
            The items, best first.

        Raises:
            InvalidValueError: An argument is malformed.
            TooLargeError: The query is past 64 KiB.
            ConfigurationError: A model failed, or the embedder is not the memory's.
        """
        return [_item(entry) for entry in await self.memory.search(query, limit=k)]

    async def list(self, subject: str | None = None) -> builtins.list[MemoryItem]:
        """List the items.

        Args:
            subject: Only items with this subject.

        Returns:
            The items, newest first.
        """
        return [_item(entry) for entry in await self.memory.list(subject=subject)]

    async def delete(self, id: str) -> None:
        """Forget an item, if it exists, and all that was derived from it.

        Args:
            id: The item.

        Raises:
            InvalidValueError: The id is empty or malformed.
        """
        await self.memory.forget(id)

    async def clear_all(self) -> int:
        """Forget everything.

        Returns:
            The number of entries, derived ones included.
        """
        return await self.memory.clear()

    async def memory_info(self) -> str:
        """Describe the memory.

        Returns:
            A sentence with counts, size, model, pending work and the last runs.
        """
        return str(await self.memory.info())

    async def trigger_consolidation(self) -> str:
        """Consolidate now.

        Returns:
            A sentence that says what was done.

        Raises:
            ConfigurationError: A model failed, or the embedder is not the memory's.
        """
        return str(await self.memory.consolidate())

    async def trigger_harmonize(self) -> str:
        """Harmonise now.

        Returns:
            A sentence that says what was done.

        Raises:
            ConfigurationError: A model failed, or the embedder is not the memory's.
        """
        return str(await self.memory.harmonize())

    async def enqueue_consolidation(self) -> str:
        """Leave consolidation and harmonisation to a maintenance worker.

        Returns:
            A sentence that says what was done.
        """
        await self.memory.enqueue_upkeep()
        return "Consolidation is queued as one job, which a maintenance worker will run."

    def definitions(self) -> builtins.list[dict[str, Any]]:
        """Describe the tools for a model.

        Returns:
            The `name`, `description` and JSON-schema `parameters` of each.
        """
        from redstore.memory.tools.schemas import TOOLS

        described = []
        for name, tool in TOOLS.items():
            schema = tool.model_json_schema()
            for part in (schema, *schema["properties"].values()):
                del part["title"]
            described.append(
                {"name": name, "description": schema.pop("description"), "parameters": schema}
            )
        return described

    async def dispatch(self, name: str, arguments: str | Mapping[str, Any]) -> dict[str, Any]:
        """Run a model's tool call.

        Args:
            name: The tool.
            arguments: A dict, or JSON text.

        Returns:
            A dict to send back as JSON. A mistake of the model is `{"error": ...}`, for it to read.

        Raises:
            ConfigurationError: The embedder failed, or is not the memory's.
        """
        from redstore.memory.tools.schemas import TOOLS

        if (tool := TOOLS.get(name)) is None:
            return {"error": f"There is no such tool. Use one of: {', '.join(TOOLS)}."}
        try:
            if isinstance(arguments, str):
                call = tool.model_validate_json(arguments or "{}")
            else:
                call = tool.model_validate(arguments)
        except ValidationError as error:
            return {"error": f"The arguments are not valid: {explain(error, tool)}."}
        try:
            return await call.run(self.memory)
        except (InvalidValueError, TooLargeError) as error:
            return {"error": str(error)}
