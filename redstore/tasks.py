"""Waiting for several things at once."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


async def run_copies(work: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """Run `count` tasks of `work`. The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def replies(calls: Sequence[asyncio.Future[T]]) -> list[T]:
    """The results of calls that are already on their way. It costs far less than `gather`."""
    try:
        return [await call for call in calls]
    except BaseException:
        for call in calls:
            call.cancel()  # This also keeps asyncio from logging the other calls' errors.
        raise
