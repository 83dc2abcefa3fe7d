"""Written by `python -m tools.generate_sync` from redstore.conversation. Do not edit."""

from collections.abc import Iterable, Mapping
from typing import Any

import redstore.conversation.conversation
from redstore.keys import Key
from redstore.sessions import Message
from redstore.sync import callbacks
from redstore.sync.facade import Facade


class Conversation(Facade):
    """Records exchanges and gives them back for a prompt. Make it with `store.conversation`."""

    _core: redstore.conversation.conversation.Conversation

    @property
    def memory_variables(self) -> list[str]:
        """The keys that `load_memory_variables` returns."""
        return self._core.memory_variables

    def current_session_id(self) -> str | None:
        """The id of the session that this memory is bound to, or None."""
        return self._core.current_session_id()

    def set_session_id(self, id: Key) -> None:
        """Turn to a session. Raises ConflictError if the present one has unsaved messages.

        Messages that were added before there was any session become part of this one.
        """
        self._core.set_session_id(id)

    def load_memory_variables(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The history as the strategy shows it: text, or messages with `return_messages`."""
        return self._run(self._core.load_memory_variables(inputs))

    def save_context(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        """Record one exchange: the user's input and the assistant's output."""
        self._run(self._core.save_context(inputs, outputs))

    def add_messages(self, messages: Iterable[Message]) -> None:
        """Record any messages as they are now, such as tool calls and their results."""
        self._run(self._core.add_messages(callbacks.listed(messages)))

    def clear(self) -> None:
        """Remove all messages and the summary, from the stored session too. Its metadata stays."""
        self._run(self._core.clear())

    def load_from_store(self, id: Key) -> None:
        """Bind to a session and read it, in place of all that is here. An unknown one is empty."""
        self._run(self._core.load_from_store(id))

    def save_to_store(self, id: Key) -> None:
        """Append what is new to this memory's session, which is `id` if it had none.

        Another id gets a copy of the whole session, or ConflictError if it exists.
        """
        self._run(self._core.save_to_store(id))

    def delete_session(self, id: Key) -> None:
        """Delete a session. If it is this memory's own, the memory is empty afterwards."""
        self._run(self._core.delete_session(id))

    def session_exists(self, id: Key) -> bool:
        """Whether such a session is stored."""
        return self._run(self._core.session_exists(id))
