"""Each call returns what its one application did, though the reply to that was lost."""

import asyncio

import pytest

from redstore import (
    ConflictError,
    Message,
    NotFoundError,
    OutcomeUnknownError,
    Session,
    UnavailableError,
)
from tests.support.mail import serving
from tests.support.proxy import CUT, ERROR, HALF, SILENCE, Proxy

pytestmark = pytest.mark.backends("redis7", "redis8", "valkey")


@pytest.fixture
def proxy(backend, deployments):
    with Proxy(deployments(backend.name).port) as proxy:
        yield proxy


@pytest.fixture
async def store(backend, proxy):
    async with backend.open(proxy.url) as store:
        yield store


async def texts(store, id):
    return [message.content for message in await store.sessions.load_messages(id)]


@pytest.mark.parametrize("fault", [CUT, HALF, ERROR])
async def test_each_call_returns_its_true_result(store, proxy, fault):
    async def check(prefix, spoiled):
        slots, sessions, chat = store.slots, store.sessions, prefix + "chat"
        assert await spoiled(slots.transition(chat, None, "paying")) is True
        assert await spoiled(slots.transition(chat, None, "paying")) is False
        assert await spoiled(slots.update_data(chat, {"a": 1})) == {"a": 1}
        session = Session(id=chat, agent_id=prefix, messages=[Message("user", "one")])
        await spoiled(sessions.save_session(session))
        session.messages.append(Message("user", "two"))
        await spoiled(sessions.save_session(session))
        await spoiled(sessions.append_messages(chat, [Message("user", "three")]))
        with pytest.raises(ConflictError):
            await spoiled(sessions.save_session(session))
        with pytest.raises(NotFoundError):
            await spoiled(sessions.append_messages("nobody", [Message("user", "hi")]))
        async with store.turn(chat) as turn:
            turn.append(Message("user", "four"))
            await spoiled(turn.checkpoint())
        assert await texts(store, chat) == ["one", "two", "three", "four"]
        token = await spoiled(sessions.create_resume_token(chat, single_use=True))
        assert (await sessions.load_by_resume_token(token)).id == chat
        assert await spoiled(sessions.clear_agent_sessions(prefix)) == 1
        assert await spoiled(store.send(chat, "hi", id="update-1")) is True
        assert await spoiled(store.send(chat, "hi", id="update-1")) is False

    async def spoiled(call):
        before = proxy.injected[fault]
        proxy.spoil_next_reply(fault, to=b"EVAL")
        try:
            return await call
        finally:
            assert proxy.injected[fault] == before + 1

    await check("warm", lambda call: call)  # So that no spoiled reply is a mere NOSCRIPT.
    await check("spoiled", spoiled)


async def test_every_append_lands_once_when_a_fifth_of_the_replies_are_dropped(store, proxy):
    async def append(task):
        for step in range(100):
            message = Message("user", f"{task}.{step}")
            await store.sessions.append_messages("chat", [message], create_for="bot")

    await store.slots.set_state("chat", "connected")
    proxy.replies = {CUT: 0.2}
    await asyncio.gather(*map(append, range(10)))
    proxy.heal()
    assert proxy.injected[CUT] > 3
    stored = await texts(store, "chat")
    assert len(stored) == 1000
    for task in range(10):
        assert [t for t in stored if t.startswith(f"{task}.")] == [
            f"{task}.{n}" for n in range(100)
        ]


async def test_writes_keep_their_receipts_alive_and_few(backend, store, monkeypatch):
    await asyncio.gather(*[store.slots.set_state(f"chat{n}", "a") for n in range(100)])
    key = backend.key("writer")
    backend.redis(key).pexpire(key, 60_000)
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 11)
    await store.slots.set_state("chat", "b")
    assert backend.redis(key).pttl(key) > 60_000
    assert backend.redis(key).hlen(key) == 2


async def test_a_write_with_no_reply_by_the_deadline_is_unknown(backend, proxy):
    store = backend.open(proxy.url, deadline=1.5)
    await store.sessions.append_messages("chat", [Message("user", "one")], create_for="bot")
    await store.sessions.append_messages("chat", [Message("user", "two")])
    proxy.spoil_next_reply(SILENCE, to=b"three")
    proxy.replies = {SILENCE: 1}
    with pytest.raises(OutcomeUnknownError):
        await store.sessions.append_messages("chat", [Message("user", "three")])
    with pytest.raises(UnavailableError):
        await store.sessions.append_messages("chat", [Message("user", "four")])
    proxy.heal()
    assert await texts(backend.open(), "chat") == ["one", "two", "three"]
    await store.aclose()


async def test_a_commit_that_breaks_off_spoils_no_other_when_the_reply_is_lost(
    store, backend, proxy
):
    backend.damaged, attempts = True, asyncio.Queue()
    started, go = asyncio.Barrier(3), asyncio.Event()

    async def handle(turn, payload):
        if payload == "next":
            attempts.put_nowait(turn.attempt)
        elif not go.is_set():
            await started.wait()
            await go.wait()

    await store.send_many([("good", "first"), ("bad", "first"), ("good", "next")])
    async with serving(store, handle):
        await started.wait()
        backend.clients[0].set(f"{store.namespace}:{{0}}:line:bad", "not a queue")
        proxy.spoil_next_reply(to=b"workers/ack")
        go.set()
        assert await attempts.get() == 1
