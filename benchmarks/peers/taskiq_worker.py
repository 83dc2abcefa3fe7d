"""Prints how many queued messages a second one taskiq worker handles: URL MESSAGES CHATS."""

import asyncio
import sys
import time

from redis.asyncio import Redis
from taskiq.receiver import Receiver
from taskiq_redis import RedisStreamBroker


async def main(url, messages, chats):
    broker, client = RedisStreamBroker(url), Redis.from_url(url)
    finished, handled = asyncio.Event(), 0

    @broker.task
    async def increment(chat):
        nonlocal handled
        await client.hincrby(f"taskiq:{chat}", "n", 1)
        handled += 1
        if handled == messages:
            finished.set()

    await broker.startup()
    for n in range(messages):
        await increment.kiq(n % chats)
    started = time.perf_counter()
    listening = asyncio.create_task(Receiver(broker, max_async_tasks=64).listen(finished))
    await finished.wait()
    print(messages / (time.perf_counter() - started))
    await listening


asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
