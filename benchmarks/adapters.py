"""The adapters beside each framework's own storage."""

import operator
import os
from itertools import count
from typing import Annotated, TypedDict

from agents.extensions.memory import RedisSession
from agents.testing import assistant_message
from aiogram import Bot, Dispatcher
from aiogram.fsm.context import FSMContext
from aiogram.fsm.storage.base import StorageKey
from aiogram.fsm.storage.redis import RedisStorage
from aiogram.types import Update
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import StateGraph
from redis.asyncio import Redis

from benchmarks.harness import main
from redstore import Store
from redstore.adapters.aiogram import RedstoreStorage
from redstore.adapters.langgraph import RedstoreSaver
from redstore.adapters.openai_agents import RedstoreSession

_fresh = count()


async def aiogram(bench, store):
    bot = Bot("1:benchmark")
    ours, theirs = RedstoreStorage(store), RedisStorage.from_url(bench.url)
    peer = "RedisStorage with its isolation"

    async def form_step(state):
        data = await state.get_data()
        await state.update_data(name="Ada", step=data.get("step", 0) + 1)
        await state.set_state("Form:address")

    def calls(storage):
        isolation = storage.create_isolation()

        async def operation(task, step):
            context = FSMContext(storage, StorageKey(1, task, task))
            async with isolation.lock(context.key):
                await context.get_state()
                await form_step(context)

        return operation

    def whole(storage):
        dispatcher = Dispatcher(storage=storage, events_isolation=storage.create_isolation())

        @dispatcher.message()
        async def handle(message, state):
            await form_step(state)

        def update(chat):
            sender = {"id": chat, "is_bot": False, "first_name": "Ada"}
            message = {"message_id": 1, "date": 1, "from": sender, "text": "hello"}
            message["chat"] = {"id": chat, "type": "private"}
            body = {"update_id": chat, "message": message}
            return Update.model_validate(body, context={"bot": bot})

        updates = [update(chat) for chat in range(1, 65)]
        return lambda task, step: dispatcher.feed_update(bot, updates[task])

    work = "aiogram: an update's storage calls"
    await bench.compare(work, calls(ours), peer, calls(theirs), {1: 2, 64: 4})
    work = "aiogram: a whole feed_update"
    await bench.compare(work, whole(ours), peer, whole(theirs), {1: None, 64: None})
    await theirs.close()


async def openai_agents(bench, store):
    question = {"role": "user", "content": "Which tea goes well with lemon cake? " * 2}
    answer = assistant_message("Try a first flush Darjeeling, brewed short. " * 6).model_dump()
    client = Redis.from_url(bench.url)

    def runs(open_session, length, limit):
        """The calls of a Runner.run, in conversations that end after `length` runs."""
        sessions = {}

        async def operation(task, step):
            if step % length == 0:
                sessions[task] = open_session(f"session-{next(_fresh)}")
            await sessions[task].get_items(limit)
            await sessions[task].add_items([question])
            await sessions[task].add_items([answer])

        return operation

    for work, length, limit, targets in (
        ("a run's session calls", 10, None, {1: 2.5, 64: 5}),
        ("a run's session calls, up to 200 items", 100, None, {1: None}),
    ):
        await bench.compare(
            f"OpenAI Agents: {work}",
            runs(lambda id: RedstoreSession(id, store), length, limit),
            "RedisSession",
            runs(lambda id: RedisSession(id, redis_client=client), length, limit),
            targets,
        )
    await client.aclose()


class State(TypedDict):
    notes: Annotated[list[str], operator.add]
    profile: dict


async def langgraph(bench, store):
    profile = {f"field {number}": "some text " * 5 for number in range(20)}

    def note(state):
        return {"notes": ["what this step found out " * 4]}

    async def note_async(state):
        return note(state)

    def runs(saver, *, blocking=False):
        """Runs of five steps, on threads that end after five runs."""
        node = note if blocking else note_async
        builder = StateGraph(State).add_sequence([(f"step{n}", node) for n in range(5)])
        graph = builder.set_entry_point("step0").compile(saver)
        configs = {}

        async def operation(task, step):
            given = {"notes": ["a question"]}
            if step % 5 == 0:
                configs[task] = {"configurable": {"thread_id": f"thread-{next(_fresh)}"}}
                given["profile"] = profile
            if blocking:
                graph.invoke(given, configs[task])
            else:
                await graph.ainvoke(given, configs[task])

        return operation

    ours, work = RedstoreSaver(store), "LangGraph: a run of five steps"
    limit = "InMemorySaver (the limit)"
    await bench.compare(work, runs(ours), limit, runs(InMemorySaver()), {1: None, 64: None})
    async with AsyncSqliteSaver.from_conn_string(os.path.join(bench.folder, "a.db")) as sqlite:
        await bench.compare(work, runs(ours), "AsyncSqliteSaver", runs(sqlite), {1: 2, 64: 2})
    with SqliteSaver.from_conn_string(os.path.join(bench.folder, "b.db")) as sqlite:
        for peer, saver in ((limit, InMemorySaver()), ("SqliteSaver", sqlite)):
            both = runs(ours, blocking=True), peer, runs(saver, blocking=True)
            await bench.compare(f"{work}, sync", *both, {1: None})


async def run(bench):
    async with Store.from_url(bench.url) as store:
        for suite in (aiogram, openai_agents, langgraph):
            await suite(bench, store)


if __name__ == "__main__":
    main(run)
