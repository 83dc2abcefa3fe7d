"""One worker process for test_workers.py: child.py ROLE URL NAMESPACE."""

import asyncio
import sys

from redstore import MemoryEntry, MemoryTools, Store
from tests.memory.doubles import WordEmbedder, open_memory


async def race(store):
    memory = open_memory(store)
    await memory.search("warm up")
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    ids = await asyncio.gather(*(memory.remember_unique(MemoryEntry("Once")) for _ in range(10)))
    print(sum(id is not None for id in ids))


async def hang(store):
    async def llm(prompt):
        # The count is read from Redis, since a run that loses its lease begins again.
        if (await open_memory(store).info()).derived == 2:
            print("half way", flush=True)
            await asyncio.Event().wait()
        return "A summary"

    # The imports of a first run would hold up the renewal of so short a lease.
    await open_memory(store, "nobody").consolidate()
    await store.maintenance_worker(embedder=WordEmbedder(), llm=llm).run()


async def serve(store):
    from redstore.adapters.mcp import serve_stdio

    await serve_stdio(MemoryTools(open_memory(store)))


async def main(role, url, namespace):
    options = {"lease": 1} if role == "hang" else {}
    async with Store.from_url(url, namespace=namespace, **options) as store:
        await globals()[role](store)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
