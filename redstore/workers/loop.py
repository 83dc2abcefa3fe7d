"""One run of a worker: claims work while there is room for it, and winds down when told to."""

import asyncio
from collections.abc import Coroutine
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from math import inf
from random import getrandbits
from typing import Any

from redstore import telemetry
from redstore.codec import ABSENT
from redstore.errors import ConfigurationError, RedstoreError
from redstore.keys import show
from redstore.transport import Script
from redstore.transport.scripts import Argument
from redstore.workers.background import BackgroundTasks
from redstore.workers.grants import Grants
from redstore.workers.handling import Job
from redstore.workers.options import Options
from redstore.workers.seats import POLL_SECONDS, Neighbours, Room
from redstore.workers.wakeups import Wakeups

_EXCHANGE = Script("workers/exchange")
_LARGEST_EXCHANGE = 16
_LARGEST_SHARED_COMMIT = 64_000
_CLAIMS_IN_BACKLOG = 4
# A claim on a partition that is being moved must not keep the room that it asked for.
_RESERVE_SECONDS = 0.25
_PAUSE_SECONDS = 0.5
_WIND_DOWN_SECONDS = 5.0
_STOPPED = b"stopped"


@dataclass(eq=False, slots=True)
class _Exchange:
    """A call of lua/workers/exchange.lua, which keeps room for `most` jobs until `until`."""

    partition: int
    most: int = 0
    until: float = 0
    commits: list[tuple[asyncio.Future[bool], list[bytes], Job]] = field(default_factory=list)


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
        self._wakeups = Wakeups(transport, options.kind)
        self._room = Room(options, transport.local(Neighbours), self._wakeups.wake)
        renewer = self._renewer
        self._identity = options.kind, renewer.millis, renewer.holder, options.encoded_batch
        self._tasks: set[asyncio.Task[None]] = set()
        self._grants = options.limiter and Grants(transport, options.limiter, self._wakeups.wake)
        self._limited: set[Job] = set()  # The job that waits for a grant, if any.
        self._claims: set[_Exchange] = set()
        self._filling: dict[int, _Exchange] = {}
        self._exchanges = self._rotation = 0
        self._backlogs = [False] * transport.layout.partitions
        self._background = BackgroundTasks(options, self._wakeups, self)
        self._worked = self._over = False
        self._retry_at = 0.0
        self._stop_at = inf
        self._failure: BaseException | None = None
        self.jobs: set[Job] = set()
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
            for job in self.jobs:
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

    def free(self, reserved: int = 0) -> int:
        """How many more jobs it may claim."""
        free = self._options.concurrency - len(self.jobs) + self._room.vacant()
        if self._grants:
            free = min(free, 0 if self._limited or self._grants.waiting else 1)
        return free - reserved

    def _start_claims(self) -> float:
        """Share the free room among the partitions that have work. Returns when to look again."""
        now, moments = self._loop.time(), self._wakeups.moments
        if self._on_trial():
            return now + POLL_SECONDS
        reserved = [claim for claim in self._claims if claim.until > now]
        free = self.free(sum(claim.most for claim in reserved))
        ready = [partition for partition, moment in enumerate(moments) if moment <= now]
        # Those that have waited longest for a claim go first.
        ready.sort(key=lambda partition: (partition - self._rotation) % len(moments))
        share = min(max(free // max(len(ready), 1), 1), _LARGEST_EXCHANGE)
        for partition in ready:
            # With several small claims under way, Redis works on one while we handle another.
            allowed = _CLAIMS_IN_BACKLOG if self._backlogs[partition] else 1
            allowed -= sum(claim.partition == partition for claim in self._claims)
            while allowed > 0 and free > 0:
                claim = _Exchange(partition, min(share, free), now + _RESERVE_SECONDS)
                self._claims.add(claim)
                reserved.append(claim)
                moments[partition], self._rotation = inf, partition + 1
                self._send(claim)
                allowed, free = allowed - 1, free - claim.most
        later = [moment for moment in moments if moment > now]
        return min([*later, *(claim.until for claim in reserved), self._room.watch(now, free)])

    def _commit(self, partition: int, job: Job, arguments: list[bytes]) -> asyncio.Future[bool]:
        """Store a commit with the others of this pass of the event loop."""
        stored: asyncio.Future[bool] = self._loop.create_future()
        if sum(map(len, arguments)) > _LARGEST_SHARED_COMMIT:
            stored.set_result(False)
            return stored
        exchange = self._filling.get(partition) or _Exchange(partition)
        self._filling[partition] = exchange
        exchange.commits.append((stored, arguments, job))
        # With no other job at work, there is nothing to wait for.
        if len(exchange.commits) in (_LARGEST_EXCHANGE, len(self.jobs)):
            self._send_commits(exchange)
        elif len(exchange.commits) == 1:
            self._loop.call_soon(self._send_commits, exchange)
        return stored

    def _send_commits(self, exchange: _Exchange) -> None:
        """The same call fills the seats that they leave, unless another partition waits."""
        partition = exchange.partition
        if self._filling.get(partition) is not exchange:
            return
        del self._filling[partition]
        exchange.commits = [each for each in exchange.commits if not each[0].done()]
        if not (
            self.stopping
            or self._options.limiter
            or self._on_trial()
            or self._wakeups.any_ready(besides=partition)
        ):
            exchange.most = max(len(exchange.commits) + min(self.free(), 0), 0)
        self._send(exchange)

    def _send(self, exchange: _Exchange) -> None:
        partition, most, commits = exchange.partition, exchange.most, exchange.commits
        recheck = most > 0 and self._wakeups.take_recheck(partition)
        newest = (most + getrandbits(1)) // 2
        arguments: list[Argument] = [*self._identity, most, newest, b"1" if recheck else b"0"]
        for _, commit, _ in commits:
            arguments.append(len(commit))
            arguments += commit
        # With many partitions the calls are small, and are better sent together.
        apart = self._transport.layout.partitions == 1 or len(commits) > _LARGEST_EXCHANGE // 2
        self._exchanges += 1
        then = partial(self._on_exchanged, exchange)
        try:
            self._transport.run_in(partition, _EXCHANGE, *arguments, apart=apart, then=then)
        except RedstoreError as error:  # The store is closed.
            self._loop.call_soon(self._on_refused, exchange, error)

    def _on_exchanged(self, exchange: _Exchange, call: asyncio.Future[Any]) -> None:
        if error := call.exception():
            self._on_refused(exchange, error)
            return
        partition, self.troubled = exchange.partition, False
        now, next_at, outcomes, token, gathering, hidden, *claimed = call.result()
        for each in claimed:  # First, so that the old jobs tidy up while Redis is at work again.
            if ABSENT in each:
                self.start(partition, token, each)
            elif not self.stopping:
                self._worked |= self._background.start(partition, each)
        for (stored, _, job), outcome in zip(exchange.commits, outcomes.decode(), strict=True):
            if outcome == "1":
                self.jobs.discard(job)
            if not stored.done():
                stored.set_result(outcome == "1")
        self._wakeups.learn(partition, now, next_at, recheck=hidden)
        if gathering:
            self._expect_retry((gathering - now) / 1e6)
        self._end_exchange(exchange, backlog=0 < next_at <= now)

    def _end_exchange(self, exchange: _Exchange, *, backlog: bool) -> None:
        self._exchanges -= 1
        self._backlogs[exchange.partition] = backlog
        if not exchange.commits:
            self._claims.discard(exchange)
            self._wake_if_needed()

    def _on_refused(self, exchange: _Exchange, error: BaseException) -> None:
        self.troubled = True
        self._end_exchange(exchange, backlog=False)
        for stored, *_ in exchange.commits:
            if not stored.done():
                stored.set_exception(type(error)(*error.args))
        self._wakeups.look(exchange.partition, self._loop.time() + _PAUSE_SECONDS)
        if exchange.commits:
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
        self.jobs.add(job)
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
            await job.run(partial(self._commit, partition, job), grant)
        finally:
            self._renewer.drop(job.lease)
            self.jobs.discard(job)
            self._limited.discard(job)
            self._worked = True
            if job.outcome == "handled":
                self.handled += job.count
            else:
                self.failed += job.outcome == "failed"
                self._expect_retry(job.retry_in)
                self._wakeups.look(partition)
            if telemetry.observer and job.started:
                namespace, seconds = (
                    self._transport.layout.namespace,
                    self._loop.time() - job.started,
                )
                kind = show(self._options.kind)
                telemetry.observer.attempted(namespace, kind, job.count, seconds, job.outcome)
