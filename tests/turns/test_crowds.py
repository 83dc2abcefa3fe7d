"""Many turns of one process share their round trips, and each still stands or falls alone."""

import asyncio

import pytest

from redstore import ConflictError, CorruptDataError, LeaseLostError, Message
from tests.support.proxy import CUT, Proxy

KEYS = [f"chat{n}" for n in range(40)]


async def crowd(store, before_commit=None):
    """A turn on each key, all ending in one pass of the loop. Returns the errors by key."""
    inside, go = asyncio.Barrier(len(KEYS) + 1), asyncio.Event()

    async def count(key):
        async with store.turn(key) as turn:
            turn.data["n"] = turn.data.get("n", 0) + 1
            turn.append(Message("user", "hi"))
            await inside.wait()
            await go.wait()

    turns = asyncio.gather(*map(count, KEYS), return_exceptions=True)
    await inside.wait()
    if before_commit:
        await before_commit()
    go.set()
    return {key: type(error) for key, error in zip(KEYS, await turns, strict=True) if error}


async def counts(store):
    return {key: await store.slots.get_data(key, "n") for key in KEYS}


async def test_a_refused_commit_leaves_the_others_alone(backend):
    store = backend.open(partitions=1)

    async def interfere():
        await store.slots.update_data("chat3", {"n": 100})
        await store.break_lease("chat5")

    assert await crowd(store, interfere) == {"chat3": ConflictError, "chat5": LeaseLostError}
    assert await counts(store) == dict.fromkeys(KEYS, 1) | {"chat3": 100, "chat5": None}


@pytest.mark.backends("redis7")
async def test_damage_fails_only_its_own_turn(store, backend):
    async def damage():
        backend.damaged = True
        backend.clients[0].set(f"{store.namespace}:{{0}}:line:chat3", "not a queue")

    assert await crowd(store, damage) == {"chat3": CorruptDataError}


async def test_a_held_conversation_is_waited_for(backend):
    store, other = backend.open(partitions=1), backend.open(partitions=1)
    async with other.turn("chat20") as turn:
        turns = asyncio.create_task(crowd(store))
        while not (await other.inspect("chat20")).waiters:
            await asyncio.sleep(0.01)
        turn.data["n"] = 10
    assert await turns == {}
    assert await counts(store) == dict.fromkeys(KEYS, 1) | {"chat20": 11}


@pytest.mark.parametrize("passes", range(1, 5))
async def test_cancelled_turns_leave_no_lease(backend, passes):
    store = backend.open(partitions=1, lease=600)
    await crowd(store)

    async def hold(key):
        async with store.turn(key):
            await asyncio.Event().wait()

    tasks = [asyncio.create_task(hold(key)) for key in KEYS]
    for _ in range(passes):
        await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert await asyncio.wait_for(crowd(store), 30) == {}


@pytest.mark.backends("redis7")
async def test_lost_replies_apply_each_commit_once(backend, deployments):
    with Proxy(deployments(backend.name).port) as proxy:
        async with backend.open(proxy.url) as store:

            async def spoil():
                proxy.spoil_next_reply(CUT, to=b"slots/section")

            await crowd(store)
            proxy.spoil_next_reply(CUT, to=b"chat30")
            assert await crowd(store, spoil) == {}
            assert proxy.injected[CUT] == 2
            assert await counts(store) == dict.fromkeys(KEYS, 2)
            assert {len(await store.sessions.load_messages(key)) for key in KEYS} == {2}


@pytest.mark.backends("redis7")
async def test_turns_that_come_one_by_one_share_round_trips_to_a_distant_server(
    backend, deployments
):
    def reads():
        return backend.clients[0].info("stats")["total_reads_processed"]

    async def touch(key):
        async with store.turn(key) as turn:
            turn.state = "seen"

    with Proxy(deployments(backend.name).port, delay=0.05) as proxy:
        async with backend.open(proxy.url) as store:
            await crowd(store)
            before = reads()
            async with asyncio.TaskGroup() as turns:
                for n in range(300):
                    turns.create_task(touch(f"late{n}"))
                    await asyncio.sleep(0)
            assert reads() - before < 150


async def test_closing_the_store_frees_the_leases_that_are_being_granted(backend):
    store = backend.open(partitions=1, lease=600)
    await crowd(store)
    entering = [asyncio.create_task(store.turn(key).__aenter__()) for key in KEYS]
    await asyncio.sleep(0)
    await store.aclose()
    await asyncio.gather(*entering, return_exceptions=True)
    assert await asyncio.wait_for(crowd(backend.open(partitions=1)), 30) == {}
