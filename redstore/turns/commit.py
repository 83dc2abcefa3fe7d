"""What a turn has asked for since its last commit. See lua/turns/sections.lua."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from redstore import telemetry
from redstore.errors import (
    CorruptDataError,
    InvalidValueError,
    LeaseLostError,
    OutcomeUnknownError,
    TooLargeError,
    UnavailableError,
)
from redstore.events.emitting import Emitter
from redstore.keys import show
from redstore.mailboxes.section import MailSection
from redstore.transport import Script, Transport
from redstore.turns.changes import Baseline
from redstore.turns.leases import Lease

_COMMIT = Script("turns/commit")
_LARGEST_SHARED = 64_000
STORED, _BROKE_OFF = b"1x"  # Outcomes of `store_each`. After any other, the commit is sent alone.

# Tries to store a commit together with others, and gives its outcome.
Shared: TypeAlias = Callable[[list[bytes]], Awaitable[int]]


class Section(Protocol):
    """What one feature adds to a commit. `name` is its Lua module."""

    name: bytes

    def arguments(self) -> list[bytes]:
        """What the module gets. With none, the section is left out."""

    def extend(self, later: Self) -> None:
        """Take in what was asked for while a checkpoint of this section was failing."""

    def committed(self) -> None:
        """The commit was stored."""


S = TypeVar("S", bound=Section)


class Commits:
    """The checkpoints of one turn, and its last commit."""

    ended = False
    renews = False  # Whether the commit renews the slot's expiry even if it stores nothing.
    emitter: Emitter | None = None
    _lock: asyncio.Lock | None = None
    _failure: Exception | None = None  # Of a checkpoint that the turn cannot outlive.

    def __init__(
        self, transport: Transport, lease: Lease, user: bytes, ttl: bytes, baseline: Baseline
    ) -> None:
        self._transport = transport
        self._lease = lease
        self._user = user
        self._ttl = ttl
        self.baseline = baseline
        self.sections: dict[type[Any], Any] = {}

    def exclusive(self) -> asyncio.Lock:
        """Held during a checkpoint, when the pending sections are neither here nor stored."""
        self._lock = self._lock or asyncio.Lock()
        return self._lock

    def refuse_if_over(self) -> None:
        """Raise unless more can join a commit."""
        if self.ended:
            raise LeaseLostError(f"The turn on {show(self._lease.id)} has ended. Start another.")
        if self._failure:
            raise self._failure

    def section(self, feature: type[S], *args: Any) -> S:
        """A feature's part of the next commit, which is made from `args` on first use."""
        self.refuse_if_over()
        if feature not in self.sections:
            self.sections[feature] = feature(*args)
        section: S = self.sections[feature]
        return section

    async def checkpoint(self, state: str | None, data: dict[str, Any]) -> None:
        """Commit and keep the lease. The caller holds `exclusive`."""
        self.refuse_if_over()
        sections = self.sections
        try:
            await self._commit(state, dict(data), [], keep=True)
        except (OutcomeUnknownError, asyncio.CancelledError):
            # Committing again could store the same messages twice.
            self._failure = OutcomeUnknownError(
                f"A checkpoint of {show(self._lease.id)} may or may not have been stored, "
                "so the turn cannot go on. Start another."
            )
            raise
        except (InvalidValueError, TooLargeError, UnavailableError):
            if self.sections is not sections:
                for feature in sections.keys() & self.sections.keys():
                    sections[feature].extend(self.sections[feature])
                self.sections |= sections
            raise
        except Exception as error:
            self._failure = error
            raise

    async def finish(
        self,
        state: str | None,
        data: dict[str, Any],
        last_sections: list[bytes],
        shared: Shared | None = None,
    ) -> None:
        """The last commit, which releases the lease."""
        if self._lock:
            async with self._lock:  # A task of the body may be in a checkpoint.
                pass
        self.refuse_if_over()
        self.ended = True
        if self.emitter:
            await self.emitter.flush()
        await self._commit(state, data, last_sections, keep=False, shared=shared)

    async def give_up(self) -> None:
        """End without a commit. Events count either way, so they get a moment to be stored."""
        self.ended = True
        if self.emitter:
            await self.emitter.settle()

    async def _commit(
        self,
        state: str | None,
        data: dict[str, Any],
        rest: list[bytes],
        *,
        keep: bool,
        shared: Shared | None = None,
    ) -> None:
        lease, slot = self._lease, self.baseline.arguments(self._ttl, state, data)
        sections, self.sections = self.sections, {}
        stores = len(slot) > 3
        for section in sections.values():
            if own := section.arguments():
                rest += section.name, b"%d" % len(own), *own
                stores = True
        arguments: list[bytes] = [lease.id, lease.token, b"1" if keep else b"0", self._user]
        if stores:
            arguments += b"slots/section", b"%d" % len(slot), *slot
        elif self.renews and self._ttl != b"0":
            arguments += b"slots/section", b"1", self._ttl
        arguments += rest
        try:
            outcome = None
            if shared and sum(map(len, arguments)) <= _LARGEST_SHARED:
                outcome = await shared(arguments)
            if outcome == _BROKE_OFF:
                raise CorruptDataError(
                    f"{show(lease.id)} has a damaged key. Run `redstore doctor`."
                )
            if outcome != STORED:
                birth = await self._transport.run(_COMMIT, lease.id, *arguments[1:])
                if keep and stores:
                    self.baseline.advance(slot, data, birth)
        except LeaseLostError:
            telemetry.report(self._transport.layout.namespace, "lease_lost")
            raise
        for section in sections.values():
            section.committed()
        if MailSection in sections:
            await sections[MailSection].relayed()
