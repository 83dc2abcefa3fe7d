"""A cache of bounded size that threads may share."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Lru(Generic[T]):
    """Keeps the values that were last used, up to `most_bytes`, and the very last in any case."""

    def __init__(self, most_bytes: int) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._room = most_bytes

    def get(self, key: Hashable) -> T | None:
        """The value of a key, if it is still here."""
        with self._lock:
            if found := self._entries.get(key):
                self._entries.move_to_end(key)
        return found[0] if found else None

    def put(self, key: Hashable, value: T, size: int) -> None:
        """Keep a value of `size` bytes. A size of 0 forgets the key."""
        with self._lock:
            self._room += self._entries.pop(key, (None, 0))[1] - size
            if size:
                self._entries[key] = value, size
            while self._room < 0 and len(self._entries) > 1:
                self._room += self._entries.popitem(last=False)[1][1]
