"""Waiting for something that another task or process does."""

import asyncio
import inspect


async def eventually(condition, seconds=30):
    """Poll until `condition()`, which may be async, is true. Returns its value."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.005)
