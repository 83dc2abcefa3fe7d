"""A server at its memory limit."""

import asyncio
import time

import pytest

from redstore import (
    CorruptDataError,
    LeaseLostError,
    Message,
    OutcomeUnknownError,
    Session,
    Store,
    UnavailableError,
)
from tests.faults.load import ROUNDS
from tests.support.proxy import CUT, SILENCE
from tests.support.waiting import eventually


def refused(load):
    return sum(call.outcome == "refused" for call in load.read().values())


def test_a_full_server_refuses_writes_cleanly_and_work_resumes(server, new_load):
    load = new_load(server).start(3)
    for _ in range(2 * ROUNDS):
        load.advance(3)
        goal = refused(load) + 100
        # The limit is just ahead, so that the load's own writes run into it.
        server.client.config_set("maxmemory", server.client.info()["used_memory"] + 20_000)
        load.wait(lambda goal=goal: refused(load) >= goal)
        server.client.config_set("maxmemory", 0)
    load.advance()
    load.verify(UnavailableError)
    assert not [call for call in load.calls.values() if call.kind == "read" and call.error]


@pytest.mark.parametrize("writing", [False, True])
async def test_many_calls_that_return_one_large_slot_do_not_fill_the_server(server, writing):
    size, calls = 50_000, 4000

    async def call(slot):
        data = await (slot.update_data({"n": 1}) if writing else slot.get_all_data())
        return len(data["text"])

    async with Store.from_url(server.url) as store:
        slot = store.slots.context("shared")
        await slot.set_data("text", "x" * size)
        assert await asyncio.gather(*[call(slot) for _ in range(calls)]) == [size] * calls
    assert server.client.info()["used_memory_peak"] < size * calls / 4


async def test_reads_and_deletes_work_on_a_full_server(server):
    async with Store.from_url(server.url) as store:
        for id in "abc":
            await store.slots.update_data(id, {"x": 1, "y": 2})
            await store.sessions.save_session(
                Session(id=id, agent_id="bot", messages=[Message("user", id)])
            )
        with pytest.raises(UnavailableError, match="maxmemory"):  # noqa: PT012
            async with store.turn("a") as turn:
                turn.data["x"] = 3
                turn.append(Message("user", "more"))
                server.client.config_set("maxmemory", 1)

    async with Store.from_url(server.url) as store:  # A new process, such as an operator's.
        with pytest.raises(UnavailableError, match="maxmemory"):
            await store.slots.set_data("a", "x", 4)
        assert await store.slots.get_all_data("a") == {"x": 1, "y": 2}
        assert len(await store.sessions.load_messages("a")) == 1
        assert len(await store.sessions.list_sessions("bot")) == await store.slots.len() == 3
        await store.slots.clear_all("a")
        await store.slots.clear_data("b")
        await store.slots.delete_data("c", "x", "y")
        await store.sessions.delete_session("a")
        assert await store.sessions.clear_agent_sessions("bot") == 2
    assert server.client.keys() == [b"redstore:{0}:layout"]


def test_volatile_eviction_gives_errors_only(server, proxy, new_load):
    server.client.config_set("maxmemory-policy", "volatile-lru")
    load = new_load(server, via=proxy.url, store={"lease": 1}).start(3)
    proxy.replies = {CUT: 0.05}
    for _ in range(8 * ROUNDS):
        load.advance(1)
        server.client.config_set("maxmemory", 1)
        time.sleep(0.005)
        server.client.config_set("maxmemory", 0)
    proxy.heal()
    load.advance()
    load.verify(UnavailableError, OutcomeUnknownError, LeaseLostError)
    assert server.client.info()["evicted_keys"] > 0


def evict(server):
    server.client.config_set("maxmemory-policy", "volatile-lru")
    server.client.config_set("maxmemory", 1)
    while any(server.client.pttl(key) > 0 for key in server.client.scan_iter()):
        time.sleep(0.01)
    server.client.config_set("maxmemory", 0)


async def test_an_evicted_lease_stores_nothing(server):
    async with Store.from_url(server.url) as store:
        with pytest.raises(LeaseLostError):  # noqa: PT012
            async with store.turn("chat") as turn:
                turn.state = "stale"
                evict(server)
        assert await store.slots.get_state("chat") is None
        await store.slots.set_state("chat", "next")
        assert await store.slots.get_state("chat") == "next"


async def test_an_evicted_receipt_is_never_a_second_write(server, proxy):
    async with Store.from_url(proxy.url, deadline=9) as store:
        await store.sessions.append_messages("chat", [Message("user", "one")], create_for="bot")
        proxy.spoil_next_reply(SILENCE, to=b"two")
        append = asyncio.create_task(
            store.sessions.append_messages("chat", [Message("user", "two")])
        )
        await eventually(lambda: proxy.injected)
        evict(server)
        proxy.cut()
        with pytest.raises(OutcomeUnknownError, match="receipt"):
            await append
        assert [m.content for m in await store.sessions.load_messages("chat")] == ["one", "two"]


async def test_eviction_lets_no_message_in_twice(server):
    async def handler(turn, payload):
        pass

    server.client.config_set("maxmemory-policy", "volatile-lru")
    async with Store.from_url(server.url) as store:
        assert await store.send("chat", "hi", id=1)
        await store.worker(handler).run_until_idle()
        evict(server)
        assert not await store.send("chat", "hi", id=1)

        # Two days later, a send to another chat clears those ids away.
        server.client.zadd("redstore:{0}:seen:default:chat", {"1": 1})
        server.client.zadd("redstore:{0}:sweep", {"default:chat": 1})
        await store.send("other", "hi", id=1)
        assert server.client.keys("*:seen:*") == [b"redstore:{0}:seen:default:other"]


async def test_an_evicted_history_is_an_error_and_not_an_empty_session(server):
    async with Store.from_url(server.url, session_ttl=600) as store:
        await store.sessions.append_messages("chat", [Message("user", "one")], create_for="bot")
        server.client.delete("redstore:{0}:history:chat")  # Eviction takes one key at a time.
        with pytest.raises(CorruptDataError, match="history:chat"):
            await store.sessions.load_session("chat")
        with pytest.raises(CorruptDataError, match="history:chat"):
            await store.sessions.append_messages("chat", [Message("user", "two")])
