"""Sending to actors, and making the workers that serve them."""

import asyncio
from contextlib import suppress
from hashlib import sha1
from math import inf
from typing import Any

from redstore import codec, limits
from redstore.actors import letters
from redstore.actors.handling import Handler, Handling
from redstore.actors.outbox import SEND
from redstore.actors.turns import Turns
from redstore.actors.worker import Worker
from redstore.errors import HandlerError, InvalidValueError, NotFoundError, TimedOutError
from redstore.keys import Id, Key, encode_id, show
from redstore.wire import Hints, Script

_RESULT = Script("actors/result")
_FIRST_POLL = 0.05
_LONGEST_POLL = 1.0
_RESULT_MARGIN_SECONDS = 60


class Mailboxes:
    """Behind `store.send`, `store.ask` and `store.worker`, which document the calls."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._wire = turns.wire

    async def send(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        delay: limits.Duration | None = None,
        interrupt: bool = False,
        kind: str = "default",
    ) -> bool:
        letter = letters.message(key, payload, id=id, kind=kind, delay=delay, interrupt=interrupt)
        return bool(int(await self._wire.run(SEND, letter.id, *letter)))

    async def ask(
        self, key: Key, payload: Any, *, id: Id | None, timeout: limits.Duration, kind: str
    ) -> Any:
        seconds = limits.seconds(timeout, "timeout")
        keep = round((seconds + _RESULT_MARGIN_SECONDS) * 1000)
        asker = self._wire.link().id
        letter = letters.message(key, payload, id=id, kind=kind, asker=asker, keep_millis=keep)
        self._turns.lines().keeper.refuse_reentry(letter.id, asyncio.current_task())
        name = b"%b:%b:%b" % (letter.name.removeprefix(b"message:"), letter.kind, letter.id)
        topic = b"result:" + sha1(name, usedforsecurity=False).hexdigest().encode()
        ready = asyncio.Event()

        def on_hint(_: bytes) -> None:
            ready.set()

        hints = self._wire.local(Hints)
        hints.listen(topic, on_hint)
        try:
            until = asyncio.get_running_loop().time() + seconds
            new = int(await self._wire.run(SEND, letter.id, *letter))
            if not new:
                ready.set()
            async with asyncio.timeout_at(until):
                outcome = await self._await_outcome(letter, ready)
        except TimeoutError:
            raise TimedOutError(
                f"{show(letter.id)} gave no answer in {seconds:g} s. The message stays in its "
                "mailbox; ask again with the same `id` to get its result."
            ) from None
        finally:
            hints.forget(topic, on_hint)
        if outcome is None and new:
            raise NotFoundError(f"The message for {show(letter.id)} was erased, or its result was.")
        if outcome and outcome.startswith(b"-"):
            raise HandlerError(f"The message for {show(letter.id)} failed: {show(outcome[1:])}")
        if outcome in (None, b"+"):
            return None
        layout = self._wire.layout
        return codec.load_json(
            outcome[1:], layout.key(layout.partition(letter.id), b"result", name)
        )

    async def _await_outcome(self, letter: letters.Letter, ready: asyncio.Event) -> Any:
        pause = _FIRST_POLL
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await ready.wait()
            ready.clear()
            outcome = await self._wire.run(_RESULT, letter.id, letter.kind, letter.name)
            if outcome != b"":
                return outcome
            pause = min(pause * 2, _LONGEST_POLL)

    def worker(
        self,
        handler: Handler,
        *,
        kind: str = "default",
        concurrency: int = 64,
        max_attempts: int = 5,
        timeout: limits.Duration | None = 600,
        backoff: limits.Duration = 0.5,
        agent_id: str = "default",
    ) -> Worker:
        if not callable(handler):
            raise InvalidValueError("`handler` must be an async function of (turn, payload).")
        handling = Handling(
            self._turns,
            handler,
            letters.encode_kind(kind),
            encode_id(agent_id, "agent_id"),
            limits.count(max_attempts, "max_attempts"),
            inf if timeout is None else limits.seconds(timeout, "timeout"),
            limits.seconds(backoff, "backoff", zero=True),
        )
        return Worker(handling, limits.count(concurrency, "concurrency"))
