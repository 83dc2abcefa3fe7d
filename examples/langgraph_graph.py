"""A graph that pauses, remembers and takes turns: `python examples/langgraph_graph.py [URL]`."""

import asyncio
import operator
import sys
from typing import Annotated, TypedDict

from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from redstore import StateKey, Store
from redstore.adapters.langgraph import RedstoreSaver, RedstoreStore

CHAT = StateKey(chat_id=42, user_id=7)
ORDERS = ("orders", "7")


class Order(TypedDict):
    tea: str
    served: Annotated[list[str], operator.add]


async def serve(order: Order, runtime: Runtime) -> dict:
    tea = order["tea"]
    if "rare" in tea and not interrupt(f"{tea} is dear. Go on?"):
        return {}
    await runtime.store.aput(ORDERS, tea, {"ordered": tea})
    return {"served": [tea]}


async def main(url: str = "memory://") -> None:
    async with Store.from_url(url, namespace="langgraph-example") as store:
        # Without `embedder=None`, a model is fetched and the search goes by meaning as well.
        items = RedstoreStore(store, embedder=None)
        builder = StateGraph(Order).add_node(serve).set_entry_point("serve")
        graph = builder.compile(checkpointer=RedstoreSaver(store), store=items)
        config = {"configurable": {"thread_id": CHAT}}

        async def worker(given: object) -> dict:
            # Without the turn, two runs would start from one checkpoint and fork the thread.
            async with store.turn(CHAT):
                return await graph.ainvoke(given, config)

        await asyncio.gather(worker({"tea": "green sencha"}), worker({"tea": "black assam"}))
        paused = await worker({"tea": "rare white needle"})
        print("Paused:", paused["__interrupt__"][0].value)
        print("Served:", (await worker(Command(resume=True)))["served"])
        print("Found:", [item.key for item in await items.asearch(ORDERS, query="anything green?")])
        await store.erase_user(7)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
