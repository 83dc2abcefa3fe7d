"""aiogram's FSM storage and event isolation, in slots."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from time import monotonic
from typing import Any

from aiogram.exceptions import DataNotDictLikeError
from aiogram.fsm.state import State
from aiogram.fsm.storage.base import BaseEventIsolation, BaseStorage, StateType, StorageKey
from pydantic_core import from_json, to_json

from redstore import InvalidValueError, Lock, SlotContext, StateKey, Store, Turn, background
from redstore.adapters.aiogram.feeding import Feed, current_feed, own_feed
from redstore.adapters.aiogram_keys import DEFAULT_DESTINY, fsm_key
from redstore.adapters.stores import async_store
from redstore.adapters.telegram.transaction import JOURNAL, Transaction
from redstore.codec import SCALARS, dump_json, dump_text
from redstore.limits import Duration

# In a group, aiogram_dialog files a user's dialogs under the chat, and names the user only here.
_DIALOG_STACK = re.compile(r"aiogd:stack:<(\d+)>")
_ALREADY_HELD = nullcontext()
_FRESH_SECONDS = 0.001


class _EventLock:
    """A lock of the isolation. Until its task first waits, the grant answers reads of the slot."""

    def __init__(self, store: Store, key: StorageKey, grant: Lock) -> None:
        self.store = store
        self.key = key
        self.grant = grant

    async def __aenter__(self) -> None:
        self.slot = await self.grant.__aenter__()
        self._fresh_until = monotonic() + _FRESH_SECONDS
        asyncio.get_running_loop().call_soon(setattr, self, "_fresh_until", 0)
        self._outer = _locks.get()
        _locks.set((self, *self._outer))

    async def __aexit__(self, *error: Any) -> None:
        _locks.set(self._outer)
        await self.grant.__aexit__(*error)

    def is_fresh(self) -> bool:
        """The loop does not see a blocking call wait, and `redstore.sync` may beat the clock."""
        return monotonic() < self._fresh_until and not background.started()


# The locks that this task, or the one that spawned it, has taken.
_locks: ContextVar[tuple[_EventLock, ...]] = ContextVar("redstore_locks", default=())
# The slots that this process's updates have changed and not yet committed.
_uncommitted: dict[tuple[object, Store, StateKey], asyncio.Event] = {}


@lru_cache(4096)
def state_key(key: StorageKey) -> StateKey:
    """Name the slot of an FSM context.

    Args:
        key: aiogram's key, such as `state.key` in a handler.

    Returns:
        The key for `store.slots`, `store.inspect` and `store.set_timer`.
    """
    found = fsm_key(
        key.bot_id, key.chat_id, key.user_id, key.thread_id, key.business_connection_id, key.destiny
    )
    stack = _DIALOG_STACK.fullmatch(key.destiny)
    return found.owned_by(stack[1]) if stack else found


def _as_json(data: dict[str, Any]) -> dict[str, Any]:
    """What aiogram's RedisStorage would give back: text keys, lists for tuples, plain enums."""
    if {*map(type, data)} == {str} and SCALARS.issuperset(map(type, data.values())):
        return data
    converted: dict[str, Any] = json.loads(json.dumps(data))
    return converted


def _checked(data: dict[str, Any]) -> dict[str, Any]:
    """Refuse now what would fail the commit, so that the error reaches the handler."""
    dump_json(data, "The data")
    return data


def _copy(turn: Turn) -> dict[str, Any]:
    data = turn.data
    data = dict(data) if SCALARS.issuperset(map(type, data.values())) else from_json(to_json(data))
    data.pop(JOURNAL, None)
    return data


def _joins(transaction: Transaction, store: Store, key: StorageKey) -> bool:
    """Whether a key is another destiny in the update's chat, as scenes and dialogs use."""
    same_chat = transaction.store is store and key.chat_id == transaction.key.chat_id
    return same_chat and key.destiny != DEFAULT_DESTINY and not transaction.bypasses


async def _hold(transaction: Transaction, key: StateKey) -> Turn:
    """Have a slot commit with the update, and this process's other readers wait for that.

    aiogram_dialog's own lock ends before the commit, and its next holder must see these changes.
    """
    if key not in transaction.held:
        name, committed = (asyncio.get_running_loop(), transaction.store, key), asyncio.Event()

        @transaction.exits.callback
        def release() -> None:
            committed.set()
            if _uncommitted.get(name) is committed:
                del _uncommitted[name]

        await transaction.hold(key)
        _uncommitted[name] = committed
    return transaction.held[key]


@asynccontextmanager
async def _lock_until_commit(feed: Feed, key: StateKey) -> AsyncGenerator[None, None]:
    async with feed.locks.setdefault(key, asyncio.Lock()):  # Among the messages of an album.
        await _hold(feed.transaction, key)
        yield


class RedstoreStorage(BaseStorage):
    """FSM storage in slots.

    Under an `Inbox`, an update's writes are stored together with its acknowledgement. Otherwise
    each write takes effect at once.

    Args:
        store: The store. The Dispatcher's shutdown leaves it open.

    Example:
        ```python
        storage = RedstoreStorage(store)
        dispatcher = Dispatcher(storage=storage, events_isolation=storage.create_isolation())
        ```
    """

    def __init__(self, store: Store) -> None:
        self.store = async_store(store)

    def create_isolation(
        self, *, wait: Duration | None = None, timeout: Duration | None = 600
    ) -> "RedstoreIsolation":
        """Make the lock to pass as the Dispatcher's `events_isolation`.

        Args:
            wait: How long an event may wait before `BusyError`. None means no limit.
            timeout: After this long its handler is cancelled. An `Inbox` uses its worker's.

        Returns:
            An isolation on the same store.
        """
        return RedstoreIsolation(self.store, wait=wait, timeout=timeout)

    def _lock(self, key: StorageKey) -> _EventLock | None:
        for lock in _locks.get():
            if lock.store is self.store and (lock.key is key or lock.key == key):
                return lock
        return None

    async def _open(
        self, key: StorageKey, *, write: bool = False, owner: str | None = None
    ) -> Turn | SlotContext:
        """The turn that the caller's reads and writes of a key belong to, or else its slot."""
        if lock := self._lock(key):
            return lock.slot
        name = state_key(key).owned_by(owner) if owner else state_key(key)
        feed = current_feed.get()
        update = feed.transaction if feed else None
        bypasses = update and update.bypasses
        if update and _joins(update, self.store, key):
            if not update.open:
                await update.turn.settled()
            elif name in update.held or (write and not _locks.get()):
                return await _hold(update, name)
        elif turn := self.store.current_turn(name):
            if not turn.ended:
                return turn
            await turn.settled()
        elif update and name == update.key and not (bypasses or update.open):
            await update.turn.settled()  # A spawned task must not overtake the commit.
        if _uncommitted and not bypasses:
            while committed := _uncommitted.get((asyncio.get_running_loop(), self.store, name)):
                await committed.wait()
        return SlotContext(self.store.slots, name)

    async def set_state(self, key: StorageKey, state: StateType = None) -> None:
        """Set the state. None clears it."""
        text = state.state if isinstance(state, State) else state
        slot = await self._open(key, write=True)
        if isinstance(slot, Turn):
            slot.state = None if text is None else dump_text(text, "The state").decode()
        else:
            await slot.set_state(text)

    async def get_state(self, key: StorageKey) -> str | None:
        """The state, or None."""
        lock = self._lock(key)
        if lock and lock.is_fresh():
            return lock.grant.state
        slot = await self._open(key)
        return slot.state if isinstance(slot, Turn) else await slot.get_state()

    async def set_data(self, key: StorageKey, data: Mapping[str, Any]) -> None:
        """Replace all the data."""
        if not isinstance(data, dict):
            raise DataNotDictLikeError(f"Data must be a dict, not {type(data).__name__}.")
        stack = "_stack_id" in data and _DIALOG_STACK.fullmatch(f"aiogd:stack:{data['_stack_id']}")
        owner = stack[1] if stack else None
        slot = await self._open(key, write=True, owner=owner)
        if isinstance(slot, Turn):
            converted = _checked(_as_json(data))
            slot.data.clear()
            slot.data.update(converted)
            _after_write()
            return
        try:
            await slot.replace_data(data)
        except InvalidValueError:  # Converting is slow, and most data needs none.
            await slot.replace_data(_as_json(data))

    async def get_data(self, key: StorageKey) -> dict[str, Any]:
        """A copy of all the data."""
        lock = self._lock(key)
        data = lock.grant.data if lock and lock.is_fresh() else None
        if data is None:
            slot, feed = await self._open(key), current_feed.get()
            if isinstance(slot, Turn):
                if feed and feed.album and slot is feed.transaction.turn:
                    await feed.album.before_read()
                return _copy(slot)
            data = await slot.get_all_data()
        data.pop(JOURNAL, None)
        return data

    async def update_data(self, key: StorageKey, data: Mapping[str, Any]) -> dict[str, Any]:
        """Set some fields in one step, and return all the data."""
        given = dict(data)
        converted = _as_json(given)
        slot = await self._open(key, write=True)
        if isinstance(slot, Turn):
            slot.data.update(_checked(converted))
            merged = _copy(slot)
            _after_write()
        else:
            merged = await slot.update_data(converted)
            merged.pop(JOURNAL, None)
        # aiogram's storages return what was just given as it was given.
        for name in converted.keys() - given.keys():
            del merged[name]
        return merged | given

    async def close(self) -> None:
        """Do nothing: the Dispatcher calls this at shutdown, but the store is the program's."""


def _after_write() -> None:
    feed = current_feed.get()
    if feed and feed.album:
        feed.album.after_write()


class RedstoreIsolation(BaseEventIsolation):
    """Handles the events of one key one at a time, in order of arrival, across all processes.

    Args:
        store: The store.
        wait: How long an event may wait before `BusyError`. None means no limit.
        timeout: After this long its handler is cancelled. An `Inbox` uses its worker's.
    """

    def __init__(
        self, store: Store, *, wait: Duration | None = None, timeout: Duration | None = 600
    ) -> None:
        self.store = async_store(store)
        self._wait = wait
        self._timeout = timeout

    def lock(self, key: StorageKey) -> AbstractAsyncContextManager[None]:  # type: ignore[override]
        """Hold a key. Under an `Inbox`, the update's turn holds it until its commit."""
        name, feed = state_key(key), own_feed()
        if feed and name == feed.transaction.key:
            return _ALREADY_HELD
        if feed and _joins(feed.transaction, self.store, key):
            return _lock_until_commit(feed, name)
        grant = self.store.lock(name, wait=self._wait, timeout=self._timeout)
        return _EventLock(self.store, key, grant)

    async def close(self) -> None:
        """Do nothing: the store is the program's."""
