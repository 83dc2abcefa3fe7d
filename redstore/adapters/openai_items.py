"""The Agents SDK's items as messages. The importer needs this where the SDK is not installed.

An item's text becomes the message's content, so that the rest of redstore can show it. Unless the
item is only a role and a text, its other fields go into the metadata as JSON, which is how the
SDK's own sessions keep them. No message gets the role "tool": the SDK wants exact windows.
"""

import json
import re
from typing import Any

from pydantic_core import from_json

from redstore import CorruptDataError, InvalidValueError, Message

_REST, _PLACE = "openai_item", "text_in"
_SURROGATE = re.compile("[\ud800-\udfff]")
_dump = json.JSONEncoder(separators=(",", ":")).encode


def _is_text(value: object) -> bool:
    return type(value) is str and (value.isascii() or not _SURROGATE.search(value))


def to_message(item: Any) -> Message:
    """The message that stands for an item."""
    if not isinstance(item, dict):
        raise InvalidValueError(f"A session's item must be a dict, not {type(item).__name__}.")
    role, content = item.get("role"), item.get("content")
    if role == "tool" or not _is_text(role):
        role = item.get("type")
        role = role if _is_text(role) and role != "tool" else "item"
    elif list(item) == ["role", "content"] and _is_text(content):
        return Message(item["role"], content)
    text, place = "", ""
    if _is_text(content):
        text, place, item = item["content"], "content", {**item, "content": ""}
    elif _is_text(item.get("output")):
        text, place, item = item["output"], "output", {**item, "output": ""}
    elif type(content) is list and content and type(content[0]) is dict:
        first, *others = content
        if _is_text(first.get("text")):
            text, place = first["text"], "part"
            item = {**item, "content": [{**first, "text": ""}, *others]}
    try:
        return Message(str(role), text, metadata={_REST: _dump(item), _PLACE: place})
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidValueError(f"A session's item is not JSON: {error}.") from None


def _load(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:  # The faster reader refuses lone surrogates and deep nesting.
        return json.loads(text)


def to_items(messages: list[Message]) -> list[Any]:
    """The items that these messages stand for. Other code's messages give their role and text."""
    items = []
    try:
        for message in messages:
            metadata = message.metadata
            if not metadata or _REST not in metadata:
                items.append({"role": message.role, "content": message.content})
                continue
            item, place = _load(metadata[_REST]), metadata[_PLACE]
            if place == "part":
                item["content"][0]["text"] = message.content
            elif place:
                item[place] = message.content
            items.append(item)
    except (ValueError, TypeError, LookupError):
        raise CorruptDataError(
            f"A message's `{_REST}` metadata was altered. Remove the message from its session."
        ) from None
    return items
