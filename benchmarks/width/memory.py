"""Every call of Memory and MemoryTools that reaches Redis, beside the bare commands that it needs.

Each task has a memory of 50 entries, or 500. The bare side only moves bytes: it embeds, ranks
and parses nothing, so for search and upkeep it is a floor that no library can reach.
"""

from itertools import count
from operator import methodcaller as call

import redis

from benchmarks.harness import main
from benchmarks.memory import WIDTH, Corpus
from benchmarks.width.sweep import bare, bare_blocking, settings, time_pairs
from redstore import MemoryEntry, MemoryTier, MemoryTools, MemoryType, Store, sync

TYPES = [MemoryType.FACT, MemoryType.PREFERENCE, *[MemoryType.CONVERSATION] * 3]
RECORD, VECTOR = "r" * 300, "v" * WIDTH
REMOVALS = (("HDEL", "entries"), ("HDEL", "vectors"), ("ZREM", "order"))


class Lengths:
    """A reranker that runs no model."""

    async def score(self, query, texts):
        return list(map(len, texts))


def write(key, ids):
    fields = (("entries", RECORD), ("vectors", VECTOR))
    return [
        *(("HSET", key + name, *(p for id in ids for p in (id, value))) for name, value in fields),
        ("ZADD", key + "order", *(part for id in ids for part in (0, id))),
    ]


def operations(corpus, entries):
    """By name, for each kind of target: the bare round trips for a key, then our calls."""
    ids, steps = [entry.id for entry in entries], count()
    few = len(ids) // 5

    def ask(method, *before):
        return lambda target: getattr(target, method)(*before, corpus.query(next(steps)))

    def remember(id):
        return lambda memory: memory.remember(MemoryEntry(corpus.query(next(steps)), id=id))

    def retain(tools):
        return tools.dispatch("memory_retain", {"content": corpus.texts[0]})

    def read(key, number=10):
        return ("HMGET", key + "entries", *ids[:number])

    def get(key):
        return [read(key, 1)]

    def search(key):
        return [read(key)]

    def recall(key):
        return [read(key), [("HINCRBY", key + "uses", id, 1) for id in ids[:10]]]

    def page(key):
        return [("ZRANGE", key + "order", 0, few - 1, "REV"), read(key, few)]

    def scan(key):
        return [("HGETALL", key + "entries")]

    def store(key):
        return [write(key, ids[:1])]

    def store_and_delete(key):
        removals = [(command, key + name, "new") for command, name in REMOVALS]
        return [write(key, ["new"]), removals]

    def store_and_clear(key):
        key += "spare"
        return [write(key, ["new"]), ("UNLINK", *(key + name for _, name in REMOVALS))]

    def info(key):
        return [[("HLEN", key + "entries"), ("ZCARD", key + "order"), ("EXISTS", key + "job")]]

    def enqueue(key):
        return [[("SET", key + "job", "{}"), ("ZADD", key + "due", 0, "job")]]

    return {
        "Memory": {
            "get": (get, call("get", ids[0], TYPES[0])),
            "get_by_id": (get, call("get_by_id", ids[0])),
            "is_duplicate": (get, call("is_duplicate", corpus.texts[0])),
            "list": (page, call("list", limit=few)),
            "list_by_tier": (page, call("list_by_tier", MemoryTier.WARM, few)),
            "info": (info, call("info")),
            "search": (search, ask("search")),
            "recall": (recall, ask("recall")),
            "recall_with_rerank": (recall, ask("recall_with_rerank")),
            "remember": (store, remember(ids[0])),
            "remember_many": (
                lambda k: [write(k, ids[:few])],
                call("remember_many", entries[:few]),
            ),
            "remember_unique": (store, call("remember_unique", entries[1])),
            "edit": (lambda key: get(key) + store(key), ask("edit", ids[0])),
            "remember, forget": (store_and_delete, remember("new"), call("forget", "new")),
            "restore": (get, call("restore", ids[0])),
            "enqueue_upkeep": (enqueue, call("enqueue_upkeep")),
            "prune": (scan, call("prune", below=0)),
            "consolidate": (scan, call("consolidate")),
            "harmonize": (scan, call("harmonize")),
            "reindex": (lambda key: [*scan(key), write(key, ids)], call("reindex")),
        },
        "MemoryTools": {
            "search": (search, ask("search")),
            "list": (scan, call("list")),
            "memory_info": (info, call("memory_info")),
            "delete": (get, call("delete", "unknown")),
            "enqueue_consolidation": (enqueue, call("enqueue_consolidation")),
            "trigger_consolidation": (scan, call("trigger_consolidation")),
            "trigger_harmonize": (scan, call("trigger_harmonize")),
        },
        "empty Memory": {"remember, clear": (store_and_clear, remember("new"), call("clear"))},
        "empty MemoryTools": {
            "put, clear_all": (store_and_clear, ask("put"), call("clear_all")),
            "dispatch, clear_all": (store_and_clear, retain, call("clear_all")),
        },
    }


def pairs(table, store, client, keys, corpus, *, blocking):
    tools = sync.MemoryTools if blocking else MemoryTools
    full, empty = (
        {k: store.memory(user_id=k, scope=scope, embedder=corpus, reranker=Lengths()) for k in keys}
        for scope in ("full", "empty")
    )
    targets = {"Memory": full, "empty Memory": empty}
    targets |= {f"{n}Tools": {k: tools(each[k]) for k in keys} for n, each in targets.items()}

    def ours(target, steps):
        async def awaiting(key):
            for step in steps:
                await step(target[key])

        return (lambda key: [step(target[key]) for step in steps]) if blocking else awaiting

    return {
        f"{'sync ' * blocking}{kind.removeprefix('empty ')}.{name}": (
            ours(targets[kind], steps),
            (bare_blocking if blocking else bare)(client, trips),
        )
        for kind, rows in table.items()
        for name, (trips, *steps) in rows.items()
    }


async def sweep(bench, setting):
    corpus, keys = Corpus(50 * setting.scale), setting.keys
    entries = [
        MemoryEntry(e.content, TYPES[n % 5], session_id=e.session_id, created_at=e.created_at)
        for n, e in enumerate(corpus.entries())
    ]
    table = operations(corpus, entries)
    async with Store.from_url(setting.url) as store, setting.client() as client:
        fill = bare(client, lambda key: [write(key, [entry.id for entry in entries])])
        for key in keys:
            await store.memory(user_id=key, scope="full", embedder=corpus).remember_many(entries)
            await fill(key)
        await time_pairs(bench, setting, pairs(table, store, client, keys, corpus, blocking=False))
    with sync.Store.from_url(setting.url) as store, setting.client(redis) as client:
        blocking = pairs(table, store, client, keys, corpus, blocking=True)
        await time_pairs(bench, setting, blocking, blocking=True)


async def run(bench):
    bench.seconds /= 4  # There are many rows.
    for setting in settings(bench):
        await sweep(bench, setting)


if __name__ == "__main__":
    main(run)
