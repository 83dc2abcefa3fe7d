"""One slot, with its key bound."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from redstore.codec import Model
from redstore.keys import Key

if TYPE_CHECKING:
    from redstore.slots.slots import Slots


class SlotContext:
    """The calls of `store.slots` for one key."""

    def __init__(self, slots: "Slots", key: Key) -> None:
        self._slots = slots
        self.key = key

    async def get_state(self) -> str | None:
        """The state, or None."""
        return await self._slots.get_state(self.key)

    async def set_state(self, state: str | None) -> None:
        """Set the state. None clears it."""
        await self._slots.set_state(self.key, state)

    async def clear_state(self) -> None:
        """Remove the state and keep the data."""
        await self._slots.clear_state(self.key)

    async def transition(self, expected: str | None, new: str | None) -> bool:
        """Move to `new` only if the slot is still in `expected`. Returns whether it moved."""
        return await self._slots.transition(self.key, expected, new)

    @overload
    async def get_data(self, field: str) -> Any: ...
    @overload
    async def get_data(self, field: str, model: type[Model]) -> Model | None: ...
    async def get_data(self, field: str, model: Any = None) -> Any:
        """One field, or None. With `model`, it is read as that pydantic model."""
        return await self._slots.get_data(self.key, field, model)

    async def get_all_data(self) -> dict[str, Any]:
        """All fields, in the order in which they were first written."""
        return await self._slots.get_all_data(self.key)

    async def set_data(self, field: str, value: Any) -> None:
        """Set one field."""
        await self._slots.set_data(self.key, field, value)

    async def update_data(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """Set several fields and return all the data."""
        return await self._slots.update_data(self.key, mapping)

    async def replace_data(self, mapping: Mapping[str, Any]) -> None:
        """Make `mapping` the whole of the data, and keep the state."""
        await self._slots.replace_data(self.key, mapping)

    async def delete_data(self, *names: str) -> None:
        """Remove some fields."""
        await self._slots.delete_data(self.key, *names)

    async def clear_data(self) -> None:
        """Remove the data and keep the state."""
        await self._slots.clear_data(self.key)

    async def clear_all(self) -> None:
        """Remove the state and the data."""
        await self._slots.clear_all(self.key)
