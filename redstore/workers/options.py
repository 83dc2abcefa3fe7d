"""What a worker was told."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from pydantic_core import to_json

from redstore import limits
from redstore.errors import InvalidValueError
from redstore.limiters import Limiter
from redstore.limits import Duration
from redstore.mailboxes.message import micros
from redstore.turns import Turn, Turns

Payload = TypeVar("Payload")

Handler: TypeAlias = Callable[[Turn, Payload], Awaitable[Any]]
"""`async def handle(turn, payload)`. The payload is validated by its annotation, if it has one."""


@dataclass(frozen=True)
class Batch:
    """Has a worker give its handler a list of one conversation's waiting payloads, in order.

    Attributes:
        quiet: Wait until no message has arrived for this long.
        max_wait: But no longer than this, from the first message.
        max_size: The most payloads in a list.
        restart: A new message cancels the handler, which runs again with the longer list. A run
            that began after `max_wait`, or with a full list, is left to finish.

    Example:
        ```python
        store.worker(answer, batch=Batch(quiet=2, restart=True))
        ```
    """

    quiet: Duration = 0
    max_wait: Duration = 10
    max_size: int = 100
    restart: bool = False

    def __post_init__(self) -> None:
        self._encode()

    def _encode(self) -> bytes:
        if limits.count(self.max_size, "max_size") > limits.MAILBOX_MESSAGES:
            raise InvalidValueError(f"`max_size` can be up to {limits.MAILBOX_MESSAGES:,}.")
        waits = {"quiet": micros(self.quiet, "quiet"), "wait": micros(self.max_wait, "max_wait")}
        return to_json(waits | {"size": self.max_size, "restart": bool(self.restart)})


@dataclass(frozen=True)
class Options:
    """The checked arguments of `Store.worker`. `payload_type` is None for plain JSON."""

    turns: Turns
    handler: Handler[Any]
    payload_type: Any
    kind: bytes
    agent: bytes
    concurrency: int
    max_attempts: int
    timeout: float
    backoff: float
    batch: Batch | None
    limiter: Limiter | None

    @property
    def encoded_batch(self) -> bytes:
        """As lua/workers/batching.lua takes it."""
        return self.batch._encode() if self.batch else b""
