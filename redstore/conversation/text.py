"""Messages as the lines of a prompt."""

import json
from collections.abc import Iterable
from typing import Any

from redstore.sessions import Message

_SPEAKERS = {"user": "Human", "assistant": "AI", "system": "System", "tool": "Tool"}


def render(messages: Iterable[Message]) -> str:
    """One entry for each message. Its later lines are indented, so none can pose as a speaker."""
    return "\n".join(["\n  ".join(_entry(message).splitlines()) for message in messages])


def _entry(message: Message) -> str:
    content = message.content
    if type(content) is not str or message.tool_calls:
        parts = [content] if isinstance(content, str) else content or []
        calls = [
            f"[calls {json.dumps(call, ensure_ascii=False, default=_label)}]"
            for call in message.tool_calls or ()
        ]
        content = " ".join(filter(None, [*map(_part, parts), *calls]))
    return f"{_SPEAKERS.get(message.role, message.role)}: {content}"


def _part(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else _label(part)


def _label(part: Any) -> str:
    return f"[{part.get('type', 'data') if isinstance(part, dict) else 'data'}]"


def estimate_tokens(text: str) -> int:
    """One token for four bytes of UTF-8, which also allows for scripts that take more tokens."""
    return (len(text.encode()) + 3) // 4
