"""Mixed work for a long while: the process's memory must stay flat, and no key may be left."""

import asyncio
import itertools
import time

import psutil

from benchmarks.harness import main
from benchmarks.samples import DATA, TEXT
from redstore import Message, StateKey, Store
from tests.support.backend import kind_of

ROUNDS = 1200  # Ten minutes at the default length of a round.


async def handler(turn, payload):
    turn.data["handled"] = payload
    if payload == "question":
        turn.set_timer("idle", 600)
    return turn.data["handled"]


async def conversation(store, key):
    """One chat from its first message to its deletion."""

    async def take_turn():
        async with store.turn(key) as turn:
            turn.data.update(DATA)
            turn.append(Message("user", TEXT))

    await asyncio.gather(take_turn(), take_turn(), store.send(key, "note"))
    assert await store.ask(key, "question", timeout=5) == "question"
    token = await store.sessions.create_resume_token(key)
    assert len((await store.sessions.load_by_resume_token(token)).messages) == 2
    async with store.turn(key) as turn:
        turn.cancel_timer("idle")
    await store.slots.clear_all(key)
    await store.sessions.delete_session(key)


async def run(bench):
    seconds = ROUNDS * bench.seconds
    chats, ends, sizes = itertools.count(), time.monotonic() + seconds, []

    async def talk(store):
        while time.monotonic() < ends:
            await conversation(store, StateKey(chat := next(chats), chat))
            await asyncio.sleep(0.1)

    async with Store.from_url(bench.url) as store:
        worker = store.worker(handler)
        running = asyncio.create_task(worker.run())
        talking = asyncio.gather(*[talk(store) for _ in range(32)])
        for _ in range(10):
            await asyncio.sleep(seconds / 10)
            sizes.append(psutil.Process().memory_info().rss / 2**20)
        await talking
        await worker.stop()
        await running
    await asyncio.sleep(66)  # The results of `ask` are kept for a minute past its timeout.
    left = [key for key in bench.server.client.scan_iter() if kind_of(key) != "layout"]
    name = f"Soak of {seconds / 60:.0f} minutes and {next(chats):,} chats"
    memory = f"{sizes[0]:.1f} MB after a tenth of it, {sizes[-1]:.1f} MB at its end"
    bench.fact(f"{name}: process memory", memory, "flat")
    bench.fact(f"{name}: keys left", str(len(left)), "0")


if __name__ == "__main__":
    main(run)
