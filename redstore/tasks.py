"""Waiting for several things at once."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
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
