"""Results that outlive an attempt. Each is stored with the first message in hand."""

import asyncio
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

import pydantic  # Its names load on first use.
from pydantic_core import to_json

from redstore import annotations, background, codec, limits
from redstore.errors import InvalidValueError, Reject, TooLargeError
from redstore.keys import encode_id
from redstore.transport import Script, Transport
from redstore.turns.leases import Lease

_READ = Script("turns/read_steps")
_STORE = Script("turns/store_step")


class Steps:
    """A record is the JSON `[scope, name]`, a line feed, and the result as JSON."""

    def __init__(
        self, transport: Transport, lease: Lease, message_ids: Sequence[str], stored: int
    ) -> None:
        self._run = transport.run
        self._lease = lease
        self._size = len(message_ids)
        # A batch that was restarted or split is other work, to which earlier results do not apply.
        self._scope = blake2b(to_json(message_ids), digest_size=8).hexdigest()
        self._stored = self._count = stored
        self._names: set[str] = set()
        self._records: dict[bytes, bytes] | None = None

    async def run(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """See `Turn.step`."""
        name = encode_id(name, "name").decode()
        if name in self._names:
            raise InvalidValueError(f"The step {name!r} ran already. Give each step its own name.")
        if not callable(function):
            raise InvalidValueError("Pass a step's function and its arguments, without calling it.")
        self._names.add(name)
        header = to_json([self._scope, name])
        try:
            returns = annotations.of_result(function)
        except InvalidValueError:  # A library's annotation is not the user's to mend.
            returns = pydantic.JsonValue
        raw = (await self._recorded()).get(header)
        if raw is None:
            if self._count >= limits.STEPS:
                raise TooLargeError(f"The message is at the limit of {limits.STEPS:,} steps.")
            try:
                value = await background.call(function, *args, **kwargs)
            except BaseException:
                self._names.remove(name)  # The handler may try it again.
                raise
            raw = _dump(value, returns, name)
            await self._store(header + b"\n" + raw)
        if returns is None:
            return codec.load_json(raw, self._lease.id)
        return codec.validate(raw, returns, f"The result of the step {name!r}")

    async def _recorded(self) -> dict[bytes, bytes]:
        if self._records is None:
            lease = self._lease
            found = self._stored and await self._run(_READ, lease.id, lease.token, self._stored)
            self._records = dict(record.split(b"\n", 1) for record in found or () if record)
        return self._records

    async def _store(self, record: bytes) -> None:
        if self._size:  # A plain turn has no later attempt.
            lease = self._lease
            self._count += 1
            stored = self._run(_STORE, lease.id, lease.token, self._count, record, self._size)
            stored.add_done_callback(asyncio.Future.exception)
            await asyncio.shield(stored)  # The call was made, so a cancellation must not lose it.


def _dump(value: Any, returns: Any, name: str) -> bytes:
    what = f"The result of the step {name!r}"
    try:
        try:
            raw = codec.dump_json(value, what)
        except InvalidValueError:
            if returns is None:
                raise
            # The annotation can bring back more than JSON, such as a dataclass or a time.
            raw = codec.adapter(returns).dump_json(value, round_trip=True, warnings=False)
            if codec.validate(codec.sized(raw, what), returns, what) != value:
                raise
        if returns is not None:
            codec.validate(raw, returns, what)
        if returns is pydantic.JsonValue and isinstance(value, pydantic.BaseModel):
            raise InvalidValueError(f"{what} is a model. Annotate its function with the class.")
        return raw
    except ValueError as error:
        known = isinstance(error, (InvalidValueError, TooLargeError))
        # A retry would repeat the call, and fail alike.
        raise Reject(str(error) if known else f"{what} does not fit its annotation.") from None
