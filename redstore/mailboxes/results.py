"""Waits for the outcome of a message. See lua/mailboxes/results.lua."""

import asyncio
from hashlib import sha1
from typing import Any, Self

from redstore import codec
from redstore.errors import HandlerError
from redstore.keys import show
from redstore.mailboxes import message
from redstore.tasks import woken
from redstore.transport import Notifications, Script, Transport

_RESULT = Script("mailboxes/result")
_FIRST_POLL = 0.05
_LONGEST_POLL = 1.0


def read_outcome(transport: Transport, sent: message.Delivery) -> asyncio.Future[bytes | None]:
    """b"+<JSON>", b"+" or b"-<error>"; b"" while the message waits; None if nothing is kept."""
    return transport.run(_RESULT, sent.id, sent.kind, sent.name)


class Answer:
    """Listens for a message's outcome, from before it is sent."""

    def __init__(self, transport: Transport, delivery: message.Delivery) -> None:
        self._transport = transport
        self._delivery = kind, id, _, name, _ = delivery
        result = b"%b:%b:%b" % (name.removeprefix(message.MESSAGE), kind, id)
        self._partition = transport.layout.partition(id)
        self._key = transport.layout.key(self._partition, b"result", result)
        self._topic = b"result:" + sha1(result, usedforsecurity=False).hexdigest().encode()
        self._woken = asyncio.Event()
        self._reading: asyncio.Future[bytes | None] | None = None

    def __enter__(self) -> Self:
        self._notifications = self._transport.local(Notifications)
        self._notifications.listen(self._topic, self._wake)
        return self

    def __exit__(self, *error: object) -> None:
        self._notifications.forget(self._topic, self._wake)
        if self._reading and not self._reading.cancel():
            self._reading.exception()  # Keeps asyncio from logging it.

    def _wake(self, kept: bytes) -> None:
        if kept and not self._reading and not self._transport.closed:
            self._reading = self._transport.read(self._partition, b"GET", self._key)
        self._woken.set()

    async def outcome(self, *, new: bool) -> bytes | None:
        """As `read_outcome`, once the message no longer waits."""
        loop, pause = asyncio.get_running_loop(), _FIRST_POLL if new else 0
        while True:
            await woken(self._woken, loop.time() + pause)
            reading, self._reading = self._reading, None
            outcome: bytes | None = await reading if reading else None
            outcome = outcome or await read_outcome(self._transport, self._delivery)
            if outcome != b"":
                return outcome
            pause = min(max(pause * 2, _FIRST_POLL), _LONGEST_POLL)

    def value(self, outcome: bytes | None, returns: Any) -> Any:
        """What the handler returned, as the type `returns` unless that is None."""
        name = show(self._delivery.id)
        if outcome and outcome.startswith(b"-"):
            raise HandlerError(f"The message for {name} failed: {show(outcome[1:])}")
        raw = (outcome or b"")[1:] or b"null"
        if returns is None:
            return codec.load_json(raw, self._key)
        return codec.validate(raw, returns, f"The answer of {name}")
