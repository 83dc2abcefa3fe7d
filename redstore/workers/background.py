"""What a worker does beside its handlers: wait for a busy conversation, relay, and send ticks."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from math import inf
from typing import Any, Protocol

from redstore import telemetry
from redstore.errors import RedstoreError
from redstore.keys import show
from redstore.mailboxes import schedules
from redstore.mailboxes.outbox import Outbox, Relays
from redstore.transport import Script
from redstore.turns.leases import RELEASE
from redstore.workers.options import Options
from redstore.workers.wakeups import Wakeups

_TAKE = Script("workers/take")


class Jobs(Protocol):
    """What these tasks need of the worker's loop."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...
    def free(self) -> int: ...
    def start(self, partition: int, token: bytes, claimed: bytes) -> None: ...


class BackgroundTasks:
    """One for each member of `due` that a claim could not make a job of. They take no seat."""

    def __init__(self, options: Options, wakeups: Wakeups, jobs: Jobs) -> None:
        self._transport, self._kind = options.turns._transport, options.kind
        self._batch = options.encoded_batch
        self._queues = self._transport.local(options.turns._queues)
        self._wakeups, self._jobs = wakeups, jobs
        self._tasks: dict[tuple[int, bytes], asyncio.Task[None]] = {}

    def start(self, partition: int, member: bytes) -> bool:
        """Returns whether a task began."""
        what, _, id = member.partition(b":")
        work = {b"mail": self._wait_for_lease, b"outbox": self._relay, b"schedule": self._tick}
        if (partition, member) in self._tasks or what not in work:
            return False
        task = self._tasks[partition, member] = self._jobs.spawn(work[what](partition, id))
        task.add_done_callback(lambda _: self._tasks.pop((partition, member)))
        return True

    def cancel(self) -> None:
        """Cancel each once, so that it can still clean up."""
        for task in self._tasks.values():
            if not task.cancelling():
                task.cancel()

    async def _relay(self, partition: int, id: bytes) -> None:
        outbox = Outbox(partition, self._kind, id)
        await asyncio.shield(self._transport.local(Relays).start(outbox, urgent=True))

    async def _tick(self, partition: int, id: bytes) -> None:
        try:
            await schedules.tick(self._transport, self._kind, id)
        except RedstoreError as error:
            telemetry.warn("A schedule could not tick, and will be tried again", error)
        self._wakeups.look(partition)

    async def _wait_for_lease(self, partition: int, id: bytes) -> None:
        token = b""
        try:
            token, _ = await self._queues.acquire(id, b"", inf, load=b"state")
            if self._jobs.free() <= 0:
                await self._offer(partition, id, token)
            elif claimed := await self._transport.run(_TAKE, id, token, self._kind, self._batch):
                self._jobs.start(partition, token, claimed)
        except RedstoreError as error:
            telemetry.warn(f"The worker could not take {show(id)}, and will try again", error)
            if token:
                await self._queues.renewer.abandon(id, token)
        except asyncio.CancelledError:
            with suppress(RedstoreError):
                await self._transport.client().flush(partition)
                await self._offer(partition, id, token)
            raise

    async def _offer(self, partition: int, id: bytes, token: bytes) -> None:
        """Leave a conversation that we waited for to whichever worker has room."""
        if token:
            await self._transport.run(RELEASE, id, b"0", token)
        await self._transport.run(_TAKE, id, b"", self._kind, b"")
        self._wakeups.look(partition)
