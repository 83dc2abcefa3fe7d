"""One run of a worker: claims work while there is room for it, and winds down when told to."""

import asyncio
from collections.abc import Coroutine
from contextvars import copy_context
from functools import partial
from math import inf
from typing import Any

from redstore import telemetry
from redstore.codec import ABSENT
from redstore.errors import ConfigurationError
from redstore.keys import show
from redstore.transport import Script
from redstore.transport.groups import LARGEST_GROUP, Group, Groups
from redstore.turns.commit import STORED
from redstore.workers.background import BackgroundTasks
from redstore.workers.grants import Grants
from redstore.workers.handling import Job
from redstore.workers.options import Options
from redstore.workers.seats import POLL_SECONDS, Neighbours, Room
from redstore.workers.wakeups import Wakeups

_EXCHANGE = Script("workers/exchange")
_CLAIMS_IN_BACKLOG = 4
# A claim on a partition that is being moved must not keep the room that it asked for.
_RESERVE_SECONDS = 0.25
_PAUSE_SECONDS = 0.5
_WIND_DOWN_SECONDS = 5.0
_STOPPED = b"stopped"


class WorkerLoop:
    """The tasks and counts of a running worker."""

    def __init__(self, options: Options, *, until_idle: bool) -> None:
        self._options = options
        self._until_idle = until_idle
        transport = self._transport = options.turns._transport
        self._renewer = transport.local(options.turns._queues).renewer
        self._loop = self._renewer.loop
        self._context = copy_context()
        self._renewer.listen()
        self._wakeups = Wakeups(transport, options.kind, self._start_claims)
        self._room = Room(options, transport.local(Neighbours), self._wakeups.wake)
        renewer = self._renewer
        self._identity = options.kind, renewer.millis, renewer.holder, options.encoded_batch
        self._tasks: set[asyncio.Task[None]] = set()
        self._grants = options.limiter and Grants(transport, options.limiter, self._wakeups.wake)
        self._limited: set[Job] = set()  # The job that waits for a grant, if any.
        # The exchanges that only claim: how many seats each has reserved, and until when.
        self._claims: dict[Group, tuple[int, float]] = {}
        self._groups = Groups(transport, self._send_commits)
        self._exchanges = self._rotation = 0
        self._backlogs = [False] * transport.layout.partitions
        self._background = BackgroundTasks(options, self._wakeups, self)
        self._worked = self._over = False
        self._retry_at = 0.0
        self._stop_at = inf
        self._failure: BaseException | None = None
        self.jobs: dict[tuple[bytes, bytes], Job] = {}  # By conversation and token.
        self.handled = self.failed = 0
        self.troubled = False  # Whether Redis refused the last exchange.

    @property
    def stopping(self) -> bool:
        """Whether it claims no more."""
        return self._stop_at < inf

    def stop(self, grace: float) -> None:
        """Claim no more, and cancel the handlers that are still running after `grace`."""
        self._stop_at = min(self._stop_at, self._loop.time() + grace)
        for job in self._limited:
            job.lease.end(_STOPPED)
        self._wakeups.wake()

    def runs_current_task(self) -> bool:
        """Whether the caller is one of our handlers, which must not wait for our end."""
        return asyncio.current_task() in self._tasks

    async def run(self) -> None:
        """Serve until stopped, cancelled or, if so asked, idle."""
        try:
            while not self.stopping:
                wake_at = self._start_claims()
                if self._until_idle and not self._is_busy():
                    if self._retry_at > self._loop.time():
                        wake_at = min(wake_at, self._retry_at)
                    elif self._worked:
                        self._worked = False
                        self._wakeups.look_everywhere()
                    else:
                        return
                await self._wakeups.wait(wake_at)
            self._background.cancel()
            while (self._tasks or self._exchanges) and self._loop.time() < self._stop_at:
                await self._wakeups.wait(self._stop_at)
        finally:
            await self._wind_down()
        if self._failure:
            raise self._failure

    async def _wind_down(self) -> None:
        self._stop_at = 0
        self._wakeups.close()
        if self._grants:
            self._grants.close()
        try:
            self._background.cancel()
            for job in self.jobs.values():
                job.lease.end(_STOPPED)
            limit = self._loop.time() + _WIND_DOWN_SECONDS
            while (self._tasks or self._exchanges) and self._loop.time() < limit:
                await self._wakeups.wait(limit)
        finally:
            for task in self._tasks:
                task.cancel()
            self._over = True

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task that the worker waits for when it stops."""
        # Not the current context, which may be that of the handler whose commit claimed this.
        task = self._loop.create_task(work, context=self._context.copy())
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._wake_if_needed()
        if not task.cancelled() and (failure := task.exception()):
            self._end_with(failure)

    def _wake_if_needed(self) -> None:
        """After a task or a claim has ended: there may be room for waiting work, or none left."""
        over = not self._tasks and (self._until_idle or self.stopping)
        if over or (self._wakeups.any_ready() and self.free() > 0):
            self._wakeups.wake()

    def _end_with(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self.stop(0)

    def _is_busy(self) -> bool:
        waiting = self._on_trial() or (self._grants and self._grants.waiting)
        return bool(self._tasks or self._exchanges or waiting)

    def _on_trial(self) -> bool:
        return self._room.neighbours.on_trial()

    def free(self) -> int:
        """How many more jobs it may claim."""
        free = self._options.concurrency - len(self.jobs) + self._room.vacant()
        if self._grants:
            free = min(free, 0 if self._limited or self._grants.waiting else 1)
        return free

    def _start_claims(self) -> float:
        """Share the free room among the partitions that have work. Returns when to look again."""
        now, moments = self._loop.time(), self._wakeups.moments
        if self.stopping or self._on_trial():
            return now + POLL_SECONDS
        free = self.free() - sum(most for most, until in self._claims.values() if until > now)
        ready = [partition for partition, moment in enumerate(moments) if moment <= now]
        # Those that have waited longest for a claim go first.
        ready.sort(key=lambda partition: (partition - self._rotation) % len(moments))
        share = min(max(free // max(len(ready), 1), 1), LARGEST_GROUP)
        for partition in ready:
            # With several small claims under way, Redis works on one while we handle another.
            allowed = _CLAIMS_IN_BACKLOG if self._backlogs[partition] else 1
            allowed -= sum(claim.partition == partition for claim in self._claims)
            while allowed > 0 and free > 0:
                claim, most = Group(self._transport, partition), min(share, free)
                self._claims[claim] = most, now + _RESERVE_SECONDS
                moments[partition], self._rotation = inf, partition + 1
                self._send(claim, most)
                allowed, free = allowed - 1, free - most
        later = [*moments, *(until for _, until in self._claims.values())]
        return min([*(moment for moment in later if moment > now), self._room.watch(now, free)])

    def _commit(self, arguments: list[bytes]) -> asyncio.Future[int]:
        # With no other job at work, there is nothing to wait for.
        return self._groups.add(arguments, len(self.jobs))

    def _send_commits(self, group: Group) -> None:
        """The same call fills the seats that they leave, unless another partition waits."""
        held_back = self.stopping or self._grants or self._on_trial()
        if held_back or self._wakeups.any_ready(besides=group.partition):
            self._send(group, 0)
        else:
            self._send(group, max(len(group.calls) + min(self.free(), 0), 0))

    def _send(self, group: Group, most: int) -> None:
        """Run lua/workers/exchange.lua, for some commits and up to `most` new jobs."""
        recheck = b"1" if most and self._wakeups.take_recheck(group.partition) else b"0"
        self._exchanges += 1
        group.run(_EXCHANGE, (*self._identity, most, recheck), self._on_exchanged)

    def _on_exchanged(self, group: Group, reply: Any) -> None:
        partition, self.troubled = group.partition, isinstance(reply, BaseException)
        self._exchanges -= 1
        self._backlogs[partition] = False
        if self.troubled:
            self._on_refused(group, reply)
        else:
            self._on_answered(group, reply)
        if not group.calls:
            self._claims.pop(group, None)
            self._wake_if_needed()

    def _on_answered(self, group: Group, reply: list[Any]) -> None:
        partition = group.partition
        now, next_at, outcomes, token, gathering, hidden, *claimed = reply
        for each in claimed:  # First, so that the old jobs tidy up while Redis is at work again.
            if ABSENT in each:
                self.start(partition, token, each)
            elif not self.stopping:
                self._worked |= self._background.start(partition, each)
        group.answer(outcomes)
        for commit, outcome in zip(group.calls.values(), outcomes, strict=True):
            if outcome == STORED:  # Its seat is free, though its task has yet to end.
                self.jobs.pop((commit[0], commit[1]), None)
        self._wakeups.learn(partition, now, next_at, recheck=hidden)
        if gathering:
            self._expect_retry((gathering - now) / 1e6)
        self._backlogs[partition] = 0 < next_at <= now

    def _on_refused(self, group: Group, error: BaseException) -> None:
        self._wakeups.look(group.partition, self._loop.time() + _PAUSE_SECONDS)
        if group.calls:
            return
        if self._until_idle or isinstance(error, ConfigurationError):
            self._end_with(error)
        else:
            telemetry.warn("The worker could not claim, and will try again", error)

    def _expect_retry(self, seconds: float) -> None:
        self._retry_at = max(self._retry_at, self._loop.time() + seconds + 0.002)
        self._worked = True

    def start(self, partition: int, token: bytes, claimed: bytes) -> None:
        """Handle a job that Redis has given it."""
        if self._over:
            return  # Its lease runs out.
        job = Job(self._options, self._renewer, self._room, token, claimed)
        self.jobs[job.lease.id, token] = job
        self._renewer.hold(job.lease)
        self.spawn(self._handle(partition, job))
        if self._options.limiter:
            self._limited.add(job)
        if self._loop.time() >= self._stop_at:
            job.lease.end(_STOPPED)

    async def _await_grant(self, grants: Grants, job: Job) -> bool:
        try:
            return await grants.take()
        finally:
            self._limited.discard(job)
            self._wakeups.wake()

    async def _handle(self, partition: int, job: Job) -> None:
        grant = partial(self._await_grant, self._grants, job) if self._grants else None
        try:
            await job.run(self._commit, grant)
        finally:
            self._renewer.drop(job.lease)
            self.jobs.pop((job.lease.id, job.lease.token), None)
            self._limited.discard(job)
            self._worked = True
            if job.outcome == "handled":
                self.handled += job.count
            else:
                self.failed += job.outcome == "failed"
                self._expect_retry(job.retry_in)
                self._wakeups.look(partition)
            if telemetry.observer and job.started:
                namespace, kind = self._transport.layout.namespace, show(self._options.kind)
                seconds = self._loop.time() - job.started
                telemetry.observer.attempted(namespace, kind, job.count, seconds, job.outcome)
