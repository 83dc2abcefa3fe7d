"""Turns, slots and sessions, beside aiogram's RedisStorage and OpenAI's RedisSession."""

import json
from unittest.mock import patch

from agents.extensions.memory import RedisSession
from aiogram.fsm.storage.base import StorageKey
from aiogram.fsm.storage.redis import RedisStorage
from redis.asyncio import Redis

from benchmarks.harness import main
from benchmarks.samples import DATA, TEXT, scaled_data
from redstore import Message, Session, StateKey, Store

CHATS = 64


async def slots(bench, store, client):
    peer = RedisStorage(client)
    isolation = peer.create_isolation()
    keys = [StateKey(chat, chat) for chat in range(CHATS)]
    peer_keys = [StorageKey(1, chat, chat) for chat in range(CHATS)]
    for key, peer_key in zip(keys, peer_keys, strict=True):
        for storage, name in ((store.slots, key), (peer, peer_key)):
            await storage.set_state(name, "step:0")
            await storage.update_data(name, DATA)

    async def our_turn(task, step):
        async with store.turn(keys[task]) as turn:
            turn.state = "step:1" if turn.state == "step:0" else "step:0"
            turn.data["count"] += 1

    async def their_turn(task, step):
        key = peer_keys[task]
        async with isolation.lock(key):
            state, data = await peer.get_state(key), await peer.get_data(key)
            await peer.set_state(key, "step:1" if state == "step:0" else "step:0")
            await peer.update_data(key, {"count": data["count"] + 1})

    await bench.compare(
        "Turn: read state and 8 fields, write state and 1 field",
        our_turn,
        "aiogram RedisStorage with RedisEventIsolation",
        their_turn,
        {1: 3, 64: 6},
    )
    await bench.compare(
        "get_state",
        lambda task, step: store.slots.get_state(keys[task]),
        "aiogram RedisStorage",
        lambda task, step: peer.get_state(peer_keys[task]),
        {1: 1.5, 64: 8},
    )
    await bench.compare(
        "update_data",
        lambda task, step: store.slots.update_data(keys[task], {"count": step}),
        "aiogram RedisStorage",
        lambda task, step: peer.update_data(peer_keys[task], {"count": step}),
        {1: 1.5, 64: 2.5},
    )

    large = scaled_data(10)
    await bench.compare(
        "replace_data, 80 fields",
        lambda task, step: store.slots.replace_data(keys[task], large | {"count": step}),
        "aiogram RedisStorage",
        lambda task, step: peer.set_data(peer_keys[task], large | {"count": step}),
        {1: None, 64: None},
    )
    for key, peer_key in zip(keys, peer_keys, strict=True):
        await store.slots.replace_data(key, large)
        await peer.set_data(peer_key, large)
    await bench.compare(
        "Turn on a slot of 80 fields",
        our_turn,
        "aiogram RedisStorage with RedisEventIsolation",
        their_turn,
        {1: None, 64: None},
    )


async def long_reads(bench, store, client):
    ids = [f"long{chat}" for chat in range(CHATS)]
    for id in ids:
        await store.conversation(id).add_messages([Message("user", TEXT) for _ in range(200)])
        await client.rpush(id, *[json.dumps({"role": "user", "content": TEXT})] * 200)

    def read(task, step):
        return store.sessions.load_messages(ids[task], last=200)

    def bare(task, step):
        return client.lrange(ids[task], -200, -1)

    async def decoded(task, step):
        return [json.loads(each) for each in await bare(task, step)]

    # As in a process that reads more histories than it keeps. This has to come first.
    with patch("redstore.sessions.recent._BYTES", 0):
        work = "Read 200 messages with none kept from the last read"
        await bench.compare(work, read, "A bare LRANGE", bare, {1: None, 64: None})
    await bench.compare("Read 200 messages", read, "A bare LRANGE", bare, {1: 0.7, 64: 0.7})
    await bench.compare(
        "Read 200 messages, decoded", read, "LRANGE and json.loads", decoded, {1: None}
    )
    await bench.compare(
        "Conversation: load 200 messages as text",
        lambda task, step: store.conversation(ids[task]).load_memory_variables({}),
        "A bare LRANGE",
        bare,
        {1: None},
    )


async def sessions(bench, store, client):
    peers = [RedisSession(f"s{chat}", redis_client=client) for chat in range(CHATS)]
    ids = [f"s{chat}" for chat in range(CHATS)]
    for id, peer in zip(ids, peers, strict=True):
        messages = [Message("user", TEXT) for _ in range(20)]
        await store.sessions.save_session(Session(id=id, agent_id="shop", messages=messages))
        await peer.add_items([{"role": "user", "content": TEXT}] * 20)

    async def ours(task, step):
        await store.sessions.load_messages(ids[task], last=20)
        pair = [Message("user", TEXT), Message("assistant", TEXT)]
        await store.sessions.append_messages(ids[task], pair)

    async def theirs(task, step):
        await peers[task].get_items(20)
        await peers[task].add_items(
            [{"role": role, "content": TEXT} for role in ("user", "assistant")]
        )

    await bench.compare(
        "Read the last 20 messages, append 2",
        ours,
        "OpenAI Agents RedisSession",
        theirs,
        {1: 2.5, 64: 5},
    )


async def run(bench):
    async with Store.from_url(bench.url) as store, Redis.from_url(bench.url) as client:
        await slots(bench, store, client)
        await sessions(bench, store, client)
        await long_reads(bench, store, client)


if __name__ == "__main__":
    main(run)
