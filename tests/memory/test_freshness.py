"""A process's index follows whatever other workers, or a failover, do to the memory."""

import asyncio
import gc
import random
import tracemalloc

import pytest

from redstore import ConfigurationError, ConflictError, MemoryEntry, MemoryType, Store
from tests.memory.doubles import WordEmbedder, ago, contents, open_memory
from tests.support.servers import Server, wait_for

ONE_SERVER = pytest.mark.backends("redis7")


@pytest.fixture
def other(backend):
    return open_memory(backend.open())


async def test_a_search_sees_each_write_of_another_worker(memory, other):
    await other.remember(MemoryEntry("anchor", id="anchor"))
    for text in ("red car", "blue car"):
        for _ in range(2):  # The second search leaves the index trusted.
            await memory.search("car")
        await other.remember(MemoryEntry(text, id="car"))
        assert contents(await memory.search("car")) == [text, "anchor"]
    await other.forget("car")
    assert contents(await memory.search("car")) == ["anchor"]


async def test_an_index_is_not_trusted_after_a_clear(memory, other):
    await other.remember(MemoryEntry("red car"))
    for _ in range(2):
        await memory.search("car")
    await other.clear()
    await other.remember(MemoryEntry("blue car"))
    assert contents(await memory.search("car")) == ["blue car"]
    await other.clear()
    assert await memory.search("car") == []


async def test_an_index_is_not_trusted_after_a_failover_that_lost_writes(binary, tmp_path):
    with (
        Server(binary, tmp_path, repl_diskless_sync_delay=0) as primary,
        Server(binary, tmp_path, repl_diskless_sync_delay=0) as replica,
    ):
        replica.client.replicaof("127.0.0.1", primary.port)
        async with Store.from_url(primary.url) as store, Store.from_url(replica.url) as promoted:
            memory = open_memory(store)
            await memory.remember(MemoryEntry("kept car"))
            wait_for(lambda: replica.client.keys("*:memory:*"))
            replica.client.replicaof("NO", "ONE")
            await memory.remember(MemoryEntry("lost car"))
            for _ in range(2):
                assert len(await memory.search("car")) == 2
            await open_memory(promoted).remember(MemoryEntry("new car"))
            # The promoted server's history takes the place of the old one, at the old address.
            primary.client.replicaof("127.0.0.1", replica.port)
            wait_for(lambda: primary.client.info()["master_link_status"] == "up")
            primary.client.replicaof("NO", "ONE")
            assert sorted(contents(await memory.search("car"))) == ["kept car", "new car"]


@ONE_SERVER
async def test_a_write_does_not_make_a_reader_load_again(memory, other, backend):
    def scans():
        return backend.clients[0].info("commandstats")["cmdstat_hscan"]["calls"]

    await other.remember_many(MemoryEntry(f"note {n}") for n in range(300))
    await memory.search("note")
    before = scans()
    await other.remember_many(MemoryEntry(f"more {n}") for n in range(700))
    assert len(await memory.search("more", limit=2000)) == 1000
    assert scans() == before


@ONE_SERVER
async def test_a_reader_that_fell_behind_the_log_loads_again(memory, other):
    await other.remember(MemoryEntry("first"))
    await memory.search("first")
    await asyncio.gather(*(other.remember(MemoryEntry(f"note {n}")) for n in range(600)))
    assert len(await memory.search("note", limit=1000)) == 601


@ONE_SERVER
async def test_an_index_that_followed_changes_ranks_like_a_new_one(memory, other, backend):
    chance, words = random.Random(1), [f"w{n}" for n in range(300)]

    def entry():
        return MemoryEntry(
            " ".join(chance.sample(words, chance.randint(1, 40))) + chance.choice(".?"),
            chance.choice([MemoryType.FACT, *[MemoryType.CONVERSATION] * 3]),
            id=str(chance.randrange(400)),
            session_id=chance.randrange(30),
            created_at=ago(days=chance.randrange(5)),
        )

    for _ in range(25):
        await other.remember_many(entry() for _ in range(chance.choice([1, 3, 300])))
        for _ in range(chance.choice([0, 20])):
            await other.forget(str(chance.randrange(400)))
        query = " ".join(chance.sample(words, 3))
        followed = await memory.search(query, limit=400)
        loaded = await open_memory(backend.open()).search(query, limit=400)
        scores = {entry.id: entry.score for entry in loaded}
        assert {entry.id: entry.score for entry in followed} == pytest.approx(scores, abs=0.002)


@pytest.mark.backends("real")
async def test_concurrent_writers_each_find_their_write(memory, other):
    async def write_and_find(task):
        for step in range(15):
            text = f"task{task}step{step}"
            await other.remember(MemoryEntry(text, id=str(task)))
            assert contents(await memory.search(text, limit=1)) == [text]

    await asyncio.gather(*map(write_and_find, range(8)))


@ONE_SERVER
async def test_indexes_stay_within_their_bound(backend):
    bound = 500_000
    store = backend.open(memory_cache_bytes=bound)
    memories = [open_memory(store, user) for user in range(150)]
    for memory in memories:
        await memory.remember_many(MemoryEntry(f"note {n}") for n in range(20))
    await memories[0].search("note")
    tracemalloc.start()
    try:
        assert all([len(await memory.search("note")) == 10 for memory in memories])
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < bound * 1.3  # The rest is the connections' buffers and the Memory objects.


async def test_another_embedder_is_refused(store, memory):
    await memory.remember(MemoryEntry("red car"))
    for embedder in (WordEmbedder("other"), WordEmbedder(width=8), None):
        with pytest.raises(ConfigurationError, match="reindex"):
            await open_memory(store, embedder=embedder).remember(MemoryEntry("blue car"))
    for embedder in (WordEmbedder("other"), WordEmbedder(width=8)):
        with pytest.raises(ConfigurationError, match="reindex"):
            await open_memory(store, embedder=embedder).search("car")
    assert contents(await open_memory(store, embedder=None).search("car")) == ["red car"]


async def test_reindex_keeps_the_writes_that_happen_meanwhile(store, memory, other, backend):
    await memory.remember_many(MemoryEntry(f"note {id}", id=id) for id in "abc")

    async def meanwhile(_):
        embedder.before = None
        await other.remember_many([MemoryEntry("red car", id="a"), MemoryEntry("a doctor", id="d")])
        await other.forget("b")
        assert len(await other.search("note")) == 3

    embedder = WordEmbedder("wider", 128)
    embedder.before = meanwhile
    new = open_memory(store, embedder=embedder)
    assert await new.reindex() == 3
    for query, text in (("automobile", "red car"), ("physician", "a doctor")):
        assert contents(await new.search(query, limit=1)) == [text]
    with pytest.raises(ConfigurationError, match="wider"):
        await other.search("note")
    assert backend.keys("memory-next") == []


@ONE_SERVER
async def test_a_reindex_that_fails_or_is_overtaken_changes_nothing(store, memory):
    await memory.remember_many(MemoryEntry(f"note {n}") for n in range(500))
    calls = []

    async def fail_second(texts):
        calls.append(texts)
        if len(calls) == 2:
            raise OSError("the model is down")

    embedder = WordEmbedder("wider", 128)
    embedder.before = fail_second
    with pytest.raises(OSError, match="down"):
        await open_memory(store, embedder=embedder).reindex()
    embedder.before = lambda _: memory.reindex()
    with pytest.raises(ConflictError):
        await open_memory(store, embedder=embedder).reindex()
    assert len(await memory.search("note", limit=600)) == 500
