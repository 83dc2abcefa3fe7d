"""A lease without a buffer: each write takes effect at once, and only while the lease is held."""

from contextlib import suppress
from types import TracebackType
from typing import Any

from redstore import codec, telemetry
from redstore.errors import LeaseLostError, UnavailableError
from redstore.keys import Key, identify
from redstore.slots import SlotContext, Slots
from redstore.slots.fields import STATE, load_data, load_state
from redstore.transport import Script, Transport
from redstore.turns.hold import Hold

_UNLOCK = Script("turns/unlock")


class _FencedSlots(Slots):
    def __init__(self, transport: Transport, ttl: bytes, fence: bytes) -> None:
        self._transport, self._layout, self._ttl = transport, transport.layout, ttl
        self.fence = fence
        self.refused = False

    async def _write(self, script: Script, key: Key, *args: bytes) -> Any:
        id, user = identify(key)
        try:
            return await self._transport.run(script, id, user, self._ttl, self.fence, *args)
        except LeaseLostError:
            if self.fence:
                telemetry.report(self._layout.namespace, "lease_lost")
                self.refused = True
                raise
        # Another task's write was overtaken by our own release, and is an ordinary one now.
        return await super()._write(script, key, *args)


class Lock(Hold):
    """`async with store.lock(key) as slot`. After the block, `slot` writes like `store.slots`."""

    @property
    def state(self) -> str | None:
        """The slot's state at the moment when the lock was granted."""
        granted = self._granted
        raw = granted[0] if len(granted) == 1 else codec.pairs(granted).get(STATE)
        return None if raw == codec.ABSENT else load_state(raw, self._slot_key())

    @property
    def data(self) -> dict[str, Any] | None:
        """A copy of the slot's data at that moment. None if it has more than a few short fields."""
        granted = self._granted
        return None if len(granted) == 1 else load_data(codec.pairs(granted), self._slot_key())

    def _slot_key(self) -> bytes:
        return self._turns._transport.layout.record(b"slot", self._id)

    async def __aenter__(self) -> SlotContext:
        self._granted = await self._acquire(load=b"state")
        self._slots = _FencedSlots(self._turns._transport, self._turns._slot_ttl, self._lease.token)
        return SlotContext(self._slots, self._key)

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._slots.fence = b""
        try:
            self._leave_body(error)
            if error is None and self._slots.refused:  # The body has handled the loss.
                self._renewer.drop(self._lease)
            elif error is None:
                self._renewer.drop(self._lease)
                with suppress(UnavailableError):  # The writes stand, and the lease runs out.
                    await self._turns._transport.run(_UNLOCK, self._id, self._lease.token)
        except BaseException as failure:
            error = failure
            raise
        finally:
            if error is not None:
                await self._abandon(error)
