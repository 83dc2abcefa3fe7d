import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from redstore import InvalidValueError, MemoryEntry, MemoryType
from redstore.testing import advance_time
from tests.memory.doubles import ago, contents, old, open_memory

ONCE = pytest.mark.backends("memory")
READS = {
    "search": lambda memory: memory.search("zebra", subject="pets"),
    "recall": lambda memory: memory.recall("zebra", subject="pets"),
    "get": lambda memory: memory.get("z"),
    "list": lambda memory: memory.list(subject="pets"),
    "duplicate": lambda memory: memory.is_duplicate("I keep a zebra"),
    "edit": lambda memory: memory.edit("z", "I keep a zebra"),
}


@ONCE
@pytest.mark.parametrize("read", READS.values(), ids=READS)
async def test_an_entry_ends_with_all_that_was_derived_from_it(store, memory, backend, read):
    ending = old("I keep a zebra", id="z", subject="pets", expires_at=ago(hours=-1), pinned=True)
    await memory.remember_many([ending, old("Stripes", expires_at=ago(hours=-3)), old("Hello")])
    await memory.remember(old("Oats", subject="pets", expires_at=ending.expires_at))
    assert (await memory.consolidate()).episodes == 2
    assert await read(memory)
    await advance_time(store, 7200)
    assert not await read(memory)
    assert b"zebra" not in backend.everything()
    assert (await memory.info()).entries == 3


@ONCE
@pytest.mark.parametrize("first", ["episode", "link", "forget", "unique"])
async def test_the_first_call_after_an_expiry_sees_all_its_effects(store, memory, first):
    later = old("I live in Porto now", id="porto", expires_at=ago(hours=-1))
    await memory.remember_many([replace(later, content="I live in Leeds", id="a", expires_at=None)])
    await memory.remember(later)
    await memory.consolidate()
    await memory.harmonize()
    (episode,) = await memory.list(MemoryType.EPISODE)
    assert (await memory.get("a")).contradicted_by == "porto"
    await advance_time(store, 7200)
    if first == "episode":
        assert await memory.get(episode.id) is None
    elif first == "link":
        assert (await memory.get("a")).contradicted_by is None
    elif first == "forget":
        assert not await memory.forget("porto")
    else:
        assert await memory.remember_unique(MemoryEntry(later.content))


@ONCE
async def test_a_search_does_not_wait_for_a_run_of_expiries_to_end(store, memory):
    await memory.remember_many(old("tea", expires_at=ago(minutes=-n)) for n in range(1, 200))
    search = asyncio.create_task(memory.search("tea", limit=1))
    while not search.done():
        await advance_time(store, 60)
        await asyncio.sleep(0)
    assert contents(search.result()) == ["tea"]


@ONCE
@pytest.mark.parametrize("read", READS.values(), ids=READS)
async def test_a_read_misses_an_expired_entry_that_another_call_is_removing(memory, read):
    await memory.remember(old("Hello"))
    for head_start in range(16):
        await memory.remember(old("I keep a zebra", id="z", subject="pets", expires_at=ago(days=1)))
        removing = asyncio.create_task(memory.info())
        for _ in range(head_start):
            await asyncio.sleep(0)
        assert not await read(memory)
        await removing


async def test_many_expire_at_once_and_leave_no_key(memory, backend):
    await memory.remember_many(MemoryEntry(f"n {n}", expires_at=ago(days=1)) for n in range(210))
    assert (await memory.info()).entries == 0
    assert backend.keys() == []


async def test_a_replacement_sets_the_time_anew(memory):
    await memory.remember(MemoryEntry("tea", id="t", expires_at=ago(days=1)))
    kept = MemoryEntry("tea", id="t", metadata={"a": {"redstore:expires": "0" * 18}})
    later = MemoryEntry("car", expires_at=datetime.max.replace(tzinfo=UTC), metadata={"a": 1})
    await memory.remember_many([kept, later])
    assert await memory.list() == [later, kept]


@ONCE
async def test_the_time_survives_export_and_import(store, memory, backend, tmp_path):
    await memory.remember_many([MemoryEntry("tea", expires_at=ago(hours=-1)), MemoryEntry("car")])
    await store.admin.export_file(tmp_path / "all.jsonl")
    await memory.clear()
    await store.admin.import_file(tmp_path / "all.jsonl")
    assert len(await memory.search("tea")) == 2
    await advance_time(store, 7200)
    assert contents(await open_memory(store).search("tea")) == ["car"]


@ONCE
async def test_a_time_without_a_zone_is_refused(memory):
    with pytest.raises(InvalidValueError, match="expires_at"):
        await memory.remember(MemoryEntry("tea", expires_at=ago(days=1).replace(tzinfo=None)))


@pytest.mark.parametrize("call", ["export", "export_user", "doctor", "write"])
async def test_an_entry_ends_in_a_memory_that_nobody_reads(store, memory, backend, tmp_path, call):
    await memory.remember_many([old("Hello"), old("zebra", expires_at=ago(days=1))])
    if call == "export":
        await store.admin.export_file(tmp_path / "all.jsonl")
        assert "zebra" not in (tmp_path / "all.jsonl").read_text()
    elif call == "write":
        await memory.remember(old("Oats"))
    elif call == "doctor":
        assert "fail" not in [check.status async for check in store.admin.doctor()]
    else:
        assert "zebra" not in repr(await store.admin.export_user(7))
    assert b"zebra" not in backend.everything()
