"""Taking a turn: wait in line, load, run the body, commit."""

import asyncio
from contextlib import AbstractContextManager
from math import inf
from types import TracebackType

from redstore import limits, telemetry
from redstore.actors.leases import Keeper, Lease
from redstore.actors.lines import Lines
from redstore.actors.turn import Turn
from redstore.errors import TimedOutError
from redstore.keys import Key, encode_id, identify, show
from redstore.wire import Script, Wire

_BREAK = Script("actors/break")


class Turns:
    """The settings of a store's turns, and each event loop's leases and lines."""

    def __init__(
        self, wire: Wire, lease: float, slot_ttl_millis: int, session_ttl_millis: int
    ) -> None:
        self.wire = wire
        self.slot_ttl = b"%d" % slot_ttl_millis
        self.session_ttl = b"%d" % session_ttl_millis

        def keeper(wire: Wire) -> Keeper:
            return Keeper(wire, lease)

        self._lines = lambda wire: Lines(wire, wire.local(keeper))

    def lines(self) -> Lines:
        """The lines and leases of the running loop."""
        return self.wire.local(self._lines)

    async def break_lease(self, key: Key) -> bool:
        """Take the lease from its holder. Returns whether there was one."""
        return bool(int(await self.wire.run(_BREAK, encode_id(key, "key"))))


def timed_out(id: bytes, timeout: float) -> TimedOutError:
    """The error for a body that was cancelled at its timeout."""
    return TimedOutError(
        f"The turn on {show(id)} was cancelled after {timeout:g} s. Pass a longer `timeout`."
    )


class Hold:
    """What a turn and a lock have in common: the wait, the lease and the timeout."""

    __slots__ = (
        "_cancelling",
        "_id",
        "_keeper",
        "_key",
        "_lease",
        "_span",
        "_timeout",
        "_turns",
        "_user",
        "_wait",
    )

    def __init__(
        self, turns: Turns, key: Key, wait: limits.Duration | None, timeout: limits.Duration | None
    ) -> None:
        self._turns = turns
        self._key = key
        self._id, self._user = identify(key)
        self._wait = inf if wait is None else limits.seconds(wait, "wait", zero=True)
        self._timeout = inf if timeout is None else limits.seconds(timeout, "timeout")
        self._span: AbstractContextManager[object] | None = None

    async def _acquire(self, *, load: bool) -> list[bytes]:
        lines = self._turns.lines()
        keeper = self._keeper = lines.keeper
        task = asyncio.current_task(keeper.loop)
        assert task
        keeper.refuse_reentry(self._id, task)
        token, slot = await lines.acquire(self._id, self._user, self._wait, load=load)
        self._lease = keeper.hold(Lease(self._id, token, task, handler=False))
        self._cancelling = task.cancelling()
        keeper.enter_body(self._lease, task, self._timeout)
        if telemetry.observer:
            self._span = telemetry.observer.span(self._turns.wire.layout.namespace, "turn")
            self._span.__enter__()
        return slot

    def _leave_body(self, error: BaseException | None) -> None:
        """Raise TimedOutError if it was our own cancellation that ended the body."""
        lease = self._lease
        task = lease.task
        lease.leave_body()
        if self._span:
            self._span.__exit__(type(error) if error else None, error, None)
        ours = lease.ended and task and task.uncancel() <= self._cancelling
        if ours and (error is None or isinstance(error, asyncio.CancelledError)):
            raise timed_out(self._id, self._timeout) from error

    async def _abandon(self, error: BaseException) -> None:
        self._keeper.drop(self._lease)
        await self._keeper.abandon(self._id, self._lease.token, error)


class TurnContext(Hold):
    """`async with store.turn(key) as turn`."""

    __slots__ = ("_agent", "_turn")

    def __init__(
        self,
        turns: Turns,
        key: Key,
        wait: limits.Duration | None,
        timeout: limits.Duration | None,
        agent_id: str,
    ) -> None:
        Hold.__init__(self, turns, key, wait, timeout)
        self._agent = encode_id(agent_id, "agent_id")

    async def __aenter__(self) -> Turn:
        slot = await self._acquire(load=True)
        try:
            self._turn = Turn(self._turns, self._key, self._lease, slot, self._agent)
        except BaseException as error:
            self._leave_body(error)
            await self._abandon(error)
            raise
        return self._turn

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self._leave_body(error)
            if error is None:
                await self._turn._finish()
                self._keeper.drop(self._lease)
        except BaseException as failure:
            error = failure
            raise
        finally:
            if error is not None:
                self._turn._ended = True
                await self._abandon(error)
