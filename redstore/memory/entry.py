"""What a memory holds, and how each type of entry fades."""

import os
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from math import exp, log1p
from typing import Any, NamedTuple, TypeVar

from redstore.errors import InvalidValueError

Choice = TypeVar("Choice", bound=StrEnum)


class MemoryType(StrEnum):
    """What sort of thing an entry says."""

    USER_PROFILE = "user_profile"
    PREFERENCE = "preference"
    DECISION = "decision"
    KNOWLEDGE = "knowledge"
    SKILL = "skill"
    FACT = "fact"
    EPISODE = "episode"
    SESSION = "session"
    CONVERSATION = "conversation"


class MemoryTier(StrEnum):
    """How much an entry is in use. Entries of every tier are searched."""

    HOT = "hot"
    WARM = "warm"
    COLD = "cold"


class Profile(NamedTuple):
    """The constants of a type. `code` stands for it in Redis, and `decay` is per hour."""

    code: int
    importance: float
    decay: float
    tier: MemoryTier


PROFILES = {
    MemoryType.USER_PROFILE: Profile(0, 0.95, 0.001, MemoryTier.HOT),
    MemoryType.PREFERENCE: Profile(1, 0.90, 0.002, MemoryTier.HOT),
    MemoryType.DECISION: Profile(2, 0.80, 0.005, MemoryTier.HOT),
    MemoryType.KNOWLEDGE: Profile(3, 0.75, 0.006, MemoryTier.WARM),
    MemoryType.SKILL: Profile(4, 0.75, 0.008, MemoryTier.WARM),
    MemoryType.FACT: Profile(5, 0.60, 0.015, MemoryTier.HOT),
    MemoryType.EPISODE: Profile(6, 0.50, 0.025, MemoryTier.WARM),
    MemoryType.SESSION: Profile(7, 0.40, 0.040, MemoryTier.WARM),
    MemoryType.CONVERSATION: Profile(8, 0.35, 0.060, MemoryTier.WARM),
}
_LASTING = (MemoryType.USER_PROFILE, MemoryType.PREFERENCE)
_SEVERAL_SESSIONS = 3
# Stands for "the type's default" until __post_init__, so that the fields need not be optional.
_BY_TYPE: Any = None


def choice(options: type[Choice], value: object, name: str) -> Choice:
    """Check an argument that is a member of an enumeration, or the text of one."""
    if isinstance(value, options):
        return value
    try:
        return options(str(value))
    except ValueError:
        raise InvalidValueError(f"`{name}` must be one of: {', '.join(options)}.") from None


def optional_type(value: object) -> MemoryType | None:
    """Check a `memory_type` argument."""
    return None if value is None else choice(MemoryType, value, "memory_type")


@dataclass(slots=True)
class MemoryEntry:
    """One thing to remember.

    Args:
        content: The text, of up to 64 KiB.
        memory_type: What sort of thing it says. It sets how the entry fades.
        id: Random unless given.
        importance: From 0 to 1. The default is its type's.
        tier: Hot, warm or cold. The default is its type's.
        speaker: Who said it.
        session_id: The conversation. Search reads a turn together with those around it.
        subject: Who or what it is about, to filter by.
        source: Where it came from.
        tags: Labels to filter by.
        metadata: JSON values to filter by.
        pinned: Whether it never fades.
        created_at: It decides which of two statements is the later.
        kind: A free-form label, which the tools show.
        expires_at: When it ends, with all that was derived from it.

    Raises:
        InvalidValueError: The type or the tier is unknown.
    """

    content: str
    memory_type: MemoryType = MemoryType.FACT
    _: KW_ONLY
    id: str = field(default_factory=lambda: os.urandom(10).hex())
    importance: float = _BY_TYPE
    tier: MemoryTier = _BY_TYPE
    speaker: str | None = None
    session_id: str | int | None = None
    subject: str | None = None
    source: str | None = None
    tags: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    pinned: bool = False
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    kind: str | None = None
    expires_at: datetime | None = None

    # Kept by `recall`.
    access_count: int = 0
    session_count: int = 0
    last_accessed_at: datetime | None = None

    # Kept by upkeep.
    derived_from: list[str] = field(default_factory=list)
    confidence: float | None = None
    contradicted_by: str | None = None
    superseded_by: str | None = None

    # Set on results. It orders the results of one call, and means nothing across calls.
    score: float | None = field(default=None, compare=False)
    # Set on results. From 0 to 1, and comparable between calls with one model.
    relevance: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if type(self.memory_type) is not MemoryType:
            self.memory_type = choice(MemoryType, self.memory_type, "memory_type")
        if self.importance is _BY_TYPE:
            self.importance = PROFILES[self.memory_type].importance
        if type(self.tier) is not MemoryTier:
            tier = PROFILES[self.memory_type].tier if self.tier is _BY_TYPE else self.tier
            self.tier = choice(MemoryTier, tier, "tier")
        if isinstance(self.tags, (tuple, set, frozenset)):
            self.tags = list(self.tags)

    def strength(self, now: datetime | None = None) -> float:
        """Work out how well the entry has lasted.

        Args:
            now: The time to judge at. The default is the present.

        Returns:
            From 1 (fresh) towards 0 (long unused).
        """
        if self.pinned or self.memory_type in _LASTING:
            return 1.0
        used = max(self.last_accessed_at or self.created_at, self.created_at)
        idle_hours = max(0.0, ((now or datetime.now(UTC)) - used).total_seconds() / 3600)
        decay = PROFILES[self.memory_type].decay
        if self.session_count >= _SEVERAL_SESSIONS:
            decay /= 2
        return exp(-decay * idle_hours / (1 + log1p(self.access_count)))


_TYPE_OF_KIND = {type.value: type for type in MemoryType} | {
    "profile": MemoryType.USER_PROFILE,
    "summary": MemoryType.EPISODE,
}


def entry_of_kind(content: str, kind: str, subject: str | None) -> MemoryEntry:
    """An entry with a tool's free-form kind. An unknown kind is a fact."""
    memory_type = _TYPE_OF_KIND.get(str(kind).lower(), MemoryType.FACT)
    return MemoryEntry(content, memory_type, kind=kind, subject=subject)


def kind_of(entry: MemoryEntry) -> str:
    """The kind that a tool shows."""
    return entry.memory_type.value if entry.kind is None else entry.kind
