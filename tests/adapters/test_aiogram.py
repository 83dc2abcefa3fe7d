import asyncio
import enum
import multiprocessing
from dataclasses import replace
from datetime import date
from itertools import groupby

import pytest

pytest.importorskip("aiogram")

import fakeredis
from aiogram import Dispatcher, F
from aiogram.exceptions import DataNotDictLikeError
from aiogram.filters import Command
from aiogram.fsm.context import FSMContext
from aiogram.fsm.scene import Scene, SceneRegistry, on
from aiogram.fsm.state import State, StatesGroup
from aiogram.fsm.storage.base import StorageKey
from aiogram.fsm.storage.redis import DefaultKeyBuilder, RedisStorage

from redstore import BusyError, InvalidValueError, LeaseLostError, StateKey, Store, sync
from redstore.adapters.aiogram import Inbox, RedstoreStorage, state_key
from tests.adapters.telegram import dispatcher_on, new_bot, update

KEY = StorageKey(bot_id=1, chat_id=42, user_id=7)


class Form(StatesGroup):
    name = State()


class Size(enum.IntEnum):
    LARGE = 3


@pytest.fixture
def storage(store):
    return RedstoreStorage(store)


async def storage_calls(storage):
    context, seen = FSMContext(storage, KEY), []

    async def look():
        seen.append((await context.get_state(), list((await context.get_data()).items())))

    await look()
    await context.set_state(Form.name)
    await context.set_data({"z": (1, 2), "a": {1: Size.LARGE, None: 2**70}, 5: 0.1, "n": None})
    await look()
    seen.append(await context.update_data({6: (1,)}, z="new", b="ü\n%", **{"": True}))
    seen.append([await context.get_value(name, "default") for name in ("n", "z", "unknown")])
    seen.append(await context.update_data())
    await context.set_data({"n": 1, "z": 2} | {f"long {n}": "x" * 100 for n in range(6)})
    await context.set_state("")
    await look()
    for bad, error in (({"a": {1}}, TypeError), ({"a": date.min}, TypeError)):
        with pytest.raises(error):
            await context.update_data(bad)
    with pytest.raises(DataNotDictLikeError):
        await context.set_data([("a", 1)])
    await look()
    await context.clear()
    await look()
    return seen


async def scenes(storage, feed=Dispatcher.feed_update):
    seen = []

    class Second(Scene, state="second"):
        @on.message.enter()
        async def enter(self, message):
            seen.append(await self.wizard.update_data(visited=True))

        @on.message(F.text == "back")
        async def back(self, message):
            await self.wizard.back()

    class First(Scene, state="first"):
        @on.message.enter()
        async def enter(self, message):
            seen.append(("first", await self.wizard.get_data()))

        @on.message(F.text == "exit")
        async def leave(self, message):
            await self.wizard.exit()

        @on.message()
        async def name(self, message):
            await self.wizard.update_data(name=message.text)
            await self.wizard.goto(Second)

    dispatcher, bot = dispatcher_on(storage), new_bot()
    dispatcher.message.register(First.as_handler(), Command("start"))
    SceneRegistry(dispatcher).add(First, Second)
    for text in ("/start", "Ada", "back", "exit"):
        await feed(dispatcher, bot, update(text, len(seen)))
        seen.append(await storage.get_state(KEY))
    return seen


async def failing_handlers(storage):
    dispatcher, bot, seen = dispatcher_on(storage), new_bot(), []
    written = asyncio.Event()

    @dispatcher.message()
    async def handle(message, state):
        await state.update_data({message.text: True})
        if message.text == "raise":
            raise RuntimeError
        written.set()
        await asyncio.Event().wait()

    with pytest.raises(RuntimeError):
        await dispatcher.feed_update(bot, update("raise"))
    hanging = asyncio.create_task(dispatcher.feed_update(bot, update("hang")))
    await written.wait()
    seen.append(await storage.get_data(KEY))
    hanging.cancel()
    await asyncio.wait([hanging])
    async with storage.create_isolation().lock(KEY):
        return [*seen, await storage.get_data(KEY)]


@pytest.mark.parametrize("scenario", [storage_calls, scenes, failing_handlers])
async def test_a_program_gets_what_it_gets_from_redis_storage(storage, scenario):
    theirs = RedisStorage(fakeredis.FakeAsyncRedis(), DefaultKeyBuilder(with_destiny=True))
    expected = await scenario(theirs)
    await theirs.close()
    assert await scenario(storage) == expected


async def test_scenes_go_the_same_way_under_an_inbox_whose_first_attempts_fail(storage):
    async def fail_once(handler, event, data):
        await handler(event, data)
        if data["turn"].attempt == 1:
            raise ConnectionError

    async def feed(dispatcher, bot, update):
        if fail_once not in dispatcher.update.outer_middleware:
            dispatcher.update.outer_middleware(fail_once)
        inbox = Inbox(storage.store, dispatcher, bot)
        await inbox.put(update)
        await inbox.worker(backoff=0).run_until_idle()

    expected = await scenes(storage)
    await storage.store.erase_user(7)
    assert [each for each, _ in groupby(await scenes(storage, feed))] == expected
    assert await storage.store.dead_letters.list() == []


async def test_each_part_of_a_key_tells_conversations_apart(storage):
    keys = [KEY, replace(KEY, bot_id=2), replace(KEY, thread_id=7), replace(KEY, user_id=8)]
    keys += [replace(KEY, destiny=d) for d in ("", "/", "/inbox", "a", "a@b", "default@b", "a:%")]
    keys += [replace(KEY, business_connection_id="b", destiny=d) for d in ("default", "a", "")]
    for number, key in enumerate(keys):
        await storage.set_state(key, str(number))
    assert [await storage.get_state(key) for key in keys] == [*map(str, range(len(keys)))]
    assert state_key(KEY) == StateKey(42, 7, bot_id=1)


async def test_concurrent_updates_of_data_all_stay(backend):
    storages = [RedstoreStorage(backend.open()) for _ in range(2)]
    await asyncio.gather(*[storages[n % 2].update_data(KEY, {str(n): n}) for n in range(40)])
    assert len(await storages[0].get_data(KEY)) == 40


async def test_a_number_that_json_lacks_is_refused_and_nothing_is_written(storage):
    with pytest.raises(InvalidValueError):
        await storage.update_data(KEY, {"a": 1, "b": float("nan")})
    assert await storage.get_data(KEY) == {}


async def test_a_burst_is_handled_in_order_and_each_update_sees_the_last(storage):
    dispatcher, bot = dispatcher_on(storage), new_bot()

    @dispatcher.message()
    async def handle(message, state):
        heard = await state.get_value("heard", [])
        await asyncio.sleep(0.001)
        await state.update_data(heard=[*heard, message.text])

    texts = [*map(str, range(15))]
    await asyncio.gather(*[dispatcher.feed_update(bot, update(text)) for text in texts])
    assert await storage.get_data(KEY) == {"heard": texts}


def count_in_a_process(url, namespace):
    async def count(storage):
        async with storage.create_isolation().lock(KEY):
            await storage.set_data(KEY, {"count": await storage.get_value(KEY, "count", 0) + 1})

    async def main():
        async with Store.from_url(url, namespace=namespace) as store:
            await asyncio.gather(*[count(RedstoreStorage(store)) for _ in range(30)])

    asyncio.run(main())


@pytest.mark.backends("redis7", "cluster")
async def test_processes_that_share_a_chat_lose_nothing(backend, storage):
    fork = multiprocessing.get_context("fork")  # Importing aiogram again would take seconds.
    place = backend.url, backend.namespace
    processes = [fork.Process(target=count_in_a_process, args=place) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert await storage.get_data(KEY) == {"count": 90}


async def test_a_handler_sees_what_is_written_outside_meanwhile(backend, storage):
    async with storage.create_isolation().lock(KEY):
        other = RedstoreStorage(backend.open())
        await other.set_state(KEY, "outside")
        await other.set_data(KEY, {"from": "outside"})
        assert await storage.get_state(KEY) == "outside"
        assert await storage.get_data(KEY) == {"from": "outside"}


@pytest.mark.backends("redis7")
async def test_a_handler_sees_what_it_wrote_with_a_blocking_call(backend, storage):
    with sync.Store.from_url(backend.url, namespace=backend.namespace) as blocking:
        for number in range(5):
            async with storage.create_isolation().lock(KEY):
                blocking.slots.set_data(state_key(KEY), "number", number)
                assert await storage.get_data(KEY) == {"number": number}


@pytest.mark.parametrize("state", [None, "", "form"])
@pytest.mark.parametrize(
    "data", [{}, {"a": [1]}, {"a": "x" * 2000}], ids=["none", "small", "large"]
)
async def test_the_first_reads_in_a_lock_give_the_slot(storage, state, data):
    await storage.set_state(KEY, state)
    await storage.set_data(KEY, data)
    async with storage.create_isolation().lock(KEY):
        assert await storage.get_state(KEY) == state
        (await storage.get_data(KEY))["changed"] = True
        assert await storage.get_data(KEY) == data


async def test_a_slow_handler_keeps_its_lock(backend):
    ours, other = (RedstoreStorage(backend.open(lease=0.3)) for _ in range(2))
    async with ours.create_isolation().lock(KEY):
        with pytest.raises(BusyError):
            async with other.create_isolation(wait=0.6).lock(KEY):
                pass
        await ours.set_state(KEY, "done")


async def test_a_replaced_handler_cannot_write_even_inside_a_second_lock(store, storage):
    isolation, inner = storage.create_isolation(), replace(KEY, destiny="aiogd:stack:")
    async with isolation.lock(KEY), isolation.lock(inner):
        await store.break_lease(state_key(KEY))
        await storage.set_state(inner, "still held")
        with pytest.raises(LeaseLostError):
            await storage.update_data(KEY, {"late": True})
    assert await storage.get_data(KEY) == {}


async def test_spawned_tasks_write_later_and_spawned_updates_wait(storage):
    dispatcher, bot, spawned, order = dispatcher_on(storage), new_bot(), [], []
    returned = asyncio.Event()

    async def later(state):
        await returned.wait()
        await state.update_data(later=True)

    @dispatcher.message()
    async def handle(message, state):
        if message.text == "first":
            work = later(state), dispatcher.feed_update(bot, update("second"))
            spawned.extend(map(asyncio.create_task, work))
            await asyncio.sleep(0.05)
        await state.update_data({message.text: True})
        order.append(message.text)

    await dispatcher.feed_update(bot, update("first"))
    returned.set()
    await asyncio.gather(*spawned)
    assert order == ["first", "second"]
    assert await storage.get_data(KEY) == {"first": True, "second": True, "later": True}


async def test_the_dispatcher_keeps_an_empty_storage_and_its_shutdown_leaves_the_store_open(
    storage,
):
    dispatcher = dispatcher_on(storage)
    assert dispatcher.storage is storage
    await dispatcher.emit_shutdown()
    await storage.set_state(KEY, "after")
    assert await storage.store.slots.get_state(state_key(KEY)) == "after"


async def test_erasing_a_user_removes_every_destiny(backend, store, storage):
    for key in (
        KEY,
        replace(KEY, destiny="scenes_history"),
        replace(KEY, business_connection_id="b"),
    ):
        await storage.set_data(key, {"note": "private"})
    await storage.set_data(replace(KEY, user_id=8), {"note": "kept"})
    await store.erase_user(7)
    assert b"private" not in backend.everything()
    assert await store.slots.len() == 1
