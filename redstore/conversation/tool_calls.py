"""Keeps tool calls and their results on the same side of a cut."""

from collections.abc import Iterator

from redstore.sessions import Message
from redstore.sessions.messages import without_orphans


def _call_ids(message: Message) -> Iterator[str]:
    parts = message.content if isinstance(message.content, list) else ()
    for call in (*(message.tool_calls or ()), *parts):
        if isinstance(call, dict) and isinstance(id := call.get("call_id", call.get("id")), str):
            yield id


def _callers(messages: list[Message]) -> dict[int, int | None]:
    """For the index of each result, that of the message which called for it, if it is here."""
    calls: dict[str | None, int] = {}
    callers = {}
    for index, message in enumerate(messages):
        if message.is_tool_result:
            callers[index] = calls.get(message.tool_call_id)
        else:
            calls[None] = index
            if message.tool_calls or type(message.content) is list:
                calls.update(dict.fromkeys(_call_ids(message), index))
    return callers


def whole_window(window: list[Message]) -> list[Message]:
    """The end of a longer history, without the results of calls that came before it."""
    window = without_orphans(window)
    callers = _callers(window)
    return [message for index, message in enumerate(window) if callers.get(index, 0) is not None]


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
