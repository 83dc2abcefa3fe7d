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
    calls = 0

    async def llm(prompt):
        nonlocal calls
        if (calls := calls + 1) == 3:
            print("half way", flush=True)
            await asyncio.sleep(60)
        return f"Summary {calls}"

    await store.maintenance_worker(embedder=WordEmbedder(), llm=llm).run()


async def serve(store):
    from redstore.adapters.mcp import serve_stdio

    await serve_stdio(MemoryTools(open_memory(store)))


async def main(role, url, namespace):
    async with Store.from_url(url, namespace=namespace, lease=0.5) as store:
        await globals()[role](store)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
