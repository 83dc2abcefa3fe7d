"""What upkeep did, and what a memory holds. The text of each is a status sentence."""

from dataclasses import dataclass, field
from datetime import datetime

from redstore.codec import corrupt, load_time, pairs
from redstore.memory.entry import MemoryEntry, MemoryTier, MemoryType
from redstore.memory.models import MULTILINGUAL, NO_MULTILINGUAL, Multilingual
from redstore.memory.storage.repository import LIST_OF, Repository
from redstore.memory.upkeep import jobs
from redstore.transport import Script

_INFO = Script("memory/info")


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _rejections(rejected: int) -> str:
    return f" Rejected {counted(rejected, 'reply', 'replies')} of the model." if rejected else ""


@dataclass
class Consolidation:
    """`sources` counts the entries behind the new episodes, and `moved` the changes of tier."""

    episodes: int = 0
    sources: int = 0
    moved: int = 0
    rejected: int = 0

    def __str__(self) -> str:
        return (
            f"Consolidation wrote {counted(self.episodes, 'episode')} from "
            f"{counted(self.sources, 'entry', 'entries')} and moved "
            f"{counted(self.moved, 'entry', 'entries')} to another tier."
        ) + _rejections(self.rejected)


@dataclass
class Harmonization:
    """`clusters` counts all that were found; the other figures count only what this run added."""

    clusters: int = 0
    beliefs: int = 0
    contradictions: int = 0
    superseded: int = 0
    rejected: int = 0

    def __str__(self) -> str:
        return (
            f"Harmonisation found {counted(self.clusters, 'cluster')}, wrote "
            f"{counted(self.beliefs, 'belief')}, linked "
            f"{counted(self.contradictions, 'contradiction')} and marked "
            f"{counted(self.superseded, 'entry', 'entries')} superseded."
        ) + _rejections(self.rejected)


@dataclass
class Extraction:
    """What `Memory.add` did.

    Attributes:
        added: The new facts.
        superseded: The earlier entries that those replace, which `recall` now leaves out.
        known: The entries that already said what the messages tell.
        rejected: How many of the model's facts failed validation. An unreadable reply counts as 1.
    """

    added: list[MemoryEntry] = field(default_factory=list)
    superseded: list[MemoryEntry] = field(default_factory=list)
    known: list[MemoryEntry] = field(default_factory=list)
    rejected: int = 0


@dataclass
class MemoryInfo:
    """What a memory holds.

    `size` is the bytes of the entries and one vector each, without what Redis adds. `warning` is
    set while the memory needs the multilingual model and a worker cannot load it.
    """

    entries: int
    derived: int
    by_type: dict[MemoryType, int]
    by_tier: dict[MemoryTier, int]
    size: int
    embedder: str | None
    upkeep_pending: bool
    consolidated_at: datetime | None
    harmonized_at: datetime | None
    warning: str | None = None

    def __str__(self) -> str:
        tiers = ", ".join(f"{number:,} {tier}" for tier, number in self.by_tier.items())
        consolidated, harmonized = (
            f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "never"
            for moment in (self.consolidated_at, self.harmonized_at)
        )
        return (
            f"The memory holds {counted(self.entries, 'entry', 'entries')} ({tiers}; "
            f"{self.derived:,} derived) in {counted(self.size, 'byte')}; "
            f"model: {self.embedder or 'keywords only'}; "
            f"pending upkeep: {'1 job' if self.upkeep_pending else 'none'}; "
            f"last consolidation: {consolidated}; last harmonisation: {harmonized}."
        ) + (f" {self.warning}" if self.warning else "")


async def read_info(repository: Repository, embedder: str) -> MemoryInfo:
    """`embedder` stands in for the memory's own while it is empty."""
    asked = jobs.pending(repository)  # It shares the script's round trip.
    try:
        flat, counts = await repository.run_unexpired(_INFO, "".join(LIST_OF.values()))
        pending = await asked
    finally:
        asked.cancel()
    head, by_type = pairs(flat), dict(zip(MemoryType, counts, strict=False))
    entries, runs = sum(by_type.values()), (head.get(b"consolidated"), head.get(b"harmonized"))
    try:
        model = head.get(b"embedder", embedder.encode()).decode() or None
        size = int(head.get(b"bytes", 0)) + entries * int(head.get(b"dimensions", 0))
        derived = int(head.get(b"derived", 0))
        consolidated, harmonized = (load_time(run) if run else None for run in runs)
    except ValueError:
        raise corrupt(repository.key(b"memory"), "has a damaged field") from None
    by_tier = dict(zip(MemoryTier, counts[len(by_type) :], strict=True))
    info = MemoryInfo(
        entries, derived, by_type, by_tier, size, model, bool(pending), consolidated, harmonized
    )
    lacking = model == MULTILINGUAL and repository.transport.local(Multilingual).missing
    if lacking or b"fallback" in head:
        info.warning = NO_MULTILINGUAL
    return info
