"""The stated limits, and checks of numeric arguments."""

from datetime import timedelta
from typing import TypeAlias

from redstore.errors import InvalidValueError

MIB = 1024 * 1024
ID_BYTES = 512
VALUE_BYTES = 16 * MIB
WRITE_BYTES = 64 * MIB
# Past this a script adds no more to its reply, which would hold up the server and a connection.
REPLY_BYTES = 500_000
NESTING = 64
SLOT_FIELDS = 10_000
MAILBOX_MESSAGES = 10_000
# Room past that limit for timers and interrupts, which must work in a flooded chat too.
MAILBOX_SPARE = 1000
MAILBOX_SCHEDULES = 1000
TURN_SENDS = 10_000
STEPS = 1000
# After this a worker that has sent no heartbeat is taken for dead.
WORKER_SILENCE_MILLIS = 7000
DEDUPLICATION_MILLIS = 48 * 3600 * 1000
# An interrupt is placed this far ahead of its moment, which makes its score negative.
INTERRUPT_LEAD_MICROS = 2**52
EVENT_BYTES = MIB
EVENTS_KEPT_BYTES = 2 * MIB
EVENTS_KEPT_MILLIS = 3_600_000
ATOMIC_SESSIONS = 50_000
# Keeps every moment, in microseconds, exact in a Lua number.
LONGEST_SECONDS = 100 * 365 * 86_400

Duration: TypeAlias = float | timedelta


def seconds(value: Duration, name: str, *, zero: bool = False) -> float:
    """Check a duration argument and return it in seconds."""
    if (type(value) is int or type(value) is float) and 0 < value <= LONGEST_SECONDS:
        return value
    amount = value.total_seconds() if isinstance(value, timedelta) else value
    if (
        isinstance(amount, (int, float))
        and not isinstance(amount, bool)
        and (0 < amount <= LONGEST_SECONDS or (zero and amount == 0))
    ):
        return amount
    least = "zero or more" if zero else "more than zero"
    raise InvalidValueError(f"`{name}` must be seconds or a timedelta: {least}, up to 100 years.")


def millis(value: Duration | None, name: str) -> int:
    """Check a time to live and return it in milliseconds, where 0 stands for none."""
    return 0 if value is None else max(1, round(seconds(value, name) * 1000))


def count(value: int, name: str, *, least: int = 1) -> int:
    """Check an argument that counts things."""
    if isinstance(value, int) and not isinstance(value, bool) and value >= least:
        return min(value, 2**53 - 1)  # More than any store holds, and still exact in Lua.
    raise InvalidValueError(f"`{name}` must be an integer of {least} or more.")
