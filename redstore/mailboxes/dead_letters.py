"""Messages that failed for good. They are kept until someone retries or drops them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from heapq import merge
from itertools import islice
from typing import Any

from redstore import codec, limits
from redstore.errors import CorruptDataError, InvalidValueError
from redstore.keys import Key, Layout, bucket_of, encode_id
from redstore.mailboxes.message import Envelope, open_envelope
from redstore.tasks import replies
from redstore.transport import Script, Transport

_RETRY = Script("mailboxes/retry_dead")
_DROP = Script("mailboxes/drop_dead")
_LETTER_ID = re.compile("[0-9a-f]{16}")
_BATCH = 500


@dataclass(frozen=True)
class DeadLetter:
    """A message or timer that failed for good.

    Attributes:
        id: Names the dead letter.
        key: Its conversation.
        kind: The kind of worker that it was for.
        message_id: The id of the message that it was.
        payload: Its JSON.
        timer: Its name, if it was a timer.
        attempts: How many of them failed.
        error: The last exception's class and text, or another cause.
        failed_at: When it was given up.
        traceback: That of the last exception, or "" if there was none.
    """

    id: str
    key: Key
    kind: str
    message_id: str
    payload: Any
    timer: str | None
    attempts: int
    error: str
    failed_at: datetime
    traceback: str = ""


def new_id_prefix(id: bytes) -> str:
    """The start of dead letters' ids. Its first digits, the bucket, lead to their partition."""
    return f"{bucket_of(id):03x}{os.urandom(5).hex()}"


def bucket_of_letter(id: str) -> int:
    """Raises ValueError for text that is no dead letter's id."""
    if not _LETTER_ID.fullmatch(id):
        raise ValueError
    return int(id[:3], 16)


def indexes(layout: Layout, key: Key | None) -> dict[int, bytes]:
    """By partition, the sorted sets of all dead letters or of one conversation's."""
    if key is None:
        return {each: layout.key(each, b"dead") for each in range(layout.partitions)}
    id = encode_id(key, "key")
    return {layout.partition(id): layout.record(b"failed", id)}


async def read(transport: Transport, wanted: Iterable[tuple[Any, int, bytes]]) -> list[DeadLetter]:
    """The dead letters that still exist, of those given by time, partition and id."""
    found: list[DeadLetter] = []
    keys = ((p, id, transport.layout.key(p, b"dead", id)) for _, p, id in wanted)
    while batch := list(islice(keys, _BATCH)):
        hashes = await replies([transport.read(p, "HGETALL", name) for p, _, name in batch])
        for (_, id, name), flat in zip(batch, hashes, strict=True):
            if flat:
                found.append(_load(id, codec.pairs(flat), name))
    return found


def _load(id: bytes, stored: dict[bytes, bytes], name: bytes) -> DeadLetter:
    try:
        # A message may have died because its envelope was damaged, and must still be listed.
        envelope = Envelope(stored[b"key"].decode(), "", None, None, {})
        with suppress(CorruptDataError):
            envelope = open_envelope(stored[b"key"], stored[b"envelope"], name)
        return DeadLetter(
            id.decode(),
            envelope.key,
            stored[b"kind"].decode(),
            envelope.id,
            envelope.payload,
            envelope.timer,
            int(stored[b"attempts"]),
            stored[b"error"].decode(),
            codec.load_time(stored[b"at"]),
            stored.get(b"traceback", b"").decode(),
        )
    except (KeyError, ValueError):
        raise codec.corrupt(name, "lacks a field, or has one that cannot be read") from None


class DeadLetters:
    """`store.dead_letters`: messages that failed for good, kept until retried or dropped."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._layout = transport.layout

    async def list(self, key: Key | None = None, *, limit: int | None = None) -> list[DeadLetter]:
        """Read dead letters.

        Args:
            key: Only this conversation's.
            limit: At most this many.

        Returns:
            The oldest first.

        Raises:
            CorruptDataError: One of them is damaged.
        """
        names = indexes(self._layout, key)
        last = -1 if limit is None else limits.count(limit, "limit") - 1
        pages = await replies(
            [self._transport.read(p, "ZRANGE", names[p], 0, last, "WITHSCORES") for p in names]
        )
        listed = [
            [(float(at), partition, id) for id, at in codec.pairs(reply).items()]
            for partition, reply in zip(names, pages, strict=True)
        ]
        return await read(self._transport, islice(merge(*listed), limit))

    async def retry(self, letter: DeadLetter | str) -> bool:
        """Put a message back at the end of its mailbox, with its steps and fresh attempts.

        Args:
            letter: The dead letter, or its `id`.

        Returns:
            False if there is no such dead letter.

        Raises:
            TooLargeError: Its mailbox is full.
        """
        return await self._run(_RETRY, letter)

    async def drop(self, letter: DeadLetter | str) -> bool:
        """Delete a dead letter.

        Args:
            letter: The dead letter, or its `id`.

        Returns:
            False if there is no such dead letter.
        """
        return await self._run(_DROP, letter)

    async def _run(self, script: Script, letter: DeadLetter | str) -> bool:
        id = letter.id if isinstance(letter, DeadLetter) else letter
        if not isinstance(id, str):
            raise InvalidValueError("Pass a DeadLetter, or its `id`.")
        if not _LETTER_ID.fullmatch(id):
            return False
        partition = bucket_of_letter(id) % self._layout.partitions
        return bool(int(await self._transport.run_in(partition, script, id)))
