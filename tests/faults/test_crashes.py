"""Workers die, of one message or at random, and no innocent message is harmed."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from tests.faults import crashing
from tests.faults.load import ROUNDS, SEED
from tests.support.supervisor import supervised
from tests.support.waiting import eventually

pytestmark = pytest.mark.backends("redis7")


async def drained(store, backend):
    await eventually(lambda: asyncio.sleep(0.1, not backend.keys("mail")), 110)
    return await store.dead_letters.list()


@asynccontextmanager
async def killed_at_random(supervisor, every):
    async def kill():
        dice = random.Random(SEED)
        for _ in range(4 * ROUNDS):
            await asyncio.sleep(every)
            dice.choice(supervisor.processes).kill()

    killing = asyncio.create_task(kill())
    yield
    await killing


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2, 4])
async def test_only_the_poison_messages_die(store, backend, workers):
    payloads = ["kill" if n in (3, 120) else "fine" for n in range(200)]
    await store.send_many((f"chat{n}", payload) for n, payload in enumerate(payloads))
    async with supervised(backend, crashing.poisonable, workers):
        dead = await drained(store, backend)
    assert sorted(each.key for each in dead) == ["chat120", "chat3"]
    assert all("killed its worker" in each.error for each in dead)
    handled = [await store.slots.get_data(f"chat{n}", "handled") for n in range(200)]
    assert handled == [1 if payload == "fine" else None for payload in payloads]


@pytest.mark.slow
async def test_a_message_that_blocks_its_process_takes_no_other_with_it(store, backend):
    await store.send_many([("bad", "block"), *((f"chat{n}", "fine") for n in range(50))])
    async with supervised(backend, crashing.poisonable, 2):
        dead = await drained(store, backend)
    assert {each.key for each in dead} <= {"bad"}
    assert {await store.slots.get_data(f"chat{n}", "handled") for n in range(50)} == {1}


@pytest.mark.slow
async def test_handlers_that_wait_for_others_are_not_blamed(store, backend):
    await store.send_many([*((f"chat{n}", "fine") for n in range(20)), ("bad", "kill")])
    async with supervised(backend, crashing.asking, 1):
        assert [each.key for each in await drained(store, backend)] == ["bad"]


async def test_after_a_plain_kill_all_run_again_at_once_and_use_no_attempt(store, backend):
    async def all_running():
        return len(await store.slots.get_all_data("running-1")) == 50

    await store.send_many((f"chat{n}", "running") for n in range(50))
    async with supervised(backend, crashing.slow, 1) as supervisor:
        await eventually(all_running)
        supervisor.processes[0].kill()
        assert await drained(store, backend) == []
    assert {await store.slots.get_data(f"chat{n}", "handled") for n in range(50)} == {1}


@pytest.mark.slow
async def test_the_poison_in_a_batch_is_found(store, backend):
    await store.send_many(("chat", payload) for payload in (1, 2, "kill", 3))
    async with supervised(backend, crashing.bursts, 1):
        assert [each.payload for each in await drained(store, backend)] == ["kill"]
    batches = await store.slots.get_data("chat", "batches")
    assert [payload for batch in batches for payload in batch] == [1, 2, 3]


@pytest.mark.slow
async def test_each_message_of_a_burst_is_in_one_committed_batch(store, backend):
    sent = list(range(12 * ROUNDS))

    async def type_bursts(user):
        dice = random.Random(f"{SEED} {user}")
        for n in sent:
            await store.send(f"user{user}", n)
            await asyncio.sleep(dice.choice([0, 0.01, 0.05, 0.8]))

    async with supervised(backend, crashing.bursts, 3) as supervisor:
        await eventually(store.workers)
        async with killed_at_random(supervisor, 0.7):
            await asyncio.gather(*map(type_bursts, range(100)))
        assert await drained(store, backend) == []
    logs = [await store.slots.get_data(f"user{user}", "batches") for user in range(100)]
    assert all([payload for batch in log for payload in batch] == sent for log in logs)
    assert sum(map(len, logs)) < 100 * len(sent)


@pytest.mark.slow
async def test_no_recorded_step_runs_twice(store, backend):
    chats = [f"chat{n}" for n in range(150 * ROUNDS)]
    await store.send_many((chat, None) for chat in chats)
    async with supervised(backend, crashing.stepping, 2) as supervisor:
        await eventually(store.workers)
        async with killed_at_random(supervisor, 0.55):
            assert await drained(store, backend) == []
    replayed = 0
    for name in (f"{chat}-{step}" for chat in chats for step in "abc"):
        calls = sorted(await store.slots.get_all_data(f"calls-{name}"))
        seen = list((await store.slots.get_all_data(f"recorded-{name}")).values())
        assert seen == [calls] * len(seen)
        replayed += len(seen) - 1
    assert replayed > 0
