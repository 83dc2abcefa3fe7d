"""Reads and atomic writes of slots, outside any turn."""

from collections.abc import AsyncIterator, Awaitable, Mapping
from typing import Any, overload

from redstore import codec
from redstore.codec import ABSENT, Model
from redstore.keys import Key, identify
from redstore.slots import fields, index
from redstore.slots.context import SlotContext
from redstore.transport import Script, Transport

_SET = Script("slots/set")
_UNSET = Script("slots/unset")
_UPDATE = Script("slots/update")
_REPLACE = Script("slots/replace")
_CLEAR_DATA = Script("slots/clear_data")
_CLEAR_ALL = Script("slots/clear_all")
_TRANSITION = Script("slots/transition")


class Slots:
    """The state and data of every conversation, as `store.slots`.

    A call on one key is atomic and waits for no turn. Any call can raise `UnavailableError`, and a
    write `OutcomeUnknownError`.
    """

    def __init__(self, transport: Transport, ttl_millis: int) -> None:
        self._transport = transport
        self._layout = transport.layout
        self._ttl = b"%d" % ttl_millis

    def _write(self, script: Script, key: Key, *args: bytes) -> Awaitable[Any]:
        id, user = identify(key)
        return self._transport.run(script, id, user, self._ttl, b"", *args)

    async def get_state(self, key: Key) -> str | None:
        """Read the state.

        Args:
            key: The conversation.

        Returns:
            The state, or None if there is none.
        """
        partition, name = self._layout.locate(b"slot", identify(key)[0])
        stored = await self._transport.read(partition, b"HGET", name, fields.STATE)
        return fields.load_state(stored, name)

    async def set_state(self, key: Key, state: str | None) -> None:
        """Set the state, and keep the data.

        Args:
            key: The conversation.
            state: The new state. None clears it.

        Raises:
            InvalidValueError: The state is not text.

        Example:
            await store.slots.set_state("42:7", "checkout")
        """
        script = _UNSET if state is None else _SET
        await self._write(script, key, fields.STATE, fields.dump_state(state))

    async def clear_state(self, key: Key) -> None:
        """Remove the state and keep the data.

        Args:
            key: The conversation.
        """
        await self.set_state(key, None)

    async def transition(self, key: Key, expected: str | None, new: str | None) -> bool:
        """Change the state only if it is still `expected`.

        Args:
            key: The conversation.
            expected: The state that it must be in. None means no state.
            new: The state to move to. None clears it.

        Returns:
            Whether the state changed.
        """
        states = fields.dump_state(expected), fields.dump_state(new)
        return bool(int(await self._write(_TRANSITION, key, *states)))

    @overload
    async def get_data(self, key: Key, field: str) -> Any: ...
    @overload
    async def get_data(self, key: Key, field: str, model: type[Model]) -> Model | None: ...
    async def get_data(self, key: Key, field: str, model: type[Model] | None = None) -> Any:
        """Read one field.

        Args:
            key: The conversation.
            field: The field's name.
            model: A pydantic model to read it as. Stored fields that it does not declare stay with
                the instance, and are written back with it.

        Returns:
            The value, or None if there is none.

        Raises:
            InvalidValueError: The value does not fit `model`.

        Example:
            cart = await store.slots.get_data("42:7", "cart", Cart)
        """
        partition, name = self._layout.locate(b"slot", identify(key)[0])
        stored, label = fields.describe(field)
        raw = await self._transport.read(partition, b"HGET", name, stored)
        value = None if raw is None else codec.load_json(raw, name)
        return value if model is None or value is None else codec.load_model(raw, model, label)

    async def get_all_data(self, key: Key) -> dict[str, Any]:
        """Read all the data.

        Args:
            key: The conversation.

        Returns:
            The fields, in the order in which they were first written.
        """
        partition, name = self._layout.locate(b"slot", identify(key)[0])
        stored = await self._transport.read(partition, b"HGETALL", name)
        return fields.load_data(codec.pairs(stored), name)

    async def set_data(self, key: Key, field: str, value: Any) -> None:
        """Set one field.

        Args:
            key: The conversation.
            field: The field's name.
            value: JSON or a pydantic model.

        Raises:
            InvalidValueError: A value would not come back equal from JSON. Nothing was stored.
            TooLargeError: A value, or the number of fields, is past its limit.
        """
        stored, label = fields.describe(field)
        await self._write(_SET, key, stored, codec.dump_json(value, label))

    async def update_data(self, key: Key, mapping: Mapping[str, Any]) -> dict[str, Any]:
        """Set several fields, and keep the others.

        Args:
            key: The conversation.
            mapping: The fields to set.

        Returns:
            All the data afterwards.

        Raises:
            InvalidValueError: A value would not come back equal from JSON. Nothing was stored.
            TooLargeError: A value, or the number of fields, is past its limit.

        Example:
            data = await store.slots.update_data("42:7", {"paid": True})
        """
        changes = fields.dump_data(mapping)
        flat = await self._write(_UPDATE, key, *changes)
        if len(flat) % 2:  # Read after a lost reply: others may have written over ours since.
            flat = flat[1:] + changes
        return fields.load_data(codec.pairs(flat), self._layout.record(b"slot", identify(key)[0]))

    async def replace_data(self, key: Key, mapping: Mapping[str, Any]) -> None:
        """Replace all the data, and keep the state.

        Args:
            key: The conversation.
            mapping: The new data.

        Raises:
            InvalidValueError: A value would not come back equal from JSON. Nothing was stored.
            TooLargeError: A value, or the number of fields, is past its limit.
        """
        changes = fields.dump_whole(mapping)
        await (self._write(_REPLACE, key, *changes) if mapping else self.clear_data(key))

    async def delete_data(self, key: Key, *names: str) -> None:
        """Remove some fields.

        Args:
            key: The conversation.
            *names: The fields. One that is missing is ignored.
        """
        changes = [part for name in names for part in (fields.describe(name)[0], ABSENT)]
        await self._write(_UNSET, key, *changes)

    async def clear_data(self, key: Key) -> None:
        """Remove the data and keep the state.

        Args:
            key: The conversation.
        """
        await self._write(_CLEAR_DATA, key)

    async def clear_all(self, key: Key) -> None:
        """Remove the state and the data. The history stays.

        A turn that is running on the key will store nothing.

        Args:
            key: The conversation.
        """
        await self._write(_CLEAR_ALL, key)

    async def len(self) -> int:
        """Count the slots, partition by partition.

        Returns:
            How many have a state or a field.
        """
        return await index.count(self._transport)

    async def is_empty(self) -> bool:
        """Tell whether the namespace has no slot.

        Returns:
            Whether `len()` is 0.
        """
        return await index.is_empty(self._transport)

    async def scan(self) -> AsyncIterator[str]:
        """Go through all slots, in no order.

        Yields:
            The id of each. Mass deletion meanwhile can make one come twice.
        """
        async for page in index.scan(self._transport):
            for id in page:
                yield id.decode()

    def context(self, key: Key) -> SlotContext:
        """Bind these calls to one key.

        Args:
            key: The conversation.

        Returns:
            An object with the same calls, without their `key`.
        """
        identify(key)
        return SlotContext(self, key)
