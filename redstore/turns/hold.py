"""Taking a turn: wait for the lease, load, run the body, commit."""

import asyncio
from contextlib import AbstractContextManager
from math import inf
from types import TracebackType

from redstore import current, limits, telemetry
from redstore.errors import LeaseLostError, TimedOutError
from redstore.keys import Key, encode_id, identify, show
from redstore.turns.leases import TIMEOUT, Lease
from redstore.turns.turn import Turn, TurnSettings


def timed_out(id: bytes, timeout: float) -> TimedOutError:
    """The error for a body that was cancelled at its timeout."""
    return TimedOutError(
        f"The turn on {show(id)} was cancelled after {timeout:g} s. Pass a longer `timeout`."
    )


class Hold:
    """What a turn and a lock have in common: the wait, the lease and the timeout."""

    _span: AbstractContextManager[object] | None = None

    def __init__(
        self,
        turns: TurnSettings,
        key: Key,
        wait: limits.Duration | None,
        timeout: limits.Duration | None,
    ) -> None:
        self._turns = turns
        self._key = key
        self._id, self._user = identify(key)
        self._wait = inf if wait is None else limits.seconds(wait, "wait", zero=True)
        self._timeout = inf if timeout is None else limits.seconds(timeout, "timeout")

    async def _acquire(self, *, load: bytes) -> list[bytes]:
        transport = self._turns._transport
        queues = self._queues = transport.local(self._turns._queues)
        renewer = self._renewer = queues.renewer
        task = asyncio.current_task(renewer.loop)
        assert task
        current.refuse_reentry(transport, self._id)
        token, slot = await queues.acquire(self._id, self._user, self._wait, load=load)
        lease = self._lease = renewer.hold(Lease(self._id, token, self._user))
        self._cancelling = task.cancelling()
        renewer.enter_body(lease, task, self._timeout)
        current.enter(transport, lease)
        if telemetry.observer:
            self._span = telemetry.observer.span(transport.layout.namespace, "turn", [])
            self._span.__enter__()
        return slot

    def _leave_body(self, error: BaseException | None) -> None:
        """Raise the reason if it was our own cancellation that ended the body."""
        lease = self._lease
        task = lease.task
        lease.leave_body()
        current.leave(lease)
        if self._span:
            self._span.__exit__(type(error) if error else None, error, None)
        ours = lease.ended and task and task.uncancel() <= self._cancelling
        if ours and (error is None or isinstance(error, asyncio.CancelledError)):
            if lease.ended == TIMEOUT:
                raise timed_out(self._id, self._timeout) from error
            raise LeaseLostError(
                f"{show(self._id)} was taken over by another holder, so the body was cancelled. "
                "Keep blocking calls off the event loop, or use a longer `lease`."
            ) from error

    async def _abandon(self, error: BaseException) -> None:
        self._renewer.drop(self._lease)
        await self._renewer.abandon(self._id, self._lease.token, error)


class TurnContext(Hold):
    """`async with store.turn(key) as turn`."""

    def __init__(
        self,
        turns: TurnSettings,
        key: Key,
        wait: limits.Duration | None,
        timeout: limits.Duration | None,
        agent_id: str,
    ) -> None:
        Hold.__init__(self, turns, key, wait, timeout)
        self._agent = b"default" if agent_id == "default" else encode_id(agent_id, "agent_id")

    async def __aenter__(self) -> Turn:
        slot = await self._acquire(load=b"slot")
        try:
            self._turn = Turn(self._turns, self._key, self._lease, slot, self._agent)
        except BaseException as error:
            self._leave_body(error)
            await self._abandon(error)
            raise
        return self._turn

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self._leave_body(error)
            if error is None:
                turn, queues = self._turn, self._queues
                shared = queues.commits.add if queues.is_crowded() else None
                await turn._commits.finish(turn.state, turn.data, [], shared)
                self._renewer.drop(self._lease)
        except BaseException as failure:
            error = failure
            raise
        finally:
            if error is not None:
                try:
                    await self._turn._commits.give_up()
                finally:
                    await self._abandon(error)
