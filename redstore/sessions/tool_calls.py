"""Keeps tool calls and their results on the same side of a cut."""

from redstore.sessions.messages import Message
from redstore.sessions.openai import ITEM, stored_item


def _call_ids(message: Message) -> list[str]:
    """The ids of the calls that a message makes or, if it is a result, of the one it answers."""
    if message.tool_call_id is not None:
        return [message.tool_call_id]
    if message._metadata and ITEM in message._metadata:
        ids = [stored_item(message).get("call_id")]
    else:
        parts = message.content if isinstance(message.content, list) else ()
        calls = (*(message._tool_calls or ()), *parts)
        ids = [call.get("call_id", call.get("id")) for call in calls if isinstance(call, dict)]
    return [id for id in ids if isinstance(id, str)]


def _callers(messages: list[Message]) -> dict[int, int | None]:
    """For the index of each result, that of the message which called for it, if it is here."""
    calls: dict[str | None, int] = {}
    callers = {}
    for index, message in enumerate(messages):
        if message.is_tool_result:
            callers[index] = calls.get(next(iter(_call_ids(message)), None))
        else:
            calls[None] = index
            if message._tool_calls or message._metadata or type(message.content) is list:
                calls.update(dict.fromkeys(_call_ids(message), index))
    return callers


def without_orphans(window: list[Message]) -> list[Message]:
    """The end of a longer history, without the results of calls that came before it."""
    if not [each for each in window if each.is_tool_result]:
        return window
    orphans = {index for index, caller in _callers(window).items() if caller is None}
    return [each for index, each in enumerate(window) if index not in orphans]


def last_messages(window: list[Message]) -> list[Message]:
    """Like `without_orphans`, but only for the exchange that was cut: later ones stay as stored."""
    whole = next((index for index, each in enumerate(window) if each.role == "user"), len(window))
    if not any(each._tool_calls or each._metadata for each in window[:whole]):
        # With no call recorded, there is no telling whose a result is, unless it comes first.
        whole = next((index for index, each in enumerate(window) if not each.is_tool_result), whole)
    return without_orphans(window[:whole]) + window[whole:] if whole else window


def safe_cuts(messages: list[Message]) -> list[int]:
    """Each length of a prefix that parts no call from its results, present or still to come."""
    callers = _callers(messages)
    reach = last = len(messages)
    while last - 1 in callers:
        last -= 1
    if last and len(messages[last - 1].tool_calls or ()) > len(messages) - last:
        reach = last - 1
    cuts = []
    for index in range(len(messages), 0, -1):
        if index in callers:
            caller = callers[index]
            reach = min(reach, index - 1 if caller is None else caller)
        if index <= reach:
            cuts.append(index)
    return cuts[::-1]
