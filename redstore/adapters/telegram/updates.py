"""Telegram's updates as plain JSON, which must be storable even if no library can parse them."""

import json
from typing import Any, NamedTuple, TypeAlias

from redstore import InvalidValueError, StateKey

Body: TypeAlias = dict[str, Any]

# Telegram gives a bot ten seconds to answer these.
URGENT = frozenset({"pre_checkout_query", "shipping_query"})
_NARROWING = frozenset({"message_thread_id", "business_connection_id"})


class Routed(NamedTuple):
    """An update, and where it is to be stored."""

    mailbox: StateKey
    kind: str
    body: Body
    interrupt: bool = False


def checked(body: object) -> Body:
    """The body, if it has what every update has."""
    if not isinstance(body, dict) or type(body.get("update_id")) is not int:
        raise InvalidValueError(
            "This is not a Telegram update (see 'update_id'). Pass the webhook's JSON as a dict."
        )
    return body


def media_group(body: Any) -> object:
    """The id of the album that a new message is part of."""
    for name in ("message", "channel_post", "business_message") if isinstance(body, dict) else ():
        if isinstance(message := body.get(name), dict):
            return message.get("media_group_id")
    return None


def origin(body: Body) -> tuple[int | None, int | None]:
    """The ids of an update's chat and user, as far as it names them."""
    event = next((value for value in body.values() if isinstance(value, dict)), {})
    chat = _find(event, "chat", "id") or _find(event, "message", "chat", "id")
    return chat, _find(event, "from", "id") or _find(event, "user", "id")


def is_plain_message(body: Body) -> bool:
    """Whether it is a new message for which `origin` says all that picks its conversation."""
    message = body.get("message")
    plain = len(body) == 2 and type(message) is dict and _NARROWING.isdisjoint(message)
    return bool(plain and _find(message, "chat", "id") and _find(message, "from", "id"))


def _find(value: Any, *path: str) -> int | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if type(value) is int else None


def without_surrogates(body: Body) -> Body:
    """The update with U+FFFD for each half of an emoji, which keeps its entities' offsets."""
    halves = json.dumps(body, ensure_ascii=False).encode("utf-16", "surrogatepass")
    return checked(json.loads(halves.decode("utf-16", "replace")))
