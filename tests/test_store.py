import asyncio
import time

import pytest

from redstore import ConfigurationError, Store, UnavailableError
from tests.support.servers import Server


@pytest.mark.parametrize(
    "url",
    [
        "",
        None,
        "localhost:6379",
        "http://:hunter2@localhost",
        "redis://",
        "redis://:hunter2@localhost:port",
        "redis://:hunter2@localhost/db",
        "redis://:hun/ter2@localhost",
        "redis+sentinel://:hunter2@localhost",
        "redis+cluster://localhost/3",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigurationError) as raised:
        Store.from_url(url)
    assert "ter2" not in str(raised.value)
    assert raised.value.__cause__ is None


@pytest.mark.parametrize(
    "options",
    [{"namespace": "a{b}"}, {"partitions": 0}, {"lease": 0}, {"slot_ttl": -1}, {"deadline": "1"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        Store.from_url("memory://", **options)


async def test_memory_is_private_unless_named():
    urls = ["memory://", "memory://", "memory://test-shared", "memory://test-shared"]
    stores = [Store.from_url(url) for url in urls]
    await stores[0].slots.set_state("k", "a")
    await stores[2].slots.set_state("k", "b")
    assert [await store.slots.get_state("k") for store in stores] == ["a", None, "b", "b"]
    for store in stores:
        await store.aclose()


def test_a_store_outlives_its_first_event_loop():
    store = Store.from_url("memory://")
    asyncio.run(store.slots.set_state("k", "a"))
    assert asyncio.run(store.slots.get_state("k")) == "a"


async def test_a_closed_store_says_so(store):
    await store.slots.set_state("k", "a")
    await store.aclose()
    await store.aclose()
    with pytest.raises(ConfigurationError, match="closed"):
        await store.slots.get_state("k")


async def test_another_number_of_partitions_is_refused(backend):
    await backend.open(partitions=2).slots.set_state("k", "a")
    with pytest.raises(ConfigurationError, match="partitions=2"):
        await backend.open(partitions=3).slots.get_state("k")


@pytest.mark.backends("redis7", "cluster")
async def test_ten_thousand_tasks_share_a_few_connections(store, backend):
    async def take(n):
        async with store.turn(f"chat{n % 5000}") as turn:
            turn.data["n"] = turn.data.get("n", 0) + 1

    def connections():
        return sum(client.info()["total_connections_received"] for client in backend.clients)

    before = connections()
    await asyncio.gather(*map(take, range(10_000)))
    assert connections() - before <= 6 * len(backend.clients)
    counts = await asyncio.gather(*[store.slots.get_data(f"chat{n}", "n") for n in range(5000)])
    assert set(counts) == {2}


async def test_a_dead_server_is_unavailable_and_work_resumes(binary, tmp_path):
    with Server(binary, tmp_path) as server:
        async with Store.from_url(server.url, deadline=1.5) as store:
            await store.slots.set_state("k", "a")
            server.kill()
            time.sleep(0.01)  # The loop gets no chance to notice.
            async with Store.from_url(server.url, deadline=1.5) as fresh:
                for each in (store, fresh):
                    with pytest.raises(UnavailableError, match="not applied"):
                        await asyncio.wait_for(each.slots.set_state("k", "b"), 10)
            server.start()
            await store.slots.set_state("k", "c")
            assert await store.slots.get_state("k") == "c"


async def test_a_wrong_password_fails_at_once(binary, tmp_path):
    with Server(binary, tmp_path, password="right") as server:
        for login in (":hunter2@", ""):
            async with Store.from_url(f"redis://{login}127.0.0.1:{server.port}") as store:
                with pytest.raises(ConfigurationError, match="password") as raised:
                    await asyncio.wait_for(store.slots.get_state("k"), 5)
                assert "hunter2" not in str(raised.value)


async def test_it_works_with_eager_tasks(store):
    loop = asyncio.get_running_loop()
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", None))  # New in Python 3.12.
    try:
        async with asyncio.timeout(30), store.turn("chat") as turn:
            turn.state = "menu"
    finally:
        loop.set_task_factory(None)
    assert await store.slots.get_state("chat") == "menu"
