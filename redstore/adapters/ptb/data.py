"""Supplies an update's `user_data`, `chat_data` and conversation states from its turn."""

from collections.abc import Callable, Iterator, MutableMapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from redstore import ConfigurationError, StateKey
from redstore.adapters.ptb import values
from redstore.adapters.telegram.transaction import Transaction, apply, changes, snapshot

current_data: ContextVar["UpdateData | None"] = ContextVar("redstore_ptb", default=None)


@lru_cache(4096)
def slot_key(bot_id: Any, chat_id: Any, user_id: Any) -> StateKey:
    """The key for a chat, a user, or a user in a chat."""
    private = chat_id if isinstance(chat_id, int) and chat_id > 0 else None
    return StateKey(chat_id or user_id, user_id or private, bot_id=bot_id)


class UpdateData:
    """The slots of one update: its conversation's, its chat's and its user's.

    In a private chat these are one slot. A user's slot is that of their private chat.
    """

    def __init__(
        self, transaction: Transaction, verdict: Callable[[BaseException], object]
    ) -> None:
        self.transaction = transaction
        self.verdict = verdict
        self.key = transaction.key
        self.body: object = None  # The JSON of the update in hand.
        self.failure: BaseException | None = None  # What a handler raised, if it ends the update.
        self._slots: dict[StateKey, dict[str, Any]] = {}
        self._before: dict[StateKey, dict[str, bytes]] = {}
        self._objects: dict[tuple[str, int], Any] = {}

    async def load(self) -> None:
        """Hold the slots, in the order of their ids, so that no two updates wait for each other."""
        bot, chat, user = self.key.bot_id, self.key.chat_id, self.key.user_id
        others = {slot_key(bot, chat, None), slot_key(bot, user or chat, None)}
        for key in (self.key, *sorted(others - {self.key}, key=lambda key: key.chat_id)):
            if self.transaction.bypasses:
                self._slots[key] = await self.transaction.store.slots.get_all_data(key)
                self._before[key] = snapshot(self._slots[key])
            else:
                self._slots[key] = (await self.transaction.hold(key)).data

    async def save(self) -> None:
        """Put the changes into the turns. An update that bypassed waits for them only now."""
        for (name, id), found in self._objects.items():
            slot, fields = self._slot_of(name, id), values.dump_fields(name, _items(found))
            for field in set(values.fields_of(name, slot)).difference(fields):
                del slot[field]
            slot.update(fields)
        for key, before in self._before.items():
            if changed := changes(before, self._slots[key]):
                apply(changed, (await self.transaction.hold(key)).data)

    def slot(self, chat_id: Any, user_id: Any) -> dict[str, Any]:
        """The fields of one of the update's slots."""
        found = self._slots.get(slot_key(self.key.bot_id, chat_id, user_id))
        if found is None:
            raise _out_of_reach()
        return found

    def get(self, name: str, id: int, new: Callable[[], Any]) -> Any:
        """The `user_data` or `chat_data` of an id, as an object that `save` reads back."""
        if (name, id) not in self._objects:
            stored = values.load_fields(name, self._slot_of(name, id))
            self._objects[name, id] = found = new()
            _items(found).update(stored)
        return self._objects[name, id]

    def _slot_of(self, name: str, id: int) -> dict[str, Any]:
        return self.slot(None, id) if name == "user_data" else self.slot(id, None)


def running() -> UpdateData:
    """The data of the update that the calling code handles."""
    data = current_data.get()
    if not data or not data.transaction.open:
        raise _out_of_reach()
    return data


def _out_of_reach() -> ConfigurationError:
    return ConfigurationError(
        "Under an Inbox, only the running update's or job's own user_data and chat_data are at "
        "hand. Give the job a chat_id or user_id, or use turn.set_timer(...) and @inbox.timer(...)."
    )


def _items(found: Any) -> MutableMapping[Any, Any]:
    """`ContextTypes` may name a class with attributes in place of dict."""
    return found if isinstance(found, MutableMapping) else vars(found)


class DataById(MutableMapping[int, Any]):
    """Takes the place of the application's `user_data` or `chat_data`."""

    def __init__(self, name: str, new: Callable[[], Any]) -> None:
        self._name = name
        self._new = new

    def __getitem__(self, id: int) -> Any:
        return running().get(self._name, id, self._new)

    def __setitem__(self, id: int, value: Any) -> None:
        items = dict(_items(value))
        del self[id]
        _items(self[id]).update(items)

    def __delitem__(self, id: int) -> None:
        _items(self[id]).clear()

    def __iter__(self) -> Iterator[int]:
        raise _out_of_reach()

    def __len__(self) -> int:
        raise _out_of_reach()
