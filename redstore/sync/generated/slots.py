"""Written by `python -m tools.generate_sync` from redstore.slots. Do not edit."""

from collections.abc import Iterator, Mapping
from typing import Any, overload

import redstore.slots.context
import redstore.slots.slots
from redstore.codec import Model
from redstore.keys import Key
from redstore.sync.facade import Facade


class SlotContext(Facade):
    """The calls of `store.slots` for one key."""

    _core: redstore.slots.context.SlotContext

    @property
    def key(self) -> Key:
        return self._core.key

    @key.setter
    def key(self, value: Key) -> None:
        self._core.key = value

    def get_state(self) -> str | None:
        """The state, or None."""
        return self._run(self._core.get_state())

    def set_state(self, state: str | None) -> None:
        """Set the state. None clears it."""
        self._run(self._core.set_state(state))

    def clear_state(self) -> None:
        """Remove the state and keep the data."""
        self._run(self._core.clear_state())

    def transition(self, expected: str | None, new: str | None) -> bool:
        """Move to `new` only if the slot is still in `expected`. Returns whether it moved."""
        return self._run(self._core.transition(expected, new))

    @overload
    def get_data(self, field: str) -> Any: ...

    @overload
    def get_data(self, field: str, model: type[Model]) -> Model | None: ...

    def get_data(self, field: str, model: Any = None) -> Any:
        """One field, or None. With `model`, it is read as that pydantic model."""
        core: Any = self._core
        result: Any = self._run(core.get_data(field, model))
        return result

    def get_all_data(self) -> dict[str, Any]:
        """All fields, in the order in which they were first written."""
        return self._run(self._core.get_all_data())

    def set_data(self, field: str, value: Any) -> None:
        """Set one field."""
        self._run(self._core.set_data(field, value))

    def update_data(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """Set several fields and return all the data."""
        return self._run(self._core.update_data(mapping))

    def replace_data(self, mapping: Mapping[str, Any]) -> None:
        """Make `mapping` the whole of the data, and keep the state."""
        self._run(self._core.replace_data(mapping))

    def delete_data(self, *names: str) -> None:
        """Remove some fields."""
        self._run(self._core.delete_data(*names))

    def clear_data(self) -> None:
        """Remove the data and keep the state."""
        self._run(self._core.clear_data())

    def clear_all(self) -> None:
        """Remove the state and the data."""
        self._run(self._core.clear_all())


class Slots(Facade):
    """The state and data of every conversation. Each call is atomic and waits for no turn."""

    _core: redstore.slots.slots.Slots

    def get_state(self, key: Key) -> str | None:
        """The state, or None."""
        return self._run(self._core.get_state(key))

    def set_state(self, key: Key, state: str | None) -> None:
        """Set the state. None clears it."""
        self._run(self._core.set_state(key, state))

    def clear_state(self, key: Key) -> None:
        """Remove the state and keep the data."""
        self._run(self._core.clear_state(key))

    def transition(self, key: Key, expected: str | None, new: str | None) -> bool:
        """Move to `new` only if the slot is still in `expected`. Returns whether it moved."""
        return self._run(self._core.transition(key, expected, new))

    @overload
    def get_data(self, key: Key, field: str) -> Any: ...

    @overload
    def get_data(self, key: Key, field: str, model: type[Model]) -> Model | None: ...

    def get_data(self, key: Key, field: str, model: type[Model] | None = None) -> Any:
        """One field, or None. With `model`, it is read as that pydantic model."""
        core: Any = self._core
        result: Any = self._run(core.get_data(key, field, model))
        return result

    def get_all_data(self, key: Key) -> dict[str, Any]:
        """All fields, in the order in which they were first written."""
        return self._run(self._core.get_all_data(key))

    def set_data(self, key: Key, field: str, value: Any) -> None:
        """Set one field."""
        self._run(self._core.set_data(key, field, value))

    def update_data(self, key: Key, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """Set several fields and return all the data."""
        return self._run(self._core.update_data(key, mapping))

    def replace_data(self, key: Key, mapping: Mapping[str, Any]) -> None:
        """Make `mapping` the whole of the data, and keep the state."""
        self._run(self._core.replace_data(key, mapping))

    def delete_data(self, key: Key, *names: str) -> None:
        """Remove some fields."""
        self._run(self._core.delete_data(key, *names))

    def clear_data(self, key: Key) -> None:
        """Remove the data and keep the state."""
        self._run(self._core.clear_data(key))

    def clear_all(self, key: Key) -> None:
        """Remove the state and the data. A turn that is running on the key will store nothing."""
        self._run(self._core.clear_all(key))

    def len(self) -> int:
        """How many slots have a state or a field."""
        return self._run(self._core.len())

    def is_empty(self) -> bool:
        """Whether there is no slot."""
        return self._run(self._core.is_empty())

    def scan(self) -> Iterator[str]:
        """The id of every slot, in no order. Mass deletion meanwhile can make one come twice."""
        return self._iterate(self._core.scan())

    def context(self, key: Key) -> SlotContext:
        """The same calls, bound to one key."""
        return SlotContext._of(self._core.context(key))
