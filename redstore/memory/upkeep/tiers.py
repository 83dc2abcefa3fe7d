"""Moves entries between tiers by importance and strength, and deletes faded ones on request."""

from heapq import nlargest

from redstore.memory.entry import PROFILES, MemoryEntry, MemoryTier, MemoryType
from redstore.memory.storage.repository import Repository, script_batches
from redstore.transport import Script

_MOVE = Script("memory/move")
# The room in a tier, and the strength that an entry needs to be in it.
_HOT, _WARM = 50, 500
_HOT_STRENGTH, _WARM_STRENGTH = 0.5, 0.1


def _may_be_hot(entry: MemoryEntry, strength: float) -> bool:
    wanted = MemoryTier.HOT in (entry.tier, PROFILES[entry.memory_type].tier)
    return strength >= _HOT_STRENGTH and (wanted or entry.pinned or entry.access_count > 0)


async def retier(repository: Repository) -> int:
    """Give the hot and warm places to the entries that deserve them most. Returns the moves."""
    now = await repository.now()
    present: dict[bytes, tuple[MemoryTier, int]] = {}
    for_hot, for_warm = [], []
    async for stored in repository.scan():
        entry, strength = stored.entry, stored.entry.strength(now)
        merit = (entry.pinned, entry.importance * strength, stored.moment, stored.id)
        if _may_be_hot(entry, strength):
            for_hot.append(merit)
        if strength >= _WARM_STRENGTH:
            for_warm.append(merit)
        if strength >= _WARM_STRENGTH or entry.tier != MemoryTier.COLD:
            present[merit[-1]] = entry.tier, len(stored.body)
    deserved = {merit[-1]: MemoryTier.HOT for merit in nlargest(_HOT, for_hot)}
    for merit in nlargest(_WARM, (merit for merit in for_warm if merit[-1] not in deserved)):
        deserved[merit[-1]] = MemoryTier.WARM
    movers = (id for id, (tier, _) in present.items() if tier != deserved.get(id, MemoryTier.COLD))
    moved = 0
    for batch in script_batches(movers, lambda id: present[id][1]):
        moves = (part for id in batch for part in (id, deserved.get(id, MemoryTier.COLD).value))
        moved += int(await repository.run(_MOVE, *moves))
    return moved


async def prune(
    repository: Repository, types: list[MemoryType], below: float, dry_run: bool
) -> list[str]:
    """Delete the entries that are weaker than `below`, unless they are edited or used meanwhile."""
    now = await repository.now()
    faded = [
        (stored.id, b"%b%d" % (stored.version, stored.entry.access_count), len(stored.body))
        async for stored in repository.scan(types)
        if not stored.entry.derived_from and stored.entry.strength(now) < below
    ]
    if dry_run:
        return [id.decode() for id, _, _ in faded]
    deleted: list[str] = []
    for batch in script_batches(faded, lambda each: each[2]):
        deleted += map(bytes.decode, await repository.forget([each[:2] for each in batch]))
    return deleted
