"""Changes a memory's embedder. The old rows serve until every entry has a new one."""

from collections.abc import AsyncIterator

from redstore.errors import BusyError
from redstore.keys import show
from redstore.memory.search.cache import changes_since
from redstore.memory.search.engine import Engine
from redstore.memory.storage.repository import BATCH_ENTRIES, Repository, script_batches
from redstore.records import scan_pages
from redstore.transport import Script

_BEGIN = Script("memory/begin_reindex")
_REINDEX = Script("memory/reindex")
_ROUNDS = 1000


async def _ids_to_embed(repository: Repository) -> AsyncIterator[list[bytes]]:
    """All entries that have no new row, and then those that others write meanwhile."""
    position = revision = b""
    for _ in range(_ROUNDS):
        head, changes = await changes_since(repository, position, revision)
        if changes and changes.rows:
            position, revision = changes.position, changes.revision
            yield list(changes.rows)
        else:
            position, revision = head.position, head.revision
            where = repository.transport, repository.partition, "HSCAN"
            async for page in scan_pages(*where, repository.entries, "COUNT", BATCH_ENTRIES):
                if page:
                    staged = await repository.read("HMGET", b"memory-next", *page)
                    yield [id for id, row in zip(page, staged, strict=True) if row is None]
            yield []


async def reindex(engine: Engine, only_from: bytes = b"") -> int:
    """Embed every entry with the engine's embedder. Returns how many there are.

    With `only_from`, it does nothing unless the memory has that model and no other reindex runs.
    """
    repository = engine.repository
    attempt = await repository.run(_BEGIN, only_from)
    if not attempt:
        return 0
    dimensions = 0
    async for ids in _ids_to_embed(repository):
        found = (await repository.get_many(ids)).values()
        # Even with nothing to embed, a deletion may have completed the set.
        for batch in list(script_batches(found, lambda stored: len(stored.body))) or [[]]:
            prepared, width = await engine.encoder.prepare([stored.entry for stored in batch])
            dimensions = width or dimensions
            rows = zip(batch, prepared, strict=True)
            parts = (part for stored, new in rows for part in (stored.id, stored.version, new.row))
            entries = int(
                await repository.run(_REINDEX, attempt, engine.encoder.name, dimensions, *parts)
            )
            if entries >= 0:
                return entries
    raise BusyError(
        f"Memory {show(repository.id)} is written to faster than it can be embedded, so it keeps "
        "its old embedder. Call reindex() again when it is quieter."
    )
