import asyncio

import pytest

from redstore import LeaseLostError
from tests.support.mail import KEY
from tests.support.waiting import eventually


@pytest.mark.parametrize("hold", ["turn", "lock"])
async def test_a_replaced_body_is_cancelled(store, backend, hold):
    async def body():
        async with getattr(store, hold)(KEY):
            await backend.open().break_lease(KEY)
            await asyncio.sleep(60)

    with pytest.raises(LeaseLostError):
        await asyncio.wait_for(body(), 30)


@pytest.mark.backends("redis7")
async def test_one_renewal_is_under_way_for_each_lease(backend):
    store = backend.open(lease=0.2)
    async with store.turn(KEY):
        backend.clients[0].client_pause(1000)
        await asyncio.sleep(0.9)
        under_way = [call for call in store._transport.client()._pending if "renew" in call.name]
    assert len(under_way) == 1


async def test_spawned_code_is_inside_the_turn_while_its_body_runs(store):
    async def look(wait):
        await wait.wait()
        return store.current_turn(KEY)

    during, after = asyncio.Event(), asyncio.Event()
    async with store.turn(KEY) as turn:
        tasks = [asyncio.create_task(look(wait)) for wait in (during, after)]
        during.set()
        assert (await tasks[0], store.current_turn("other")) == (turn, None)
    after.set()
    assert (await tasks[1], turn.ended) == (None, True)


@pytest.mark.backends("real")
async def test_a_cancelled_waiter_has_left_the_queue_when_it_ends(store, backend):
    async def wait():
        async with backend.open().turn("chat"):
            pass

    async with store.turn("chat"):
        waiter = asyncio.create_task(wait())
        await eventually(lambda: backend.keys("line"))
        await asyncio.sleep(0.05)  # Its first attempt has been answered.
        waiter.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiter
        assert backend.keys("line") == []
