"""Emits beside a hand-written XADD for each token, their latency, and what idle readers cost."""

import asyncio
import json
import multiprocessing
import statistics
import time

from redis.asyncio import Redis

from benchmarks.harness import ROUNDS, Timing, main, median
from redstore import Store

CHATS, TOKENS, IDLE_READERS, IDLE_SECONDS = 64, 200, 5000, 10
WORK = "Emit tokens as fast as a model yields them"


async def model():
    for _ in range(TOKENS):
        await asyncio.sleep(0)
        yield " token"


async def throughput(bench, store):
    async def answer(turn, payload):
        async for token in model():
            await turn.emit(token)

    async def ours():
        await asyncio.gather(*[store.send(f"chat-{chat}", None) for chat in range(CHATS)])
        await store.worker(answer).run_until_idle()

    async def add(chat):
        async for token in model():
            await client.xadd(f"chat:{chat}", {"data": json.dumps(token)}, maxlen=10_000)

    async def theirs():
        await asyncio.gather(*map(add, range(CHATS)))

    async def timed(work):
        started = time.perf_counter()
        await work()
        return Timing(CHATS * TOKENS / (time.perf_counter() - started))

    async with Redis.from_url(bench.url) as client:
        rounds = [[await timed(ours), await timed(theirs)] for _ in range(ROUNDS + 1)]
    mine, other = map(median, zip(*rounds[1:], strict=True))  # The first one warms up.
    bench.row(WORK, CHATS, mine, "redis-py XADD for each token", other, 2)


def emit_times(url):
    async def emit():
        async with Store.from_url(url) as store, store.turn("latency") as turn:
            for _ in range(TOKENS):
                await asyncio.sleep(0.01)
                await turn.emit(time.monotonic())

    asyncio.run(emit())


async def latency(bench, store):
    worker = multiprocessing.get_context("spawn").Process(target=emit_times, args=(bench.url,))
    worker.start()
    delays = []
    async for event in store.events("latency"):
        if event.type != "data":
            break
        delays.append(time.monotonic() - event.data)
    worker.join()
    value = f"{statistics.median(delays) * 1000:.2f} ms"
    bench.fact("Median from an emit to a reader in another process", value, "under 5 ms")


async def idle_readers(bench, store):
    readers = [asyncio.ensure_future(anext(store.events(f"idle-{n}"))) for n in range(IDLE_READERS)]
    await asyncio.sleep(7)  # The first poll has each read the stream that it opened.
    before = bench.server.client.info()
    await asyncio.sleep(IDLE_SECONDS)
    after = bench.server.client.info()
    for reader in readers:
        reader.cancel()
    commands = after["total_commands_processed"] - before["total_commands_processed"] - 1
    bench.fact(
        f"{IDLE_READERS:,} idle readers in one process, besides a script each in five minutes",
        f"{after['connected_clients'] - 1} connections, {commands / IDLE_SECONDS:.1f} commands/s",
    )


async def run(bench):
    for name, work in ((WORK, throughput), ("latency", latency), ("idle readers", idle_readers)):
        if bench.wanted(name):
            async with Store.from_url(bench.url) as store:
                await work(bench, store)


if __name__ == "__main__":
    main(run)
