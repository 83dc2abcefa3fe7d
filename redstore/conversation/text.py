"""Messages as the lines of a prompt."""

import json
from collections.abc import Iterable
from typing import Any

from redstore.sessions import Message

_SPEAKERS = {"user": "Human", "assistant": "AI", "system": "System", "tool": "Tool"}
_LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"


def render(messages: Iterable[Message]) -> str:
    """One entry for each message. Its later lines are indented, so none can pose as a speaker."""
    speaker = _SPEAKERS.get
    entries = [
        f"{speaker(each.role, each.role)}: {each.content}"
        if type(each.content) is str and not each._tool_calls
        else _entry(each)
        for each in messages
    ]
    if any(map("".join(entries).__contains__, _LINE_BREAKS)):
        entries = ["\n  ".join(entry.splitlines()) for entry in entries]
    return "\n".join(entries)


def _entry(message: Message) -> str:
    parts = [message.content] if isinstance(message.content, str) else message.content or []
    calls = [
        f"[calls {json.dumps(call, ensure_ascii=False, default=_label)}]"
        for call in message._tool_calls or ()
    ]
    content = " ".join(filter(None, [*map(_part, parts), *calls]))
    return f"{_SPEAKERS.get(message.role, message.role)}: {content}"


def _part(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else _label(part)


def _label(part: Any) -> str:
    return f"[{part.get('type', 'data') if isinstance(part, dict) else 'data'}]"


def estimate_tokens(text: str) -> int:
    """Estimate the tokens of a text.

    Args:
        text: The text.

    Returns:
        One for four bytes of UTF-8, which also allows for scripts that take more tokens.
    """
    return (len(text.encode()) + 3) // 4
