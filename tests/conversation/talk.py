"""Short ways to fill and read a conversation."""


async def say(memory, *labels):
    for label in labels:
        await memory.save_context({"input": f"q{label}"}, {"output": f"a{label}"})


async def history(memory):
    return (await memory.load_memory_variables({}))["history"]


async def stored(store, id):
    return [message.content for message in await store.sessions.load_messages(id)]
