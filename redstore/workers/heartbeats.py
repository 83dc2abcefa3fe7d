"""Lets operators see which workers live, and what they are running."""

import asyncio
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf

from pydantic_core import from_json, to_json

from redstore import codec, limits
from redstore.errors import RedstoreError
from redstore.transport import Script, Transport
from redstore.turns.leases import CLEANUP_SECONDS
from redstore.workers.loop import WorkerLoop
from redstore.workers.options import Options

_HEARTBEAT = Script("workers/heartbeat")
_LIST = Script("workers/list")
_EVERY_SECONDS = 2.0
_SILENCE_SECONDS = limits.WORKER_SILENCE_MILLIS / 1000
_SHOWN = 100


@dataclass(frozen=True)
class Running:
    """A handler at work: on which conversation and message, and since when."""

    key: str
    message_id: str
    since: datetime


@dataclass(frozen=True)
class WorkerInfo:
    """A live worker, as of its last heartbeat.

    Attributes:
        id: Names this run of it.
        host: Its machine.
        pid: Its process.
        kind: What it serves.
        concurrency: How many handlers it runs at once.
        load: How many conversations it holds.
        running: Its 100 oldest handlers.
        handled: The messages that it has committed.
        failed: The attempts that have failed in it.
        started_at: When it began.
        seen_at: The time of the heartbeat, which comes every two seconds.
    """

    id: str
    host: str
    pid: int
    kind: str
    concurrency: int
    load: int
    running: list[Running]
    handled: int
    failed: int
    started_at: datetime
    seen_at: datetime


class Heartbeat:
    """Reports one run of a worker, from its making until `aclose`."""

    def __init__(self, options: Options, work: WorkerLoop) -> None:
        self._options, self._work = options, work
        self._transport = options.turns._transport
        self._clock = asyncio.get_running_loop().time
        self._id = os.urandom(6).hex()
        self._started, self._answered = self._clock(), -inf
        self._task = self._transport.spawn(self._run())

    def is_fresh(self) -> bool:
        """Whether Redis has answered lately."""
        return self._clock() - self._answered < _SILENCE_SECONDS

    async def _run(self) -> None:
        while True:
            with suppress(RedstoreError):
                await self._transport.run_in(0, _HEARTBEAT, self._id, self._report())
                self._answered = self._clock()
            await asyncio.sleep(_EVERY_SECONDS)

    def _report(self) -> bytes:
        """Times are ages, since only the server's clock counts."""
        work, now = self._work, self._clock()
        running = sorted(
            (job.started - now, job.lease.id, job.turn.message_id)
            for job in work.jobs.values()
            if job.turn
        )
        return to_json(
            {
                "host": socket.gethostname(),
                "pid": os.getpid(),
                "kind": self._options.kind,
                "concurrency": self._options.concurrency,
                "load": len(work.jobs),
                "running": running[:_SHOWN],
                "handled": work.handled,
                "failed": work.failed,
                "started": self._started - now,
            }
        )

    async def aclose(self) -> None:
        """Leave the list, if Redis answers soon."""
        self._task.cancel()
        with suppress(RedstoreError, TimeoutError):
            async with asyncio.timeout(CLEANUP_SECONDS):
                await self._transport.client().flush(0)
                await self._transport.run_in(0, _HEARTBEAT, self._id, b"")


async def live_workers(transport: Transport) -> list[WorkerInfo]:
    """See `Store.workers`."""
    now, flat = await transport.run_in(0, _LIST)
    found = []
    for id, stored in codec.pairs(flat).items():
        micros, _, text = stored.partition(b" ")
        if now - int(micros) <= _SILENCE_SECONDS * 1e6:
            report, seen = from_json(text), codec.load_time(micros)
            report |= {"id": id.decode(), "seen_at": seen}
            report["started_at"] = seen + timedelta(seconds=report["started"])
            report["running"] = [
                Running(key, message_id, seen + timedelta(seconds=since))
                for since, key, message_id in report["running"]
            ]
            found.append(WorkerInfo(**{name: report[name] for name in WorkerInfo.__match_args__}))
    return sorted(found, key=lambda each: (each.kind, each.host, each.pid, each.started_at))
