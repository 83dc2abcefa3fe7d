"""Has a `ConversationHandler` keep its states in slots, and its timeouts in timers."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from itertools import chain, count
from typing import Any, TypeAlias

from telegram import Update
from telegram.ext import ApplicationHandlerStop, BaseHandler, ConversationHandler

from redstore.adapters.ptb.data import running

Handler: TypeAlias = BaseHandler[Any, Any, Any]
ConversationKey: TypeAlias = tuple[Any, ...]

TIMEOUT_TIMER = "conversation_timeout"


def children(handler: Handler) -> Iterator[Handler]:
    """A handler, and all that are nested in it."""
    yield handler
    if isinstance(handler, ConversationHandler):
        for child in chain(handler.entry_points, *handler.states.values(), handler.fallbacks):
            yield from children(child)


class SlotStates:
    """Takes the place of a handler's dict of states. A field is `{"state": ..., "update": id}`."""

    def __init__(self, handler: ConversationHandler[Any], name: str) -> None:
        self.name = name
        self._handler = handler
        self._timeout = handler.conversation_timeout

    def _locate(self, key: ConversationKey) -> tuple[dict[str, Any], str]:
        ids = iter(key)
        chat_id = next(ids) if self._handler.per_chat else None
        user_id = next(ids) if self._handler.per_user else None
        data = running()
        slot = data.slot(chat_id if chat_id or user_id else data.key.chat_id, user_id)
        return slot, f"conversation.{self.name}.{':'.join(map(str, key))}"

    def _dump(self, state: object) -> object:
        """Any object can be a state, so most are stored by their name or their place."""
        if isinstance(state, Enum):
            return str(state.name)
        if isinstance(state, (int, str)):
            return state
        known = list(self._handler.states)
        return [known.index(state)] if state in known else []

    def get(self, key: ConversationKey) -> object:
        """A conversation's state, or None."""
        slot, field = self._locate(key)
        if field not in slot:
            return None
        stored = slot[field]["state"]
        # An unknown state has no handlers but the fallbacks, as in python-telegram-bot.
        return next((s for s in self._handler.states if self._dump(s) == stored), str(stored))

    def __contains__(self, key: ConversationKey) -> bool:
        slot, field = self._locate(key)
        return field in slot

    def __setitem__(self, key: ConversationKey, state: object) -> None:
        slot, field = self._locate(key)
        slot[field] = {"state": self._dump(state)}

    def __delitem__(self, key: ConversationKey) -> None:
        slot, field = self._locate(key)
        del slot[field]

    def restart_timeout(self, key: ConversationKey, update: Update) -> None:
        """Set the timer anew after an update, or cancel it if the conversation has ended."""
        if self._timeout:
            (slot, field), turn = self._locate(key), running().transaction.turn
            if field in slot:
                # In a group each user's turn has a timer, and only the last one's counts.
                slot[field]["update"] = update.update_id
                payload = {"conversation": self.name, "key": key, "update": running().body}
                turn.set_timer(f"{TIMEOUT_TIMER}:{field}", self._timeout, payload)
            else:
                turn.cancel_timer(f"{TIMEOUT_TIMER}:{field}")

    async def time_out(self, key: ConversationKey, update: Update, context: Any) -> None:
        """Call the handlers of TIMEOUT with the last update, and end the conversation."""
        slot, field = self._locate(key)
        if slot.get(field, {}).get("update") != update.update_id:
            return
        del slot[field]
        for handler in self._handler.states.get(ConversationHandler.TIMEOUT, []):
            check = handler.check_update(update)
            if check is not None and check is not False:
                with suppress(ApplicationHandlerStop):
                    await handler.handle_update(update, context.application, check, context)


def adopt(handler: ConversationHandler[Any], taken: dict[str, SlotStates]) -> None:
    """Give a handler its `SlotStates`, under a name that is the same in every process."""
    states: object = handler._conversations
    if not isinstance(states, SlotStates):
        callbacks = (each.callback for each in children(handler) if hasattr(each, "callback"))
        base = handler.name or getattr(next(callbacks, None), "__name__", "unnamed")
        names = chain([base], (f"{base}-{number}" for number in count(2)))
        states = SlotStates(handler, next(name for name in names if name not in taken))
        handler._conversations = states  # type: ignore[assignment]
        handler.__class__ = _with_timers(type(handler))
    taken[states.name] = states


@cache
def _with_timers(cls: type) -> type:
    async def handle_update(self: Any, update: Update, app: Any, check: Any, context: Any) -> Any:
        try:
            return await cls.handle_update(self, update, app, check, context)  # type: ignore[attr-defined]
        finally:
            self._conversations.restart_timeout(check[1], update)

    # Without a timeout of its own, it schedules no job.
    members = {"__slots__": (), "conversation_timeout": None, "handle_update": handle_update}
    return type(cls.__name__, (cls,), members)
