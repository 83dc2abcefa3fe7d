"""Waiting for several things at once, or for one within a time."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from math import inf
from typing import Any, TypeVar

T = TypeVar("T")


async def together(runs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run a task for each. The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for run in runs:
                group.create_task(run)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def run_copies(work: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """Run `count` tasks of `work` together."""
    await together(work() for _ in range(count))


async def replies(calls: Sequence[asyncio.Future[T]]) -> list[T]:
    """The results of calls that are already on their way. It costs far less than `gather`."""
    try:
        return [await call for call in calls]
    except BaseException:
        for call in calls:
            call.cancel()  # This also keeps asyncio from logging the other calls' errors.
        raise


async def woken(event: asyncio.Event, until: float) -> None:
    """Sleep until the event is set or the loop's time is `until`, and clear the event."""
    timer = asyncio.get_running_loop().call_at(until, event.set) if until < inf else None
    try:
        await event.wait()
    finally:
        event.clear()
        if timer:
            timer.cancel()
