"""`redstore.testing` for a blocking store."""

from redstore import limits, testing
from redstore.sync import Store


def advance_time(store: Store, by: limits.Duration) -> None:
    """Move the clock of a memory:// store forward: timers fall due and TTLs run down."""
    store._run(testing.advance_time(store._core, by))
