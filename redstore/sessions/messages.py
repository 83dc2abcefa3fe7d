"""A message, and its stored form: a msgpack array of its fields, without trailing defaults."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import repeat, starmap
from operator import attrgetter
from sys import intern
from typing import TYPE_CHECKING, Any, Self

import msgpack

from redstore import codec
from redstore.errors import InvalidValueError
from redstore.limits import VALUE_BYTES
from redstore.sessions import openai

_NONE = type(None)
TEXT_FIELDS = 4  # The role, content, id and time, which are all that most messages have.
_BIG_INTEGER = 1  # The msgpack extension type of an integer past 64 bits, as decimal digits.
_UNMADE: Any = frozenset()  # Stands for an empty list or dict that nobody has asked for yet.


def random_id() -> str:
    """An id that no one else will draw."""
    return os.urandom(12).hex()


now = partial(datetime.now, UTC)


@dataclass(slots=True)
class Message:
    """One message of a conversation. It comes back from Redis unchanged.

    Attributes:
        role: Who speaks, such as "user", "assistant", "system" or "tool".
        content: Text, or a list of parts. Parts, tool calls and metadata are JSON that may also
            hold bytes.
        id: Random unless given.
        created_at: An aware datetime.
        name: The name of the speaker or the tool.
        tool_call_id: The call that this message answers.
        tool_calls: The calls that this message makes.
        metadata: Anything else.
    """

    role: str
    content: str | list[Any] | None = ""
    id: str = field(default_factory=random_id)
    created_at: datetime = field(default_factory=now)
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    if TYPE_CHECKING:  # See `_make_on_first_use`.
        _tool_calls: Any = field(init=False)
        _metadata: Any = field(init=False)

    def __init_subclass__(cls, **options: Any) -> None:
        super(Message, cls).__init_subclass__(**options)
        for name in "tool_calls", "metadata":  # A default of its own would leave the slot empty.
            setattr(cls, f"_{name}", property(attrgetter(name)))

    @property
    def is_tool_result(self) -> bool:
        """Whether this message answers a tool call."""
        role = self.role
        return role == "tool" or self.tool_call_id is not None or role.endswith("_call_output")

    @classmethod
    def from_openai(cls, message: Any) -> Self:
        """Make a message from one in OpenAI's format. Fields that it has no name for are kept.

        Args:
            message: A Chat Completions message or a Responses API item, as a dict or as an object
                of the `openai` package.

        Returns:
            A message whose `to_openai()` gives the same again.

        Raises:
            InvalidValueError: It has neither a `role` nor a `type`.

        Example:
            turn.append(Message.from_openai(completion.choices[0].message))
        """
        return cls(**openai.message_fields(message))

    def to_openai(self) -> dict[str, Any]:
        """This message as OpenAI's client takes it.

        Returns:
            A Chat Completions message, or the Responses API item that it was made from.

        Example:
            messages = [each.to_openai() for each in await turn.history(20)]
        """
        return openai.to_openai(self)


def _make_on_first_use(name: str, empty: Callable[[], Any]) -> None:
    """Let a field's slot hold `_UNMADE`. Code that only looks reads the slot as `_<name>`.

    An empty list and dict for each message would be a quarter of the cost of a long read.
    """
    slot = vars(Message)[name]
    read, write = slot.__get__, slot.__set__

    def get(message: Message) -> Any:
        if (value := read(message)) is _UNMADE:
            write(message, value := empty())
        return value

    setattr(Message, f"_{name}", slot)
    setattr(Message, name, property(get, write))


_make_on_first_use("tool_calls", list)
_make_on_first_use("metadata", dict)

_TYPES: dict[str, tuple[type, ...]] = {
    "role": (str,),
    "content": (str, list, tuple, _NONE),
    "id": (str,),
    "created_at": (datetime,),
    "name": (str, _NONE),
    "tool_call_id": (str, _NONE),
    "tool_calls": (list, tuple, _NONE),
    "metadata": (dict, _NONE),
}
_NESTED = (1, "A message's content"), (6, "A message's `tool_calls`"), (7, "A message's metadata")


def has_extras(message: Message) -> bool:
    """Whether any field after the first four differs from its default."""
    calls, metadata = message._tool_calls, message._metadata
    return not (
        message.name is message.tool_call_id is None
        and (calls is _UNMADE or calls == [])
        and (metadata is _UNMADE or metadata == {})
    )


def _row(message: Message) -> list[Any]:
    """A message's fields, checked and in built-in types."""
    if not isinstance(message, Message):
        raise InvalidValueError(f"Expected a redstore.Message, not {type(message).__name__}.")
    row: list[Any] = [message.role, message.content, message.id, message.created_at]
    if has_extras(message):
        row += message.name, message.tool_call_id, message.tool_calls, message.metadata
    elif type(row[0]) is type(row[1]) is type(row[2]) is str and type(row[3]) is datetime:
        return row
    if not all(map(isinstance, row, _TYPES.values())):
        name = next(n for n, types in _TYPES.items() if not isinstance(getattr(message, n), types))
        found = type(getattr(message, name)).__name__
        raise InvalidValueError(f"A message's `{name}` cannot be {found}.")
    for index, name in _NESTED if len(row) > TEXT_FIELDS else _NESTED[:1]:
        if row[index] and type(row[index]) is not str:
            row[index] = codec.plain(row[index], name, binary=True)
    return row


def _pack_other(value: object) -> msgpack.ExtType:
    if not isinstance(value, int):  # `_row` lets nothing else through but a datetime.
        raise InvalidValueError(
            "A message's `created_at` must be an aware datetime, such as datetime.now(UTC)."
        )
    return msgpack.ExtType(_BIG_INTEGER, b"%d" % value)


def _unpack_other(code: int, data: bytes) -> int:
    if code != _BIG_INTEGER:
        raise ValueError(code)
    return int(data)


def pack_all(messages: Iterable[Message]) -> list[bytes]:
    """Check messages and return their stored forms."""
    if not hasattr(messages, "__iter__"):
        raise InvalidValueError(f"Expected a list of messages, not {type(messages).__name__}.")
    packer, packed = msgpack.Packer(datetime=True, default=_pack_other, buf_size=1024), []
    for message in messages:
        row = _row(message)
        try:
            stored = packer.pack(row)
        except UnicodeEncodeError:
            raise codec.not_text(dict(zip(_TYPES, row, strict=False)), "A message") from None
        packed.append(stored if len(stored) <= VALUE_BYTES else codec.sized(stored, "A message"))
    return packed


def _blank_messages(count: int) -> list[Message]:
    """Filling these in is twice as fast as calling `Message`."""
    return [*starmap(object.__new__, repeat((Message,), count))]


def unpack_all(packed: list[bytes], key: bytes = b"") -> list[Message]:
    """Read stored messages, which are from the list `key`."""
    messages = _blank_messages(len(packed))
    try:
        array = b"".join([b"\xdd", len(packed).to_bytes(4), *packed])
        rows: list[Any] = msgpack.unpackb(array, timestamp=3, ext_hook=_unpack_other)
        for message, row in zip(messages, rows, strict=True):
            if type(row[3]) is not datetime:
                break
            if len(row) == TEXT_FIELDS:
                message.role, message.content, message.id, message.created_at = row
                message.name = message.tool_call_id = None
                message._tool_calls = message._metadata = _UNMADE
            else:
                (message.role, message.content, message.id, message.created_at, message.name,
                 message.tool_call_id, message._tool_calls, message._metadata) = row  # fmt: skip
        else:
            return messages
    except (ValueError, TypeError, LookupError, OverflowError):
        pass
    raise codec.corrupt(key, "holds an item that is not a message")


def text_fields(unpacked: list[Message]) -> list[Any] | None:
    """The first four fields of each message. None if one has more, or parts, which can change."""
    fields: list[Any] = []
    for each in unpacked:
        if each._metadata is not _UNMADE or not (type(each.role) is type(each.content) is str):
            return None
        fields += intern(each.role), each.content, each.id, each.created_at
    return fields


def text_messages(fields: list[Any]) -> list[Message]:
    """Undo `text_fields`."""
    messages, rest = _blank_messages(len(fields) // TEXT_FIELDS), iter(fields)
    for each, role, content, id, created_at in zip(messages, rest, rest, rest, rest, strict=True):
        each.role = role
        each.content = content
        each.id = id
        each.created_at = created_at
        each.name = each.tool_call_id = None
        each._tool_calls = each._metadata = _UNMADE
    return messages
