"""What an operator does to waiting mail."""

import asyncio

from pydantic_core import to_json

from redstore.errors import InvalidValueError
from redstore.keys import Id, Key, encode_id, identify
from redstore.mailboxes.dead_letters import new_id_prefix
from redstore.mailboxes.message import encode_kind, message_name
from redstore.tasks import replies
from redstore.transport import Script, Transport

_PAUSE = Script("mailboxes/pause")
_PAUSE_KIND = Script("mailboxes/pause_kind")
_STEER = Script("mailboxes/steer")
_SWEEP = Script("mailboxes/sweep_due")


async def pause_kind(transport: Transport, kind: bytes, paused: bool = True) -> None:
    """Pause or resume a kind in every partition."""
    home, partitions = transport.layout.partition(kind), range(transport.layout.partitions)
    await replies(
        [transport.run_in(p, _PAUSE_KIND, kind, int(paused), int(p == home)) for p in partitions]
    )


async def _sweep(transport: Transport, kind: bytes, action: str, *id: bytes) -> int:
    async def through(partition: int) -> int:
        cursor, total = b"0", 0
        while True:
            reply = await transport.run_in(partition, _SWEEP, kind, action, cursor, *id)
            following, count = reply.split()
            total += int(count)
            if following == b"0":
                return total
            cursor = cursor if following == b"again" else following

    return sum(await asyncio.gather(*map(through, range(transport.layout.partitions))))


class Pausing:
    """The part of `Store` that holds mail back."""

    _transport: Transport

    async def pause(self, key: Key | None = None, *, kind: str | None = None) -> None:
        """Have workers leave a conversation, or a kind, alone. Its mail is kept.

        Handlers that are running go on, and `store.turn` is not held back.

        Args:
            key: The conversation. Without it, all those of `kind`.
            kind: The kind of mail. Without it, every kind in `key`.

        Raises:
            InvalidValueError: Neither is given.
        """
        await self._set_paused(key, kind, True)

    async def resume(self, key: Key | None = None, *, kind: str | None = None) -> None:
        """Undo the `pause` with the same arguments, and end any backoff or `Defer` there.

        Args:
            key: The conversation. Without it, all those of `kind`.
            kind: The kind of mail. Without it, every kind in `key`.

        Raises:
            InvalidValueError: Neither is given.
        """
        await self._set_paused(key, kind, False)

    async def _set_paused(self, key: Key | None, kind: str | None, paused: bool) -> None:
        name = b"" if kind is None else encode_kind(kind)
        if key is not None:
            await self._transport.run(_PAUSE, *identify(key), name, int(paused))
            return
        if not name:
            raise InvalidValueError("Pass a conversation's `key`, a `kind`, or both.")
        await pause_kind(self._transport, name, paused)
        if not paused:
            await _sweep(self._transport, name, "resume")


class Mail:
    """`store.mail`: acts on messages that wait or run. `store.inspect` shows them."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def count(self, key: Key, *, kind: str = "default") -> int:
        """Count a mailbox's messages and timers, any that are running included.

        Args:
            key: The conversation.
            kind: Which of its mailboxes.

        Returns:
            Their number.
        """
        id, layout = encode_id(key, "key"), self._transport.layout
        partition = layout.partition(id)
        order = layout.key(partition, b"mail", encode_kind(kind) + b":" + id)
        size: int = await self._transport.read(partition, b"ZCARD", order)
        return size

    async def skip(self, key: Key, message_id: Id | None = None, *, kind: str = "default") -> bool:
        """Make a message or timer a dead letter, and cancel its handler if it is running.

        Args:
            key: The conversation.
            message_id: The message. Without it, the running one, or else the first.
            kind: Which of its mailboxes.

        Returns:
            False if there is no such message.
        """
        return await self._steer(key, message_id, kind, new_id_prefix(encode_id(key, "key")))

    async def run_now(
        self, key: Key, message_id: Id | None = None, *, kind: str = "default"
    ) -> bool:
        """End a message's delay, backoff or `Defer`, or have a timer fire now.

        Args:
            key: The conversation.
            message_id: The message. Without it, the first.
            kind: Which of its mailboxes.

        Returns:
            False if there is no such message.
        """
        return await self._steer(key, message_id, kind, "")

    async def _steer(self, key: Key, id: Id | None, kind: str, dead_prefix: str) -> bool:
        wanted = (b"", b"") if id is None else (to_json(encode_id(id)), message_name(id))
        arguments = encode_id(key, "key"), encode_kind(kind), *wanted, dead_prefix
        return bool(int(await self._transport.run(_STEER, *arguments)))

    async def purge(
        self,
        key: Key | None = None,
        *,
        kind: str = "default",
        timers: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Delete waiting messages for good, and cancel the handlers that have any of them.

        Args:
            key: The conversation. Without it, all those of `kind`.
            kind: The kind of mail.
            timers: Delete timers and schedules too.
            dry_run: Only count them.

        Returns:
            How many were deleted, or would be.
        """
        action = ("count" if dry_run else "purge") + ("+timers" if timers else "")
        only = () if key is None else (encode_id(key, "key"),)
        return await _sweep(self._transport, encode_kind(kind), action, *only)
