"""Every operation of the Agents session, the LangGraph saver and store, and conversation memory.

The session stands beside the SDK's RedisSession, except on Cluster, where that cannot write. All
else stands beside bare commands, which get their arguments ready-made and decode nothing.
"""

import asyncio
import json
from functools import cache
from inspect import isasyncgen, isgenerator

import redis
from agents.extensions.memory import RedisSession
from agents.testing import assistant_message
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from benchmarks.harness import main
from benchmarks.samples import DATA, TEXT
from benchmarks.width.sweep import CHATS, bare, bare_blocking, settings, time_pairs
from redstore import Message, Store, Window, sync
from redstore.adapters.langgraph import RedstoreSaver, RedstoreStore
from redstore.adapters.openai_agents import RedstoreSession

EXCHANGE = [{"role": "user", "content": TEXT}, assistant_message(TEXT * 3).model_dump()]
RAW = json.dumps(DATA)
HISTORY = 10


def call(method, *args, **options):
    return method, args, options


def as_async(open_target, calls):
    """A function of a key that makes the calls `calls(key)` on `open_target(key)`."""

    async def operation(key):
        target = open_target(key)
        for method, args, options in calls(key):
            twin = getattr(target, "a" + method, None) or getattr(target, method)
            result = twin(*args, **options)
            _ = [each async for each in result] if isasyncgen(result) else await result

    return operation


def as_blocking(open_target, calls):
    def operation(key):
        for method, args, options in calls(key):
            if isgenerator(result := getattr(open_target(key), method)(*args, **options)):
                list(result)

    return operation


# A table maps the name of some work to two functions of a key: its calls, and its bare round trips.
# The entry "fill" only prepares for the others.


def session_table(scale):
    items = EXCHANGE * 10 * scale
    raw = [json.dumps(item) for item in items]

    def push(key, count=2):
        return [("RPUSH", f"{key}i", *raw[:count]), ("HSET", f"{key}s", "updated", 1)]

    add = call("add_items", EXCHANGE)
    return {
        "fill": (lambda k: [call("add_items", items)], lambda k: [push(k, None)]),
        "get_items": (lambda k: [call("get_items")], lambda k: [("LRANGE", f"{k}i", 0, -1)]),
        "add_items": (lambda k: [add], lambda k: [push(k)]),
        "add_items, pop_item": (
            lambda k: [add, call("pop_item")],
            lambda k: [push(k), ("RPOP", f"{k}i")],
        ),
        "add_items, clear_session": (
            lambda k: [add, call("clear_session")],
            lambda k: [push(k), ("DEL", f"{k}i")],
        ),
    }


def saver_table(scale):
    values = {f"channel{n}": DATA for n in range(3 * scale)}
    entries = [_TranscriptEntry(n + 1, str(n), TEXT) for n in range(20 * scale)]
    flat = [part for name in values for part in (name, RAW)]

    def at(thread, step=None):
        id = None if step is None else f"{step:04}"
        return {"configurable": {"thread_id": thread, "checkpoint_ns": "", "checkpoint_id": id}}

    @cache
    def put(key, step):
        """The first step sets every channel, and each later one changes one."""
        checkpoint = empty_checkpoint() | {"id": f"{step:04}", "channel_values": dict(values)}
        versions = dict.fromkeys([*values, "chat"], 0) | {"channel0": step}
        checkpoint["channel_versions"] = versions
        checkpoint["channel_values"]["chat"] = (
            _TranscriptRef("t", len(entries))
            if step
            else _TranscriptWrite(transcript_id="t", base=0, head=len(entries), entries=entries)
        )
        new = {"channel0": step} if step else versions
        return call("put", at(key, step - 1 if step else None), checkpoint, {"step": step}, new)

    def bare_put(key, step, fields=flat[:2]):
        return [("HSET", f"{key}c{step}", "body", RAW, *fields), ("ZADD", f"{key}all", 0, step)]

    def bare_read(key, steps):
        return [("ZREVRANGE", f"{key}all", 0, 9), [("HGETALL", f"{key}c{n}") for n in steps]]

    steps, writes = range(HISTORY), [("delta", DATA)] * scale
    return {
        "fill": (
            lambda k: [put(k, n) for n in steps],
            lambda k: [
                [command for n in steps for command in bare_put(k, n, flat)],
                ("RPUSH", f"{k}chat", *[TEXT] * len(entries)),
            ],
        ),
        "get_tuple": (lambda k: [call("get_tuple", at(k))], lambda k: bare_read(k, [0])),
        "list": (lambda k: [call("list", at(k))], lambda k: bare_read(k, steps)),
        "get_delta_channel_history, get_transcript": (
            lambda k: [
                call("get_delta_channel_history", config=at(k), channels=["delta"]),
                call("get_transcript", config=at(k), ref=_TranscriptRef("t", len(entries))),
            ],
            lambda k: [*bare_read(k, steps), ("LRANGE", f"{k}chat", 0, -1)],
        ),
        "delete_for_runs": (
            lambda k: [call("delete_for_runs", ["run"])],
            lambda k: [("KEYS", "*all"), [("HGET", f"{k}c0", "run")] * CHATS],
        ),
        "copy_thread, prune, delete_thread": (
            lambda k: [
                call("copy_thread", k, f"{k}+"),
                call("prune", [f"{k}+"]),
                call("delete_thread", f"{k}+"),
            ],
            lambda k: [
                *bare_read(k, steps),
                [command for n in steps for command in bare_put(f"{k}+", n, flat)],
                *bare_read(f"{k}+", steps),
                ("DEL", *[f"{k}+c{n}" for n in steps[1:]]),
                ("DEL", f"{k}+c0", f"{k}+all"),
            ],
        ),
        "put, put_writes": (
            lambda k: [put(k, HISTORY), call("put_writes", at(k, HISTORY), writes, "task")],
            lambda k: [bare_put(k, HISTORY), ("HSET", f"{k}w", *flat[: 2 * scale])],
        ),
    }


def store_table(scale):
    names = [f"item{n}" for n in range(10 * scale)]

    def put(key, name="new"):
        return call("put", ("notes", key), name, {"text": f"{TEXT} {name}"})

    def bare_put(key, name="new"):
        return [("HSET", f"{key}{name}", "value", TEXT), ("ZADD", f"{key}items", 0, name)]

    def bare_search(key):
        return [("ZRANGE", f"{key}items", 0, 9), [("HGETALL", f"{key}{n}") for n in names[:10]]]

    return {
        "fill": (
            lambda k: [put(k, name) for name in names],
            lambda k: [[command for name in names for command in bare_put(k, name)]],
        ),
        "get": (
            lambda k: [call("get", ("notes", k), "item0")],
            lambda k: [("HGETALL", f"{k}item0")],
        ),
        "search": (lambda k: [call("search", ("notes", k))], bare_search),
        "search by a query": (lambda k: [call("search", ("notes", k), query="item3")], bare_search),
        "list_namespaces": (
            lambda k: [call("list_namespaces", prefix=("notes", k))],
            lambda k: [("ZRANGE", f"{k}items", 0, 0)],
        ),
        "put, delete": (
            lambda k: [put(k), call("delete", ("notes", k), "new")],
            lambda k: [bare_put(k), [("DEL", f"{k}new"), ("ZREM", f"{k}items", "new")]],
        ),
    }


def conversation_table(scale):
    messages = [Message("user", TEXT) for _ in range(20 * scale)]
    save = call("save_context", {"input": TEXT}, {"output": TEXT})

    def push(key, count=2):
        return [("RPUSH", f"{key}h", *[TEXT] * count), ("HSET", f"{key}s", "updated", 1)]

    def read(key):
        return [("LRANGE", f"{key}h", -len(messages), -1)]

    return {
        "fill": (lambda k: [call("add_messages", messages)], lambda k: [push(k, len(messages))]),
        "load_memory_variables": (lambda k: [call("load_memory_variables", {})], read),
        "session_exists, load_from_store": (
            lambda k: [call("session_exists", k), call("load_from_store", k)],
            lambda k: [("EXISTS", f"{k}s"), *read(k)],
        ),
        "save_to_store a copy, delete_session": (
            lambda k: [call("save_to_store", f"{k}+"), call("delete_session", f"{k}+")],
            lambda k: [*read(k), push(f"{k}+", len(messages)), ("DEL", f"{k}+h", f"{k}+s")],
        ),
        "save_context": (lambda k: [save], lambda k: [push(k)]),
        "save_context, clear": (
            lambda k: [save, call("clear")],
            lambda k: [push(k), ("DEL", f"{k}h")],
        ),
    }


async def sweep(bench, setting, title, table, ours, theirs, *, blocking=False):
    """Time a table. `ours` takes an entry's calls, and `theirs` its calls and its round trips."""
    pairs = {
        f"{title}: {name}": (ours(calls), theirs(calls, trips))
        for name, (calls, trips) in table.items()
    }
    for fill in pairs.pop(f"{title}: fill"):
        await asyncio.gather(
            *[asyncio.to_thread(fill, key) if blocking else fill(key) for key in setting.keys]
        )
    await time_pairs(bench, setting, pairs, blocking=blocking)


async def agents(bench, setting, store, client):
    ours = cache(lambda key: RedstoreSession(key, store))
    peer = cache(lambda key: RedisSession(key, redis_client=client))
    await sweep(
        bench,
        setting,
        "Agents session",
        session_table(setting.scale),
        lambda calls: as_async(ours, calls),
        lambda calls, trips: (
            bare(client, trips) if setting.name == "Cluster" else as_async(peer, calls)
        ),
    )


async def beside_bare(bench, setting, store, client, *, blocking):
    saver, items = RedstoreSaver(store), RedstoreStore(store, embedder=None)
    memory = cache(lambda key: store.conversation(key, strategy=Window(10 * setting.scale)))
    ours, theirs = (as_blocking, bare_blocking) if blocking else (as_async, bare)
    for title, table, target in (
        ("LangGraph saver", saver_table, lambda key: saver),
        ("LangGraph store", store_table, lambda key: items),
        ("Conversation", conversation_table, memory),
    ):
        await sweep(
            bench,
            setting,
            title + (", sync" if blocking else ""),
            table(setting.scale),
            lambda calls, target=target: ours(target, calls),
            lambda calls, trips: theirs(client, trips),
            blocking=blocking,
        )


async def run(bench):
    for setting in settings(bench):
        async with Store.from_url(setting.url) as store, setting.client() as client:
            await agents(bench, setting, store, client)
            await client.flushall()
            await beside_bare(bench, setting, store, client, blocking=False)
            await client.flushall()
        with sync.Store.from_url(setting.url) as store, setting.client(redis) as client:
            await beside_bare(bench, setting, store, client, blocking=True)
            client.flushall()


if __name__ == "__main__":
    main(run)
