"""Makes changes to several slots stand or fall with one turn.

A commit covers one slot, but an update may change more: a scene's history, a dialog's stack, a
user's data in a group. Their changes are first stored in the turn's own slot, as a journal, by a
checkpoint. Then they are applied, and the turn's last commit removes the journal. If the process
dies in between, the next turn applies the journal, and does not handle those messages again.
"""

import asyncio
from contextlib import AsyncExitStack
from typing import Any, Self

from pydantic_core import to_json

from redstore import LeaseLostError, StateKey, Store, Turn

JOURNAL = "/journal"


def snapshot(data: dict[str, Any]) -> dict[str, bytes]:
    """What `changes` compares with."""
    return {name: to_json(value) for name, value in data.items()}


def changes(before: dict[str, bytes], data: dict[str, Any]) -> dict[str, Any]:
    """The fields that were set or removed since a snapshot. Empty if there are none."""
    written = {name: value for name, value in data.items() if to_json(value) != before.get(name)}
    removed = [name for name in before if name not in data]
    return {"set": written, "unset": removed} if written or removed else {}


def apply(changed: dict[str, Any], data: dict[str, Any]) -> None:
    """Make the changes that `changes` found."""
    data.update(changed.get("set", ()))
    for name in changed.get("unset", ()):
        data.pop(name, None)


class Transaction:
    """`async with Transaction(...)` around the body of a handler.

    `key` is the conversation. An update that `bypasses` it has a turn on another key.
    """

    def __init__(self, store: Store, turn: Turn, key: StateKey, *, bypasses: bool = False) -> None:
        self.store = store
        self.turn = turn
        self.key = key
        self.bypasses = bypasses
        self.open = True
        self.held: dict[StateKey, Turn] = {}
        self.already_handled: list[str] = []  # Message ids, from a journal that was left behind.
        self._before: dict[StateKey, tuple[str | None, dict[str, bytes]]] = {}
        self.exits = AsyncExitStack()  # What ends with the transaction.
        self._opening = asyncio.Lock()

    async def hold(self, key: StateKey) -> Turn:
        """A turn on `key` that lasts as long as the transaction."""
        if key == self.turn.key:
            return self.turn
        async with self._opening:
            if key not in self.held:
                if not self.open:
                    raise LeaseLostError(f"The update that reached for {key} has ended.")
                context = self.store.turn(key, wait=None, timeout=None)
                turn = self.held[key] = await self.exits.enter_async_context(context)
                self._before[key] = turn.state, snapshot(turn.data)
        return self.held[key]

    async def __aenter__(self) -> Self:
        if journal := self.turn.data.pop(JOURNAL, None):
            for entry in journal["slots"]:
                key = StateKey.parse(entry["key"])
                owned = key.owned_by(entry["owner"]) if entry["owner"] else key
                async with self.store.turn(owned, wait=None) as turn:
                    turn.state = entry.get("state", turn.state)
                    apply(entry, turn.data)
            self.already_handled = journal["messages"]
            if not set(self.already_handled).issuperset(self.turn.message_ids[:1]):
                await self.turn.checkpoint()  # Or a failure of this message would replay it again.
        return self

    async def __aexit__(self, *error: Any) -> None:
        self.open = False
        if not (self.held or self._opening.locked()):
            return
        # The lock lets a `hold` that is under way in another task finish first.
        async with self.exits, self._opening:
            if error[1]:
                raise error[1]
            if slots := self._entries():
                self.turn.data[JOURNAL] = {"messages": self.turn.message_ids, "slots": slots}
                await self.turn.checkpoint()
        self.turn.data.pop(JOURNAL, None)

    def _entries(self) -> list[dict[str, Any]]:
        entries = []
        for key, turn in self.held.items():
            state, data = self._before[key]
            entry = changes(data, turn.data)
            if turn.state != state:
                entry["state"] = turn.state
            if entry:
                entries.append({"key": str(key), "owner": key.owner, **entry})
        return entries
