"""Renaming a state, making room, and dead letters in bulk."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from redstore import Message, StateKey
from redstore.admin import DeadFilter
from redstore.testing import advance_time
from tests.admin.world import ANN, BOB, findings
from tests.support.waiting import eventually

everywhere = pytest.mark.backends("memory", "real", "cluster")


@everywhere
async def test_a_state_is_renamed_and_keeps_its_data_and_expiry(backend):
    store = backend.open(slot_ttl=600)
    for n in range(30):
        await store.slots.set_state(StateKey(n, 7), "old" if n % 3 else "other")
    await store.slots.set_data("1:7", "teas", 2)
    assert (await store.admin.rename_state("old", "new", dry_run=True)).renamed == 20
    assert (await backend.open().admin.rename_state("old", "new")).renamed == 20
    states = await store.admin.states()
    assert (states.total, states.counts, states.exact) == (30, {"new": 20, "other": 10}, True)
    found = await store.inspect("1:7")
    assert (found.state, found.data, 0 < found.ttl <= 600) == ("new", {"teas": 2}, True)


@everywhere
@pytest.mark.parametrize(("left_in", "ends_in"), [("old", "new"), ("paid", "paid")])
async def test_renaming_waits_for_a_running_turn(backend, store, left_in, ends_in):
    async def it_waits():
        return (await store.inspect("chat")).waiters

    await store.slots.set_state("chat", "old")
    admin = backend.open().admin
    async with store.turn("chat") as turn:
        assert (await admin.rename_state("old", "new", wait=0)).busy == ["chat"]
        renaming = asyncio.create_task(admin.rename_state("old", "new"))
        await eventually(it_waits)
        turn.state, turn.data["teas"] = left_in, 2
    assert (await renaming).busy == []
    found = await store.inspect("chat")
    assert (found.state, found.data) == (ends_in, {"teas": 2})


@pytest.mark.backends("redis7")
async def test_many_slots_states_are_estimated_from_a_sample(store):
    await asyncio.gather(*[store.slots.set_state(str(n), "ab"[n % 5 > 0]) for n in range(3000)])
    states = await store.admin.states()
    assert (states.total, states.exact, list(states.counts)) == (3000, False, ["b", "a"])
    assert 450 < states.counts["a"] < 750
    assert (await store.admin.rename_state("b", "c")).renamed == 2400


@everywhere
async def test_any_record_can_be_found_by_size_and_deleted(backend):
    store = backend.open(partitions=4)
    await ANN.fill(store)
    await store.sessions.append_messages("big", [Message("user", "tea " * 50_000)], create_for="a")
    (first,) = await store.admin.largest(1)
    assert (first.name, first.bytes >= 200_000) == ("session:big", True)
    assert await store.admin.delete(first.name, dry_run=True) == first
    for record in await store.admin.largest(100):
        assert (await store.admin.delete(record.name)).name == record.name
    assert await store.admin.delete(first.name) is None
    assert await findings(store) == []
    assert backend.keys() == []


@pytest.mark.backends("memory")
async def test_idle_records_expire_and_those_in_use_stay(backend, store):
    async def talk(key):
        async with store.turn(key) as turn:
            turn.state = "a"
            turn.append(Message("user", "hi"))

    for key in ("idle", "returns", "reminded", "daily"):
        await talk(key)
    await store.send("reminded", "hi", delay=timedelta(days=99))
    await store.set_timer("daily", "digest", cron="0 9 * * *")
    await BOB.graph(store).ainvoke({"notes": []}, BOB.config)
    await advance_time(store, timedelta(days=31))
    await talk("recent")
    planned = await store.admin.expire(timedelta(days=30), dry_run=True)
    assert await store.admin.expire(timedelta(days=30)) == planned
    assert planned.deleted == {"sessions": 2}
    assert planned.expiring == {"slots": 3, "sessions": 1, "threads": 1}
    assert await findings(store) == []

    await talk("returns")  # It changes no field of its slot.
    await advance_time(store, timedelta(days=31))
    assert {slot.key async for slot in store.admin.slots()} == {"returns", "reminded", "daily"}
    assert {each.id async for each in store.admin.sessions()} == {"returns", "reminded", "daily"}
    assert [thread async for thread in store.admin.threads()] == []


@everywhere
async def test_dead_letters_are_grouped_and_filtered(store):
    async def fail(turn, n):
        raise TimeoutError(f"after {n} s") if n % 3 else KeyError("sku")

    for n in range(9):
        await store.send(f"chat {n % 2}", n)
    await store.worker(fail, max_attempts=1).run_until_idle()
    await store.send("chat 0", 1, kind="orders")
    await store.worker(fail, kind="orders", max_attempts=1).run_until_idle()
    groups = await store.admin.dead_groups()
    assert [(it.kind, it.error, it.count) for it in groups] == [
        ("default", "TimeoutError", 6),
        ("default", "KeyError", 3),
        ("orders", "TimeoutError", 1),
    ]

    async def payloads(**where):
        return sorted(it.payload for it in await store.admin.dead_letters(DeadFilter(**where)))

    last = groups[2].last_at
    assert await payloads(error="sku") == [0, 3, 6]
    assert await payloads(error=".") == await payloads(since=datetime.now(UTC)) == []
    assert await payloads(kind="orders") == await payloads(since=last) == [1]
    assert await payloads(key="chat 0", until=last) == [0, 2, 4, 6, 8]
    assert await store.admin.dead_letters(limit=4) == await store.dead_letters.list(limit=4)
    assert [it.kind for it in await store.admin.dead_letters(limit=1, newest=True)] == ["orders"]


@pytest.mark.backends("redis7")
async def test_dead_letters_are_found_past_one_page(backend, store):
    async def fail(turn, n):
        raise ValueError

    await asyncio.gather(*[store.send(str(n), n) for n in range(600)])
    await store.worker(fail, max_attempts=1).run_until_idle()
    assert (await store.admin.dead_groups())[0].count == 600
    (client,), index = backend.clients, f"{backend.namespace}:{{0}}:dead"
    client.zadd(index, dict.fromkeys(client.zrange(index, 0, -1), 5))  # All at the same moment.
    assert (await store.admin.drop_dead(await store.admin.dead_letters())).count == 600


@pytest.mark.backends("redis7")
@pytest.mark.parametrize("how", ["delete", "erase"])
@pytest.mark.parametrize("name", ["dead", "schedule", "memory-entries"])
async def test_a_record_of_the_wrong_type_can_be_deleted_and_erased(backend, store, name, how):
    await ANN.fill(store)
    await store.set_timer(ANN.key, "daily", cron="0 9 * * *")
    key, backend.damaged = backend.keys(name)[-1], True
    backend.clients[0].set(key, "x")
    if how == "delete":
        assert await store.admin.delete(key.decode().split("}:")[1].replace("-entries", ""))
    else:
        await store.erase_user(ANN.id)
    assert not backend.clients[0].exists(key)
