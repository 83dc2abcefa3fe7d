"""Bounded concurrency for work that is drawn from a shared iterator."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


async def run_copies(work: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """Run `count` tasks of `work`. The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
