"""Messages in OpenAI's two formats: Chat Completions' messages and the Responses API's items.

An item's text becomes the message's content, so that the rest of redstore can show it. Unless the
item is only a role and a text, its other fields go into the metadata as JSON, which is how the
Agents SDK's own sessions keep them. An item without a role has its type as the role.
"""

import json
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from redstore.errors import CorruptDataError, InvalidValueError
from redstore.paths import has_surrogate

if TYPE_CHECKING:
    from redstore.sessions.messages import Message

ITEM, _TEXT_IN, _OTHER_FIELDS = "openai_item", "text_in", "openai"
_CHAT_FIELDS = ("role", "content", "name", "tool_call_id", "tool_calls")
_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _is_text(value: object) -> bool:
    return type(value) is str and (value.isascii() or not has_surrogate(value))


def item_fields(item: Any) -> dict[str, Any]:
    """The fields of the message that stands for an item."""
    if not isinstance(item, dict):
        raise InvalidValueError(f"A session's item must be a dict, not {type(item).__name__}.")
    role, content = item.get("role"), item.get("content")
    if role == "tool" or not _is_text(role):
        role = item.get("type")
        role = role if _is_text(role) and role != "tool" else "item"
    elif list(item) == ["role", "content"] and _is_text(content):
        return item
    text, where = "", ""
    if _is_text(content):
        text, where, item = item["content"], "content", {**item, "content": ""}
    elif _is_text(item.get("output")):
        text, where, item = item["output"], "output", {**item, "output": ""}
    elif type(content) is list and content and type(content[0]) is dict:
        first, *others = content
        if _is_text(first.get("text")):
            text, where = first["text"], "part"
            item = {**item, "content": [{**first, "text": ""}, *others]}
    try:
        return {"role": role, "content": text, "metadata": {ITEM: _dump(item), _TEXT_IN: where}}
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidValueError(f"A session's item is not JSON: {error}.") from None


def stored_item(message: "Message") -> dict[str, Any]:
    """Undo `item_fields`, for a message that has `ITEM` in its metadata."""
    try:
        text, where = message._metadata[ITEM], message._metadata[_TEXT_IN]
        try:
            item: dict[str, Any] = from_json(text)
        except ValueError:  # The faster reader refuses lone surrogates and deep nesting.
            item = json.loads(text)
        if where == "part":
            item["content"][0]["text"] = message.content
        elif where:
            item[where] = message.content
    except (ValueError, TypeError, LookupError):
        raise CorruptDataError(
            f"A message's `{ITEM}` metadata was altered. Remove the message from its session."
        ) from None
    return item


def message_fields(given: Any) -> dict[str, Any]:
    """The fields of the message for a dict or an `openai` object, in either format."""
    if hasattr(given, "model_dump"):
        given = given.model_dump(mode="json", by_alias=True, exclude_none=True)
    if not isinstance(given, dict) or not (given.get("type") or _is_text(given.get("role"))):
        raise InvalidValueError("Expected a message with a `role`, or an item with a `type`.")
    if "type" in given:
        return item_fields(given)
    fields = {name: given[name] for name in _CHAT_FIELDS if given.get(name) is not None}
    other = {name: value for name, value in given.items() if name not in _CHAT_FIELDS}
    return {"content": None, **fields, "metadata": {_OTHER_FIELDS: other} if other else {}}


def to_openai(message: "Message") -> dict[str, Any]:
    """The item that a message was made from, or else its Chat Completions form."""
    metadata = message._metadata or {}
    if ITEM in metadata:
        return stored_item(message)
    optional = {
        "name": message.name,
        "tool_call_id": message.tool_call_id,
        "tool_calls": [_chat_call(call) for call in message._tool_calls or ()] or None,
    }
    return {
        "role": message.role,
        "content": message.content,
        **{name: value for name, value in optional.items() if value is not None},
        **(other if isinstance(other := metadata.get(_OTHER_FIELDS), dict) else {}),
    }


def _chat_call(call: dict[str, Any]) -> dict[str, Any]:
    """A tool call as OpenAI takes it. Other libraries write `{"id", "name", "args"}`."""
    if "name" not in call:
        return call
    arguments = call.get("arguments", call.get("args", call.get("input", {})))
    text = arguments if isinstance(arguments, str) else _dump(arguments)
    function = {"name": call["name"], "arguments": text}
    return {"id": call.get("call_id", call.get("id")), "type": "function", "function": function}


def to_items(messages: list["Message"]) -> list[Any]:
    """Messages as Responses items, in which each tool call is an item of its own."""
    items: list[Any] = []
    unanswered: list[Any] = []
    for message in messages:
        role, content = message.role, message.content
        if message._metadata and ITEM in message._metadata:
            items.append(stored_item(message))
        elif role == "tool" or message.tool_call_id is not None:
            id = message.tool_call_id or next(iter(unanswered), None)
            unanswered = [each for each in unanswered if each != id]
            output = _item_content("user", content)
            items.append({"type": "function_call_output", "call_id": id, "output": output})
        elif type(content) is str and not message._tool_calls:
            items.append({"role": role, "content": content})
        else:
            if content or not message._tool_calls:
                items.append({"role": role, "content": _item_content(role, content)})
            calls = [_chat_call(call) for call in message._tool_calls or ()]
            unanswered = [call.get("id") for call in calls]
            items += (
                {"type": "function_call", "call_id": call.get("id"), **call.get("function", {})}
                for call in calls
            )
    return items


def _item_content(role: str, content: str | list[Any] | None) -> Any:
    if not isinstance(content, list):
        return content or ""
    parts = [_item_part(part) for part in content]
    if role == "assistant" and all(part.get("type") == "input_text" for part in parts):
        return "".join(part["text"] for part in parts)
    return parts


def _item_part(part: Any) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": text} | (str() as text):
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part if isinstance(part, dict) else {"type": "input_text", "text": str(part)}
