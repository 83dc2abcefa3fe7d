import asyncio
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from redstore import (
    ConfigurationError,
    CorruptDataError,
    InvalidValueError,
    MemoryEntry,
    MemoryTier,
    MemoryType,
    TooLargeError,
)
from tests.memory.doubles import WordEmbedder, ago, contents, open_memory

ONCE = pytest.mark.backends("memory")


async def test_an_entry_comes_back_equal(memory):
    entry = MemoryEntry(
        'Line one\nline "two" \0 🍵',
        MemoryType.DECISION,
        id="a b\n{c}*:🍵",
        importance=0.123456789,
        tier=MemoryTier.COLD,
        speaker="Zoë",
        session_id=3,
        subject="",
        source="chat",
        tags=["x", "y z"],
        metadata={"n": 2**63 - 1, "nested": [None, {"a": 1.5}]},
        pinned=True,
        created_at=datetime(1931, 5, 6, 7, 8, 9, 10, tzinfo=UTC),
        kind="note",
        access_count=4,
        last_accessed_at=ago(days=1),
    )
    assert await memory.remember(entry) == entry.id
    assert await memory.get_by_id(entry.id) == entry
    assert await memory.list() == await memory.list_by_tier(MemoryTier.COLD) == [entry]
    assert await memory.search("line") == [entry]


async def test_remember_replaces_by_id_and_keeps_the_record_of_use(memory):
    entry = MemoryEntry("I drink tea")
    await memory.remember(entry)
    await memory.recall("tea")
    await memory.remember(MemoryEntry("I drink cocoa", MemoryType.PREFERENCE, id=entry.id))
    (stored,) = await memory.list()
    assert (stored.content, stored.access_count) == ("I drink cocoa", 1)
    assert await memory.list(MemoryType.FACT) == []
    assert not await memory.is_duplicate("I drink tea")
    assert contents(await memory.search("tea")) == ["I drink cocoa"]


async def test_get_and_forget_respect_the_type(memory, backend):
    id = await memory.remember(MemoryEntry("I drink tea"))
    assert await memory.get(id, MemoryType.SKILL) is None
    assert not await memory.forget(id, MemoryType.SKILL)
    assert (await memory.get(id, MemoryType.FACT)).id == id
    assert await memory.forget(id, MemoryType.FACT)
    assert not await memory.forget(id, MemoryType.FACT)
    assert backend.keys() == []


async def test_an_edit_does_not_bring_back_what_was_forgotten_meanwhile(store, memory):
    id = await memory.remember(MemoryEntry("I drink tea", tags=["drinks"]))
    assert (await memory.edit(id, "I drink cocoa")).tags == ["drinks"]
    embedder = WordEmbedder()
    embedder.before = lambda _: memory.forget(id)
    assert await open_memory(store, embedder=embedder).edit(id, "I drink milk") is None
    assert await memory.list() == []


async def test_lists_are_ordered_and_complete(memory):
    moment, types = ago(hours=1), [MemoryType.FACT, MemoryType.DECISION]
    entries = [
        MemoryEntry(
            f"note {n}", types[n % 10 == 0], created_at=moment, importance=n * 7 % 230 / 230
        )
        for n in range(230)
    ]
    await memory.remember_many(entries)
    await memory.remember(
        earlier := MemoryEntry("earlier", MemoryType.SKILL, created_at=ago(days=1))
    )
    assert await memory.list() == [*reversed(entries), earlier]
    assert await memory.list(MemoryType.DECISION, 2) == [entries[220], entries[210]]
    assert await memory.list(None, 0) == []
    by_importance = sorted(entries, key=lambda entry: -entry.importance)
    assert await memory.list_by_tier(MemoryTier.HOT, 220) == by_importance[:220]


@pytest.mark.parametrize("padding", [0, 30_000])
@pytest.mark.backends("redis7")
async def test_a_list_of_all_types_is_in_order_across_pages(memory, padding):
    chance, start = random.Random(1), ago(days=1)
    entries = [
        MemoryEntry(
            f"note {n}",
            chance.choice(list(MemoryType)),
            metadata={"padding": "x" * padding},
            created_at=start - timedelta(microseconds=chance.randrange(3), days=n % 7 * 5000),
        )
        for n in range(100 if padding else 600)
    ]
    await memory.remember_many(entries)
    newest = sorted(entries, key=lambda entry: entry.created_at)[::-1]
    assert await memory.list() == newest
    assert await memory.list(limit=70) == newest[:70]


async def test_duplicates_are_identical_and_never_merely_similar(memory):
    await memory.remember_many(map(MemoryEntry, ["The flight is at 9", "Café 10²"]))
    assert await memory.is_duplicate(" The  flight\u00a0is at ９\n")
    assert await memory.is_duplicate("Cafe\u0301 10²")
    assert not await memory.is_duplicate("Café 102")
    assert await memory.remember_unique(MemoryEntry("The flight is at 19"))
    assert await memory.remember_unique(MemoryEntry("The flight is at 9")) is None
    assert len(await memory.list()) == 3


async def test_content_is_a_duplicate_until_its_last_entry_is_gone(memory):
    first, second, _ = await memory.remember_many(map(MemoryEntry, ["twice", "twice", "other"]))
    await memory.forget(first)
    assert await memory.is_duplicate("twice")
    await memory.forget(second)
    assert not await memory.is_duplicate("twice")


async def test_racing_duplicates_store_one_entry(memory):
    ids = await asyncio.gather(*(memory.remember_unique(MemoryEntry("Once")) for _ in range(20)))
    assert [id for id in ids if id] == [entry.id for entry in await memory.list()]
    assert ids.count(None) == 19


async def test_each_user_and_scope_has_a_memory_of_its_own(store):
    owners = [(7, None), (None, 7), (7, "a"), ("7:scope=a", None), ("{*} 🍵", None), (None, "a")]
    memories = [open_memory(store, user_id, scope=scope) for user_id, scope in owners]
    for n, memory in enumerate(memories):
        await memory.remember(MemoryEntry(f"note {n}", id="same"))
    assert await open_memory(store, "7").clear() == 1
    found = [contents(await memory.search("note")) for memory in memories]
    assert found == [[], *([f"note {n}"] for n in range(1, len(owners)))]


@pytest.mark.backends("real")
async def test_clearing_2500_entries_leaves_nothing(memory, backend):
    await memory.remember_many(MemoryEntry(f"note {n}") for n in range(2500))
    assert await memory.clear() == 2500
    assert backend.keys() == []


async def test_a_failing_embedder_stores_nothing(store, backend):
    async def fail_late(texts):
        if "note 299" in texts:
            raise OSError("the model is down")

    embedder = WordEmbedder()
    embedder.before = fail_late
    with pytest.raises(OSError, match="down"):
        await open_memory(store, embedder=embedder).remember_many(
            MemoryEntry(f"note {n}") for n in range(300)
        )
    assert backend.keys() == []


@ONCE
@pytest.mark.parametrize("output", [None, [], [[]], [[1.0], [1.0]], [[float("nan")]], [1.0], "no"])
async def test_bad_vectors_are_refused(store, backend, output):
    class Broken:
        name = "broken"

        async def embed(self, texts, *, query):
            return output

    with pytest.raises(ConfigurationError, match="one vector"):
        await open_memory(store, embedder=Broken()).remember(MemoryEntry("note"))
    assert backend.keys() == []


@ONCE
@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"content": " \n"}, InvalidValueError),
        ({"content": b"bytes"}, InvalidValueError),
        ({"content": "\ud800"}, InvalidValueError),
        ({"content": "x" * 65_537}, TooLargeError),
        ({"id": ""}, InvalidValueError),
        ({"importance": 1.5}, InvalidValueError),
        ({"importance": float("nan")}, InvalidValueError),
        ({"tags": "one"}, InvalidValueError),
        ({"speaker": 3}, InvalidValueError),
        ({"metadata": {"a": {1}}}, InvalidValueError),
        ({"metadata": {"a": "x" * 65_537}}, TooLargeError),
        ({"created_at": datetime.now(UTC).replace(tzinfo=None)}, InvalidValueError),
        ({"derived_from": ["a"]}, InvalidValueError),
    ],
)
async def test_one_bad_entry_stops_the_whole_call(memory, backend, change, error):
    with pytest.raises(error):
        await memory.remember_many([MemoryEntry("good"), replace(MemoryEntry("bad"), **change)])
    assert backend.keys() == []


@ONCE
async def test_a_memory_needs_an_owner_and_a_real_embedder(store):
    with pytest.raises(InvalidValueError, match="user_id"):
        store.memory()
    with pytest.raises(ConfigurationError, match="embedder"):
        store.memory(user_id=7, embedder="all-MiniLM-L6-v2")


@pytest.mark.parametrize("kind", ["memory-entries", "memory-rows"])
async def test_damage_is_named_and_can_be_cleared(memory, backend, kind):
    id = await memory.remember(MemoryEntry("note"))
    key = backend.key(kind)
    backend.redis(key).hset(key, id, "junk")
    with pytest.raises(CorruptDataError, match=kind):
        await memory.search("note")
    assert await memory.clear() == 1
