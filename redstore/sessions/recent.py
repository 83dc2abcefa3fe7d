"""What a process keeps of the histories that it has read lately, to make the next read cheaper."""

import asyncio
from contextvars import Context
from typing import Any

from redstore.limits import MIB
from redstore.sessions.messages import TEXT_FIELDS, Message, text_fields, text_messages, unpack_all

_LENGTHS = 10_000
_LEAST_MESSAGES = 32  # Fewer are decoded about as fast as they are looked up.
_BYTES, _SECONDS = 4 * MIB, 300


class Recent:
    """Nothing here stands in for a read: it says how to read, and saves some decoding."""

    def __init__(self, _: object) -> None:
        self.lengths: dict[bytes, int] = {}  # Of the histories that had only small messages.
        # For a list's key: the index at which its last read ended, the bytes, and their fields.
        self._windows: dict[bytes, tuple[int, bytes, list[Any]]] = {}
        self._bytes = 0

    def note_small(self, id: bytes, length: int) -> None:
        """Remember that a history has `length` messages, and no large one."""
        if len(self.lengths) >= _LENGTHS:
            self.lengths.clear()
        self.lengths[id] = length

    def decode(self, key: bytes, start: int, packed: list[bytes]) -> list[Message]:
        """The messages that Redis has just sent, from index `start` of the list `key`.

        Each turn reads nearly what the one before did, and decoding costs more than reading. So
        messages whose bytes are the same as last time are made from the same strings.
        """
        if len(packed) < _LEAST_MESSAGES:
            return unpack_all(packed, key)
        old_end, old, fields = self._windows.get(key, (0, b"", []))
        shared = old_end - start
        within = 0 < shared <= min(len(packed), len(fields) // TEXT_FIELDS)
        if not (within and old.endswith(b"".join(packed[:shared]))):
            shared = 0
        # Copying also fetches the strings into the CPU's cache, far sooner than the loop would.
        fields = fields[len(fields) - TEXT_FIELDS * shared :]
        messages = text_messages(fields)
        if shared == len(packed):
            return messages
        new = unpack_all(packed[shared:], key)
        # When full it takes no more. Evicting would cost every read of a large fleet, for no hit.
        if self._bytes - len(old) < _BYTES and (more := text_fields(new)):
            if not self._windows:  # Text that was erased must not stay in an idle process.
                asyncio.get_running_loop().call_later(_SECONDS, self._forget, context=Context())
            joined = b"".join(packed)
            self._windows[key] = start + len(packed), joined, fields + more
            self._bytes += len(joined) - len(old)
        return messages + new

    def _forget(self) -> None:
        self._windows, self._bytes = {}, 0
