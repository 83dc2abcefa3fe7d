"""One job, from its claim to its acknowledgement, its retry or its dead letter."""

import asyncio
import random
import traceback
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

from pydantic_core import from_json, to_json

from redstore import codec, current, limits, telemetry
from redstore.errors import (
    ConfigurationError,
    CorruptDataError,
    InvalidValueError,
    LeaseLostError,
    OutcomeUnknownError,
    RedstoreError,
    Reject,
    TimedOutError,
    TooLargeError,
    UnavailableError,
)
from redstore.keys import identify, show
from redstore.mailboxes.dead_letters import new_id_prefix
from redstore.mailboxes.message import Envelope, open_envelope
from redstore.telemetry import log
from redstore.transport import Script
from redstore.turns import Turn
from redstore.turns.commit import Shared
from redstore.turns.hold import timed_out
from redstore.turns.leases import TIMEOUT, Lease, Renewer
from redstore.workers import blame
from redstore.workers.blame import Verdict
from redstore.workers.options import Options
from redstore.workers.seats import POLL_SECONDS, Room, Seat

FAIL = Script("workers/fail")
_BEGIN_TRIAL = Script("workers/begin_trial")
_ERROR_CHARACTERS, _TRACEBACK_CHARACTERS = 2000, 16_000
_SAFE_TO_LOG = ConfigurationError, CorruptDataError, TimedOutError, UnavailableError
_NO_SPAN = nullcontext()
_CRASHED = "it killed its worker, or blocked it past the lease, even when it ran alone"

# Waits for the worker's limiter, or gives False.
Grant: TypeAlias = Callable[[], Awaitable[bool]]


class Defer(Exception):
    """Raise it in a handler to get the same message again later, without using an attempt.

    The message keeps its place, so the rest of its mailbox waits too.

    Args:
        seconds: How long to wait.
    """

    def __init__(self, seconds: limits.Duration) -> None:
        super().__init__(seconds)
        self.seconds = limits.seconds(seconds, "seconds", zero=True)


class Job:
    """The items of one claim, and the lease that they came with."""

    turn: Turn | None = None
    _refused = False  # Whether Redis told the handler that its lease was lost.
    started = 0.0  # The loop's time when the handler was called.
    outcome: telemetry.Outcome = "returned"
    retry_in = 0.0  # How long `run_until_idle` must wait for it.

    def __init__(
        self, options: Options, renewer: Renewer, room: Room, token: bytes, claimed: bytes
    ) -> None:
        """`claimed` is a job of lua/workers/taking.lua."""
        id, counts, notes, *parts = claimed.split(codec.ABSENT)
        self._attempt, count, slot_size = map(int, counts.split())
        self._envelopes, self._slot = parts[:count], parts[count:]
        self._damaged = len(self._slot) != slot_size
        self._options = options
        self._renewer = renewer
        self._room = room
        self._notes: dict[str, Any] = from_json(notes) if notes else {}
        self._crashes = blame.crashes(self._attempt, self._notes)
        self.lease = Lease(id, token)
        self.lease.seat = Seat(room, self._crashes)

    @property
    def count(self) -> int:
        """How many messages the attempt concerns."""
        return len(self.turn.message_ids if self.turn else self._envelopes)

    async def run(self, shared: Shared, grant: Grant | None) -> None:
        """Handle the job and give up its lease."""
        crashes, apart = self._crashes, self._crashes >= blame.APART
        try:
            if apart and len(self._envelopes) > 1:
                await self._fail(blame.split(self._attempt, crashes))
            elif apart and blame.is_guilty(self._notes, self._options.max_attempts):
                await self._give_up(self._attempt - 1, _CRASHED)
            elif self._room.neighbours.admit(crashes):
                await self._attempt_once(shared, grant)
            else:
                self.retry_in = POLL_SECONDS * random.uniform(1, 2)
                await self._fail(blame.unused(self._attempt, self.retry_in, ran=False))
        except RedstoreError as error:
            telemetry.warn("Messages wait for their leases to run out", error)

    async def _attempt_once(self, shared: Shared, grant: Grant | None) -> None:
        committing = False
        try:
            turn, result = await self._call_handler(grant)
            committing = True
            ack = [b"workers/ack", b"2", b"%d" % len(turn.message_ids), result]
            turn._commits.renews = not turn.timer  # A message shows that the chat is active.
            await turn._commits.finish(turn.state, turn.data, ack, shared)
            self.outcome = "handled"
        except (Exception, asyncio.CancelledError) as error:
            await self._recover(error, committing)

    async def _call_handler(self, grant: Grant | None) -> tuple[Turn, bytes]:
        lease, renewer, options = self.lease, self._renewer, self._options
        if lease.ended:
            raise asyncio.CancelledError
        task = lease.task = asyncio.current_task(renewer.loop)
        try:
            await lease.seat.take()
            if grant or self._crashes >= blame.ON_TRIAL:
                await self._wait_to_start(grant)
            self.started = renewer.loop.time()
            envelopes, payload = self._open()
            turn = self._begin_turn(envelopes)
            renewer.enter_body(lease, task, options.timeout)
            current.enter(options.turns._transport, lease)
            with self._span(envelopes) if telemetry.observer else _NO_SPAN:
                running = options.handler(turn, payload)
                if not hasattr(running, "__await__"):
                    raise Reject("The handler is not async. Use `async def`, or redstore.sync.")
                value = await running
            if lease.ended:  # It swallowed the cancellation.
                raise asyncio.CancelledError
        finally:
            lease.leave_body()
            lease.seat.end()
            if lease.ended and task:
                task.uncancel()
        return turn, b"" if value is None else _dump_result(value, envelopes)

    async def _wait_to_start(self, grant: Grant | None) -> None:
        lease, options = self.lease, self._options
        if self._crashes >= blame.ON_TRIAL:
            await self._room.neighbours.make_way(lease.seat)
        if grant and not await grant():
            raise Defer(0)
        if self._crashes >= blame.ON_TRIAL:
            number = self._notes.get("trials", 0) + 1
            await options.turns._transport.run(_BEGIN_TRIAL, lease.id, lease.token, number)

    def _open(self) -> tuple[list[Envelope], Any]:
        """The envelopes and the handler's payload. A batch ends before a message that is bad."""
        id, options = self.lease.id, self._options
        envelopes: list[Envelope] = []
        payloads = []
        if self._damaged:
            raise codec.corrupt(b"The slot or the mailbox of " + id, "holds bytes that are no text")
        for raw in self._envelopes:
            try:
                envelope = open_envelope(id, raw, b"The mailbox of " + id)
                payloads.append(self._validate(envelope))
            except (CorruptDataError, Reject):
                del self._envelopes[max(len(envelopes), 1) :]
                if envelopes:
                    break
                raise
            envelopes.append(envelope)
        return envelopes, payloads if options.batch else payloads[0]

    def _validate(self, envelope: Envelope) -> Any:
        wanted = self._options.payload_type
        if wanted is None or (envelope.timer and envelope.payload is None):
            return envelope.payload
        try:
            return codec.validate(to_json(envelope.payload), wanted, "The payload")
        except InvalidValueError as error:
            raise Reject(*error.args) from None

    def _begin_turn(self, envelopes: list[Envelope]) -> Turn:
        first, lease, options = envelopes[0], self.lease, self._options
        lease.user = identify(first.key)[1]
        turn = Turn(options.turns, first.key, lease, self._slot, options.agent, options.kind)
        if not lease.user:  # What it sends on belongs to whoever sent it here.
            lease.user = first.fields.get("owner", "").encode()
        turn.message_id, turn.attempt, turn.timer = first.id, self._attempt, first.timer
        turn.message_ids = [each.id for each in envelopes]
        turn._stored_steps = self._notes.get("steps", 0), len(envelopes)
        self.turn = turn
        return turn

    def _span(self, envelopes: list[Envelope]) -> Any:
        assert telemetry.observer
        namespace, kind = self._options.turns._transport.layout.namespace, self._options.kind
        traces = [each.fields["trace"] for each in envelopes if "trace" in each.fields]
        attributes: dict[str, Any] = {"kind": show(kind), "attempt": self._attempt}
        return telemetry.observer.span(namespace, "handle", traces, **attributes)

    async def _recover(self, error: BaseException, committing: bool) -> None:
        lease, task = self.lease, asyncio.current_task()
        while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]  # From a TaskGroup.
        self._refused = isinstance(error, LeaseLostError)
        if self.turn:
            await self.turn._commits.give_up()
        if lease.ended == TIMEOUT:
            await self._use_attempt(timed_out(lease.id, self._options.timeout), error)
        elif lease.ended:
            await self._fail(blame.unused(self._attempt, ran=False))
        elif isinstance(error, Defer):
            await self._fail(blame.unused(self._attempt, error.seconds, ran=bool(self.started)))
        elif isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            await self._renewer.abandon(lease.id, lease.token)
            raise error
        elif committing and isinstance(error, LeaseLostError):
            pass  # It is the new holder's business.
        elif not self.started or self._is_outage(error):
            telemetry.warn("Messages wait for Redis", error)
            self.retry_in = self._options.backoff
            await self._fail(blame.unused(self._attempt, self.retry_in, ran=bool(self.started)))
        else:
            await self._use_attempt(error, error)

    def _is_outage(self, error: BaseException) -> bool:
        """Whether this store's own Redis failed the handler or its commit."""
        failed_at = self._options.turns._transport.client().unavailable_at
        return (
            isinstance(error, (UnavailableError, OutcomeUnknownError)) and failed_at >= self.started
        )

    async def _use_attempt(self, error: BaseException, raised: BaseException) -> None:
        """`raised` is what ended the handler, and shows where it was."""
        options, failures = self._options, self._notes.get("failures", 0) + 1
        text = traceback.format_exception_only(error)[0].strip()[:_ERROR_CHARACTERS]
        text = text.removeprefix("redstore.errors.")
        if failures < options.max_attempts and not isinstance(error, Reject):
            verdict = blame.retry(self._attempt, failures, options.backoff)
            counted = await self._fail(verdict, text)
            self.retry_in = counted * verdict.delay / 1e6
        elif len(self._envelopes) > 1:
            counted = await self._fail(blame.split(self._attempt, 0))
        else:
            trace = "".join(traceback.format_exception(raised))[-_TRACEBACK_CHARACTERS:]
            counted = await self._give_up(failures, text, trace)
        if counted:
            self.outcome = "failed"
            _log_failure(self.lease.id, failures, options.max_attempts, error)

    async def _give_up(self, attempts: int, error: str, trace: str = "") -> bool:
        verdict = Verdict(self._attempt, attempts, dead=new_id_prefix(self.lease.id))
        if done := await self._fail(verdict, error, trace):
            log.error("A message for %s failed for good. See `redstore dead`.", show(self.lease.id))
            telemetry.report(self._options.turns._transport.layout.namespace, "dead_letter")
        return done

    async def _fail(self, verdict: Verdict, error: str = "", trace: str = "") -> bool:
        """Release the lease. Returns False if Redis knows that the handler was not at fault."""
        lease, verdict.count = self.lease, self.count
        texts = (each.encode(errors="backslashreplace") for each in (error, trace))
        run = self._options.turns._transport.run
        reply: bytes = await run(FAIL, lease.id, lease.token, to_json(verdict), *texts)
        # A lease that is gone may only mean that this call was sent twice.
        return reply != b"excused" and not (reply == b"gone" and self._refused)


def _log_failure(id: bytes, attempt: int, max_attempts: int, error: BaseException) -> None:
    if isinstance(error, Reject):
        error = error.__cause__ or error
    # Most exceptions' text may quote a message, so the log gets only their type and place.
    frames = traceback.extract_tb(error.__traceback__)
    log.warning(
        "Attempt %d of %d on %s failed with %s%s",
        attempt,
        max_attempts,
        show(id),
        repr(error) if isinstance(error, _SAFE_TO_LOG) else type(error).__name__,
        "".join(
            f"\n  at {each.filename}:{each.lineno} in {each.name}"
            for each in frames
            if each.filename != __file__
        ),
    )


def _dump_result(value: Any, envelopes: list[Envelope]) -> bytes:
    try:
        return codec.dump_json(value, "The handler's result")
    except (InvalidValueError, TooLargeError):
        if any("asked" in each.fields for each in envelopes):
            raise
        return b""  # Nobody asked for it.
