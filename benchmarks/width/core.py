"""Every core operation beside the bare redis-py commands that come nearest to it.

The bare commands get their arguments ready-made, decode nothing and are not safe to resend, so they
are the least that a hand-written layer could cost.
"""

import asyncio
import json

from redis.asyncio import Redis, RedisCluster

from benchmarks.harness import main, measure
from benchmarks.samples import DATA, TEXT
from redstore import Message, Session, Store

CHATS = 64


async def atomically(client, *commands):
    async with client.pipeline(transaction=True) as pipeline:
        for command in commands:
            pipeline.execute_command(*command)
        return await pipeline.execute()


def slot_operations(store, client, data):
    """Pairs of functions of a key."""
    slots = store.slots
    encoded = {name: json.dumps(value) for name, value in data.items()}
    flat = [part for pair in encoded.items() for part in pair]

    async def turn(key):
        async with store.turn(key) as turn:
            turn.data["count"] += 1

    async def lock(key):
        async with store.lock(key):
            pass

    async def bare_lock(key, *body):
        await client.set(f"{key}lock", "token", nx=True, px=10_000)
        for command in body:
            await client.execute_command(*command)
        await client.eval("return redis.call('DEL', KEYS[1])", 1, f"{key}lock")

    def then(first, second):
        async def both(key):
            await first(key)
            await second(key)

        return both

    def set_state(key):
        return slots.set_state(key, "a")

    def bare_set(key):
        return client.hset(key, "state", "a")

    swap = (
        "if redis.call('HGET', KEYS[1], 'state') then redis.call('HSET', KEYS[1], 'state', 'a') end"
    )
    return {
        "replace_data": (
            lambda key: slots.replace_data(key, data),
            lambda key: atomically(client, ("DEL", key), ("HSET", key, *flat)),
        ),
        "set_state": (set_state, bare_set),
        "get_state": (slots.get_state, lambda key: client.hget(key, "state")),
        "transition": (
            lambda key: slots.transition(key, "a", "a"),
            lambda key: client.eval(swap, 1, key),
        ),
        "get_data": (lambda key: slots.get_data(key, "cart"), lambda key: client.hget(key, "cart")),
        "get_all_data": (slots.get_all_data, client.hgetall),
        "set_data": (
            lambda key: slots.set_data(key, "count", 1),
            lambda key: client.hset(key, "count", "1"),
        ),
        "update_data": (
            lambda key: slots.update_data(key, {"count": 1}),
            lambda key: atomically(client, ("HSET", key, "count", "1"), ("HGETALL", key)),
        ),
        "turn": (turn, lambda key: bare_lock(key, ("HGETALL", key), ("HSET", key, "count", "1"))),
        "lock": (lock, bare_lock),
        "len": (lambda key: slots.len(), lambda key: client.scard(f"{key}all")),
        "set_state, clear_all": (then(set_state, slots.clear_all), then(bare_set, client.delete)),
    }


def session_operations(store, client, length):
    sessions = store.sessions
    messages = [Message("user", TEXT) for _ in range(length)]
    raw = json.dumps({"role": "user", "content": TEXT})
    tokens = {}

    def save(key):
        session = Session(id=key, agent_id=key, messages=messages)
        return sessions.save_session(session, overwrite=True)

    def bare_save(key):
        return atomically(
            client,
            ("HSET", f"{key}s", "agent", key),
            ("DEL", f"{key}h"),
            ("RPUSH", f"{key}h", *[raw] * length),
            ("ZADD", f"{key}agent", 1, key),
        )

    def bare_load(key):
        return atomically(client, ("HGETALL", f"{key}s"), ("LRANGE", f"{key}h", 0, -1))

    async def new_token(key):
        tokens[key] = await sessions.create_resume_token(key)

    async def bare_resume(key):
        await client.get(f"{key}t")
        await bare_load(key)

    async def bare_page(key):
        await client.zrange(f"{key}agent", 0, 20, desc=True)
        await client.hgetall(f"{key}s")

    return {
        "save_session": (save, bare_save),
        "load_session": (sessions.load_session, bare_load),
        "session_exists": (sessions.session_exists, lambda key: client.exists(f"{key}s")),
        "create_resume_token": (
            new_token,
            lambda key: atomically(client, ("SET", f"{key}t", key), ("HSET", f"{key}s", "t", "t")),
        ),
        "load_by_resume_token": (
            lambda key: sessions.load_by_resume_token(tokens[key]),
            bare_resume,
        ),
        "page": (lambda key: sessions.page(agent_id=key), bare_page),
        "append_messages": (
            lambda key: sessions.append_messages(key, messages[:2]),
            lambda key: atomically(
                client, ("RPUSH", f"{key}h", raw, raw), ("HSET", f"{key}s", "u", 1)
            ),
        ),
        "load_messages": (
            lambda key: sessions.load_messages(key, last=length),
            lambda key: client.lrange(f"{key}h", -length, -1),
        ),
        "send": (
            lambda key: store.send(key, TEXT),
            lambda key: client.xadd(f"{key}mail", {"payload": TEXT}),
        ),
    }


async def sweep(bench, column, url, client, scale, counts):
    data = DATA | {f"{name}{n}": value for n in range(1, scale) for name, value in DATA.items()}
    keys = [f"{{{column} {chat}}}" for chat in range(CHATS)]
    async with Store.from_url(url, namespace=column) as store, client:
        operations = slot_operations(store, client, data)
        operations |= session_operations(store, client, 20 * scale)
        for name, pair in operations.items():
            for operation in pair:
                await asyncio.gather(*map(operation, keys))
            for tasks in counts if bench.wanted(name) else ():
                ours, theirs = [
                    await measure(
                        lambda task, _, call=call: call(keys[task]), tasks, bench.seconds / 2
                    )
                    for call in pair
                ]
                bench.cell(name, f"{column}, {tasks}", ours.rate / theirs.rate)


async def run(bench):
    await sweep(bench, "Small", bench.url, Redis.from_url(bench.url), 1, (1, 64))
    await sweep(bench, "Large", bench.url, Redis.from_url(bench.url), 10, (1, 64))
    cluster = bench.start_cluster()
    client = RedisCluster.from_url(cluster.servers[0].url)
    await sweep(bench, "Cluster", cluster.url, client, 1, (1, 64))
    distant = bench.start_proxy()
    await sweep(bench, "2 ms", distant, Redis.from_url(distant), 1, (1,))


if __name__ == "__main__":
    main(run)
