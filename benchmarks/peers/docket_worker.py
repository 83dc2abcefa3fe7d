"""Prints how many queued messages a second one docket worker handles: URL MESSAGES CHATS."""

import asyncio
import sys
import time

from docket import ConcurrencyLimit, Docket, Worker
from redis.asyncio import Redis

ONE_PER_CHAT = ConcurrencyLimit("chat", max_concurrent=1)


async def main(url, messages, chats):
    client, handled = Redis.from_url(url), []

    async def increment(chat, limit=ONE_PER_CHAT):
        await client.hincrby(f"docket:{chat}", "n", 1)
        handled.append(time.perf_counter())

    async with Docket(url=url) as docket:
        for n in range(messages):
            await docket.add(increment)(n % chats)
        async with Worker(docket, concurrency=64) as worker:
            started = time.perf_counter()
            await worker.run_until_finished()
    assert len(handled) == messages
    print(messages / (handled[-1] - started))


asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
