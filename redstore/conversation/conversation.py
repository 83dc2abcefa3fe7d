"""The memory of one conversation, kept in a session."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from redstore.conversation.strategies import Strategy
from redstore.conversation.text import render
from redstore.conversation.transcript import Transcript
from redstore.errors import ConflictError, InvalidValueError
from redstore.keys import Id, Key, StateKey, encode_id, show, user_of
from redstore.sessions import Message, Session, Sessions, joined
from redstore.sessions.messages import pack_all, unpack_all


@dataclass(eq=False, repr=False)
class Conversation:
    """Records exchanges and gives them back for a prompt. Make it with `store.conversation`."""

    _sessions: Sessions
    _strategy: Strategy
    _auto_load: bool
    _auto_save: bool
    _agent_id: str
    _user_id: Id | None
    _input_key: str
    _output_key: str
    _memory_key: str
    _return_messages: bool

    def __post_init__(self) -> None:
        if not isinstance(self._strategy, Strategy):
            raise InvalidValueError(
                "`strategy` must be Buffer(), Window(k), Summary(...) or SummaryBuffer(...)."
            )
        encode_id(self._agent_id, "agent_id")
        if self._user_id is not None:
            encode_id(self._user_id, "user_id")
        self._transcript = Transcript(self._sessions, self._strategy, self._agent_id)

    @property
    def memory_variables(self) -> list[str]:
        """The keys that `load_memory_variables` returns."""
        return [self._memory_key]

    def current_session_id(self) -> str | None:
        """Name the session that this memory is bound to.

        Returns:
            Its id, or None.
        """
        return self._transcript.id.decode() or None

    def set_session_id(self, id: Key) -> None:
        """Turn to a session.

        Messages that were added before there was any session become part of this one.

        Args:
            id: The session.

        Raises:
            ConflictError: The present session has unsaved messages.
        """
        transcript = self._transcript
        if transcript.id not in (b"", encode_id(id)):
            if transcript.unsaved:
                raise ConflictError(
                    f"Session {show(transcript.id)} has unsaved messages. Keep them with "
                    "`save_to_store`, or discard them with `load_from_store`."
                )
            transcript = Transcript(self._sessions, self._strategy, self._agent_id)
        self._transcript = self._bind(transcript, id)

    def _bind(self, transcript: Transcript, id: Key) -> Transcript:
        name, present = encode_id(id), self._transcript
        if isinstance(id, StateKey) and id.user_id is not None:
            transcript.user_id = id.user_id
        elif name == present.id:  # The text of the present key may not name its user.
            transcript.user_id = present.user_id
        else:
            transcript.user_id = user_of(id) if self._user_id is None else self._user_id
        transcript.id = name
        return transcript

    async def load_memory_variables(
        self, inputs: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Give the history as the strategy shows it.

        Args:
            inputs: Ignored. LangChain's interface has it.

        Returns:
            `{"history": ...}` with text, or with messages if `return_messages` is set.

        Example:
            history = (await memory.load_memory_variables())["history"]
        """
        transcript = self._transcript
        if self._auto_load and transcript.id:
            await transcript.load()
        else:
            await transcript.settle()
        messages = transcript.shown()
        if not self._return_messages:
            return {self._memory_key: render(messages)}
        fresh = self._auto_load and not transcript.unsaved
        return {self._memory_key: messages if fresh else deepcopy(messages)}

    async def save_context(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        """Record one exchange: the user's input and the assistant's output.

        Args:
            inputs: Has under "input" some text, a list of parts or a `Message`.
            outputs: Has the answer under "output".

        Raises:
            InvalidValueError: One of them is missing or cannot be stored. Nothing was recorded.
        """
        await self.add_messages(
            [
                _message("user", inputs, self._input_key, "input"),
                _message("assistant", outputs, self._output_key, "output"),
            ]
        )

    async def add_messages(self, messages: Iterable[Message]) -> None:
        """Record any messages as they are now, such as tool calls and their results.

        Args:
            messages: All of these are recorded, or none.

        Raises:
            InvalidValueError: A message would not come back equal.
        """
        packed, transcript = pack_all(messages), self._transcript
        copies = unpack_all(packed)
        saving = self._auto_save and bool(transcript.id)
        if saving:
            await transcript.save(copies)
        else:
            await transcript.hold(copies)
        await transcript.summarize(saved=saving)

    async def clear(self) -> None:
        """Remove all messages and the summary, from the stored session too. Its metadata stays."""
        await self._transcript.clear(delete=False)

    async def load_from_store(self, id: Key) -> None:
        """Bind to a session and read it, in place of all that is here.

        Args:
            id: The session. An unknown one is empty.
        """
        transcript = self._bind(Transcript(self._sessions, self._strategy, self._agent_id), id)
        await transcript.load()
        self._transcript = transcript

    async def save_to_store(self, id: Key) -> None:
        """Append the unsaved messages to this memory's session, or copy it.

        Args:
            id: The memory's own session, or any if it has none yet. Another id gets a copy of the
                whole session.

        Raises:
            ConflictError: The copy's id exists.
        """
        transcript, name = self._transcript, encode_id(id)
        if transcript.id in (b"", name):
            await self._bind(transcript, id).save([])
            await transcript.summarize(saved=True)
            return
        new = Session(id=name.decode(), agent_id=self._agent_id)
        new.user_id = id.user_id if isinstance(id, StateKey) else None
        await transcript.copy_to(new)

    async def delete_session(self, id: Key) -> None:
        """Delete a session. If it is this memory's own, the memory is empty afterwards.

        Args:
            id: The session, which need not exist.
        """
        if encode_id(id) == self._transcript.id:
            await self._transcript.clear(delete=True)
        else:
            await (await joined(self._sessions, id)).delete_session(id)

    async def session_exists(self, id: Key) -> bool:
        """Look for a stored session.

        Args:
            id: The session.

        Returns:
            Whether it exists.
        """
        return await (await joined(self._sessions, id)).session_exists(id)


def _message(role: str, values: Mapping[str, Any], key: str, side: str) -> Message:
    if not isinstance(values, Mapping) or values.get(key) is None:
        raise InvalidValueError(
            f"`{side}s` must be a mapping with a value for {key!r}. "
            f"To use another key, pass `{side}_key` to store.conversation()."
        )
    value = values[key]
    return value if isinstance(value, Message) else Message(role, value)
