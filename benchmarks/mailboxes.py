"""One worker's throughput beside taskiq and docket, and its latency and cost when idle."""

import asyncio
import statistics
import subprocess
import time
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.harness import ROUNDS, Timing, main, median, peer_python
from redstore import Store

CHATS = 200
PEERS = [
    ("taskiq on Redis streams", "taskiq", ["taskiq", "taskiq-redis"], 4000, 3),
    ("docket with a per-key limit", "docket", ["pydocket"], 1000, 10),
]


async def increment(turn, payload):
    turn.data["n"] = turn.data.get("n", 0) + 1


async def drain(store, messages=8000):
    for start in range(0, messages, CHATS):
        await asyncio.gather(*[store.send(f"chat{chat}", start) for chat in range(CHATS)])
    started = time.perf_counter()
    await store.worker(increment).run_until_idle()
    return Timing(messages / (time.perf_counter() - started))


@asynccontextmanager
async def serving(store, handler):
    worker = store.worker(handler)
    running = asyncio.create_task(worker.run())
    await asyncio.sleep(0.5)
    yield
    await worker.stop()
    await running


async def throughput(bench, store):
    for peer, name, requirements, messages, target in PEERS:
        script = Path(__file__).parent / "peers" / f"{name}_worker.py"
        command = [peer_python(name, "hiredis", *requirements), script, bench.url, messages, CHATS]
        rounds = [
            (await drain(store), Timing(float(subprocess.check_output(list(map(str, command))))))
            for _ in range(ROUNDS)
        ]
        ours, theirs = map(median, zip(*rounds, strict=True))
        bench.row(
            "One worker: handle a message that increments a field", 64, ours, peer, theirs, target
        )


async def sleepers(bench, store):
    async def fall_asleep(n):
        async with store.turn(f"sleeper{n}") as turn:
            turn.set_timer("wake", 86_400)

    before = median([await drain(store, 4000) for _ in range(ROUNDS)])
    for start in range(0, 100_000, 500):
        await asyncio.gather(*map(fall_asleep, range(start, start + 500)))
    after = median([await drain(store, 4000) for _ in range(ROUNDS)])
    bench.fact(
        "A worker's speed beside 100,000 sleeping actors", f"{after.rate / before.rate:.2f}x"
    )


async def idle(bench, place, url, clients):
    delays, lateness = asyncio.Queue(), asyncio.Queue()

    async def handler(turn, payload):
        (lateness if turn.timer else delays).put_nowait(time.perf_counter() - payload)

    def commands():
        return [client.info("stats")["total_commands_processed"] for client in clients]

    async with (
        Store.from_url(url, namespace="idle") as sender,
        Store.from_url(url, namespace="idle") as receiver,
        serving(receiver, handler),
    ):
        before = commands()
        await asyncio.sleep(3)
        most = max(after - first - 1 for first, after in zip(before, commands(), strict=True))
        bench.fact(
            f"Commands from an idle worker, {place}", f"{most / 3:.1f}/s a server", "about 5"
        )
        sent, late = [], []
        for n in range(200):
            await sender.send(f"chat{n % 20}", time.perf_counter())
            sent.append(await delays.get())
            await asyncio.sleep(0.005)
        for n in range(30):
            async with sender.turn(f"chat{n}") as turn:
                turn.set_timer("tick", 0.05, time.perf_counter() + 0.05)
            late.append(await lateness.get())
    middle = statistics.median(sent) * 1000
    bench.fact(f"From send to handler, {place}", f"median {middle:.2f} ms", "under 5 ms")
    bench.fact(f"A timer's lateness, {place}", f"at most {max(late) * 1000:.1f} ms", "under 50 ms")


async def run(bench):
    if bench.wanted("idle"):
        await idle(bench, "standalone", bench.url, [bench.server.client])
        cluster = bench.start_cluster()
        await idle(bench, "Cluster", cluster.url, [each.client for each in cluster.primaries])
    async with Store.from_url(bench.url) as store:
        if bench.wanted("throughput"):
            await throughput(bench, store)
        if bench.wanted("sleepers"):
            await sleepers(bench, store)


if __name__ == "__main__":
    main(run)
