import asyncio
import gc
import json
from datetime import timedelta

import pytest

from redstore import (
    ConfigurationError,
    Defer,
    InvalidValueError,
    LeaseLostError,
    Reject,
    Session,
    TooLargeError,
    sync,
)
from redstore.testing import advance_time
from tests.support.mail import KEY, serving
from tests.support.waiting import eventually

EVERYWHERE = pytest.mark.backends("memory", "real", "cluster")


async def take(events, count):
    async with asyncio.timeout(30):
        return [await anext(events) for _ in range(count)]


def told(events):
    return [(event.type, event.data) for event in events]


async def emit(store, *items, key=KEY):
    async with store.turn(key) as turn:
        for item in items:
            await turn.emit(item)


async def kept(store, key=KEY):
    records = (await store.inspect(key, last=10**6)).records
    return [(it["type"], it["data"]) for each in records.get("events", []) for it in each["events"]]


@EVERYWHERE
async def test_a_reader_elsewhere_sees_each_emit_before_the_commit(store, backend):
    events, seen = backend.open().events(KEY), []

    async def handler(turn, payload):
        for item in payload:
            await turn.emit(item)
            seen.extend(await take(events, 1))
        return "result"

    items = ["é\x00\n", {"a": [1, 2**70]}, None]
    await store.send(KEY, items, id="a:%1")
    await store.worker(handler).run_until_idle()
    seen += await take(events, 1)
    assert told(seen) == [*(("data", item) for item in items), ("done", "result")]
    assert {event.message_id for event in seen} == {"a:%1"}


async def test_a_reader_resumes_behind_any_event(store, backend):
    await emit(store, *range(20))
    await emit(store, "more")
    everything = await take(store.events(KEY), 23)
    assert [event.data for event in everything] == [*range(20), None, "more", None]
    assert backend.redis(backend.key("stream")).xlen(backend.key("stream")) < 20  # Shared writes.
    for n, event in enumerate(everything, 1):
        assert await take(store.events(KEY, after=event.id), 23 - n) == everything[n:]
    waiting = asyncio.create_task(take(store.events(KEY, after=everything[-1].id), 1))
    await emit(store, "live")
    assert told(await waiting) == [("data", "live")]


async def test_an_abandoned_attempt_is_followed_by_a_restart_or_a_failure(store):
    errors = [ValueError(), Defer(0), Reject('no "tea"\n\\')]

    async def handler(turn, payload):
        await turn.emit("a")
        await turn.emit("b")
        raise errors.pop(0)

    await store.send(KEY, None)
    await store.worker(handler, backoff=0).run_until_idle()
    (letter,) = await store.dead_letters.list()
    attempt = [("data", "a"), ("data", "b")]
    assert await kept(store) == [*attempt, ("restart", None)] * 2 + [
        *attempt,
        ("failed", letter.error),
    ]


@EVERYWHERE
async def test_a_silent_handler_ends_with_an_event_once_there_are_any(store):
    async def handler(turn, payload):
        if payload == "bad":
            raise Reject("no")
        return payload

    await store.send(KEY, "unseen")
    await store.worker(handler).run_until_idle()
    assert await kept(store) == []
    await emit(store, "a")
    await store.send(KEY, "good", id="a:%41=")
    await store.send(KEY, "bad", id=2)
    await store.worker(handler).run_until_idle()
    *_, done, failed = await take(store.events(KEY), 4)
    assert (done.type, done.data, done.message_id) == ("done", "good", "a:%41=")
    assert (failed.type, failed.message_id) == ("failed", "2")


@EVERYWHERE
async def test_a_reader_sees_a_silent_handler_end_in_a_new_conversation(store, backend):
    async def handler(turn, payload):
        return payload

    reading = asyncio.create_task(take(backend.open().events(KEY), 1))
    await eventually(lambda: backend.keys("stream"))
    await store.send(KEY, "result")
    await store.worker(handler).run_until_idle()
    assert told(await reading) == await kept(store) == [("done", "result")]
    await store.erase_user(7)
    assert backend.keys() == []


@pytest.mark.backends("redis7")
async def test_a_reader_renews_its_stream_but_not_an_erased_users(store, backend, monkeypatch):
    monkeypatch.setattr("redstore.events.reading._REOPEN_SECONDS", 0.01)
    reading = asyncio.create_task(take(store.events(KEY), 1))
    await eventually(lambda: backend.keys("stream"))
    (client,), head = backend.clients, backend.key("events")
    client.expire(head, 60)
    await eventually(lambda: client.ttl(head) > 60)
    await store.erase_user(7)
    await asyncio.sleep(0.1)
    assert backend.keys() == []
    await emit(store, "a")
    assert told(await reading) == [("data", "a")]


async def test_an_interrupted_answer_fails(store):
    async def handler(turn, payload):
        if payload == "long":
            await turn.emit("a")
            await store.send(KEY, "stop", interrupt=True)
            await asyncio.sleep(60)

    await store.send(KEY, "long")
    await store.worker(handler).run_until_idle()
    assert [event_type for event_type, _ in await kept(store)] == ["data", "failed", "done"]


async def test_done_does_not_come_if_the_commit_is_refused(store, backend):
    async def handler(turn, payload):
        await turn.emit(turn.attempt)
        turn.state = "mine"
        if turn.attempt == 1:
            await asyncio.to_thread(backend.redis(slot).hset, slot, "state", "theirs")

    await store.slots.set_state(KEY, "start")
    slot = backend.key("slot")
    await store.send(KEY, None)
    await store.worker(handler, backoff=0).run_until_idle()
    assert await kept(store) == [("data", 1), ("restart", None), ("data", 2), ("done", None)]


async def test_a_plain_turn_ends_with_done_or_failed(store):
    async def broken():
        async with store.turn(KEY) as turn:
            await turn.emit("a")
            await turn.checkpoint()
            await turn.emit("b")
            await turn.emit("c")
            raise KeyError

    with pytest.raises(KeyError):
        await broken()
    await emit(store, "d")
    events = await take(store.events(KEY), 6)
    assert [event.type for event in events] == ["data"] * 3 + ["failed", "data", "done"]
    assert {event.message_id for event in events} == {None}


async def test_a_replaced_holder_emits_nothing(store, backend):
    async def replaced():
        async with store.turn(KEY) as turn:
            await turn.emit("old")
            lease = backend.key("lease")
            backend.redis(lease).hset(lease, "until", 0)
            await emit(backend.open(), "new")
            await turn.emit("late")

    with pytest.raises(LeaseLostError):
        await replaced()
    events = await kept(store)
    assert [event_type for event_type, _ in events] == ["data", "failed", "data", "done"]
    assert events[2] == ("data", "new")


async def test_a_slow_reader_holds_up_nobody_and_is_told_of_the_gap(store, backend):
    await emit(store, "first")
    slow = store.events(KEY)
    await take(slow, 2)
    await emit(store, *[f"{n:02}" * 50_000 for n in range(50)])
    assert len(backend.everything()) < 2.2 * 2**20
    gap, after = await take(slow, 2)
    assert (gap.type, after.type) == ("gap", "data")
    rest = await take(slow, 50 - int(after.data[:2]))
    assert (rest[-2].data[:2], rest[-1].type) == ("49", "done")
    assert await take(store.events(KEY, after=gap.id), 1) == [after]
    assert await take(store.events(KEY), 1) == [after]


@pytest.mark.backends("memory")
async def test_old_events_go_and_an_idle_conversation_leaves_none(store, backend):
    await emit(store, "old")
    (old,) = await take(store.events(KEY), 1)
    await advance_time(store, timedelta(minutes=40))
    await emit(store, "recent")
    await advance_time(store, timedelta(minutes=40))
    assert told(await take(store.events(KEY, after=old.id), 2)) == [
        ("gap", None),
        ("data", "recent"),
    ]
    await emit(store, "new")
    assert b'"old"' not in backend.everything()

    live = store.events(KEY)
    await take(live, 4)
    waiting = asyncio.create_task(take(live, 1))
    await asyncio.sleep(0)
    await advance_time(store, timedelta(minutes=61))
    assert backend.keys() == []
    assert told(await take(store.events(KEY, after=old.id), 1)) == [("gap", None)]
    await emit(store, "anew")
    assert told(await waiting) == [("data", "anew")]  # It missed nothing.
    assert told(await take(store.events(KEY, after=old.id), 2)) == [("gap", None), ("data", "anew")]


async def test_an_id_that_was_never_given_is_a_gap_and_no_hang(store):
    await emit(store, "a")
    events = store.events(KEY, after="99999999999999-5")
    assert told(await take(events, 1)) == [("gap", None)]
    await emit(store, "b")
    assert told(await take(events, 1)) == [("data", "b")]


@pytest.mark.parametrize("lost", ["events", "stream"])
async def test_a_key_that_redis_evicted_is_a_gap(store, backend, lost):
    await emit(store, "a")
    (first,) = await take(store.events(KEY), 1)
    backend.redis(backend.key(lost)).delete(backend.key(lost))
    await asyncio.sleep(0.002)  # The new stream starts in another millisecond.
    await emit(store, "b")
    assert told(await take(store.events(KEY, after=first.id), 2)) == [("gap", None), ("data", "b")]


@EVERYWHERE
async def test_events_are_copied_and_erased(store, backend, target, file):
    await emit(store, "secret", "words")
    first, *rest = await take(store.events(KEY), 3)
    assert (await store.export_user(7))["events"][0]["events"][0]["data"] == "secret"
    await store.admin.export_file(file)
    copy = target.open(partitions=3)
    await copy.admin.import_file(file)
    await emit(copy, "more")
    assert (await take(copy.events(KEY, after=first.id), 3))[:2] == rest

    async def handler(turn, payload):
        await turn.emit("secret")
        await turn.emit("secret")
        await asyncio.sleep(60)

    await store.send(KEY, None)
    async with serving(store, handler):
        await take(store.events(KEY), 4)
        assert (await store.erase_user(7))["events"] == 1
    assert backend.keys() == []


async def test_the_events_of_a_users_session_are_erased(store, backend):
    await store.sessions.save_session(Session(id="chat", agent_id="bot", user_id=7))
    await emit(store, "secret", key="chat")
    await store.erase_user(7)
    assert backend.keys() == []


async def test_erasure_takes_only_the_users_events_from_a_shared_actor(
    store, backend, target, file
):
    async def expert(turn, text):
        await turn.emit(text)
        return text

    for user in (8, 7, 9):
        async with store.turn(f"1:{user}") as turn:
            turn.send("expert", f"secret of {user}")
        await store.worker(expert).run_until_idle()
    await store.admin.export_file(file)
    await target.open().admin.import_file(file)
    for place in (target, backend):
        each = place.open()
        (exported,) = (await each.export_user(7))["events"]
        assert [event["data"] for event in exported["events"]] == ["secret of 7"] * 2
        await each.erase_user(7)
        assert b"secret of 7" not in place.everything()
        events = await take(each.events("expert"), 4)
        assert [event.data for event in events] == ["secret of 8"] * 2 + ["secret of 9"] * 2
        assert await take(each.events("expert", after=events[1].id), 2) == events[2:]


@pytest.mark.backends("memory")
async def test_erasure_reaches_an_old_event_that_others_keep_alive(store, backend):
    async def expert(turn, text):
        await turn.emit(text)

    for user, minutes in ((7, 50), (8, 20)):
        async with store.turn(f"1:{user}") as turn:
            turn.send("expert", f"secret of {user}")
        await store.worker(expert).run_until_idle()
        await advance_time(store, timedelta(minutes=minutes))
    assert b"secret of 7" in backend.everything()
    await store.erase_user(7)
    assert b"secret of 7" not in backend.everything()
    await advance_time(store, timedelta(minutes=50))
    assert [it async for it in store.admin.doctor() if it.status == "fail"] == []
    await advance_time(store, timedelta(minutes=60))
    assert backend.keys() == []


async def test_an_export_whose_keys_were_reordered_imports(store, target, file):
    for n in range(6):
        await emit(store, n)
    await store.admin.export_file(file)
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    lines[1]["stream"] = dict(reversed(lines[1]["stream"].items()))
    file.write_text("\n".join(map(json.dumps, lines)))
    await target.open().admin.import_file(file)
    assert await kept(target.open()) == await kept(store)


@pytest.mark.backends("redis7")
async def test_idle_readers_share_connections_and_no_text_is_published(store, backend):
    client = backend.clients[0]
    before = client.info()["connected_clients"]
    readers = [asyncio.create_task(take(store.events(f"chat-{n}"), 1)) for n in range(500)]
    with client.pubsub(ignore_subscribe_messages=True) as heard:
        heard.psubscribe(f"{backend.namespace}:*")
        await emit(store, "secret", key="chat-7")
        assert told(await readers.pop(7)) == [("data", "secret")]
        message = await eventually(heard.get_message)
    assert b"secret" not in message["data"]
    assert b"chat-7" not in message["data"]
    scripts = client.info("commandstats")["cmdstat_evalsha"]["calls"]
    await asyncio.sleep(0.5)
    assert client.info("commandstats")["cmdstat_evalsha"]["calls"] - scripts < 10
    assert client.info()["connected_clients"] - before < 10
    await store.aclose()
    errors = await asyncio.gather(*readers, return_exceptions=True)
    assert {type(error) for error in errors} == {ConfigurationError}


@pytest.mark.backends("redis7")
async def test_a_process_hears_only_the_conversations_that_it_reads(store, backend, monkeypatch):
    monkeypatch.setattr("redstore.events.reading._POLL_SECONDS", 0.002)

    def channels():
        return len(backend.clients[0].pubsub_channels(f"{backend.namespace}:hint:events*"))

    staying = asyncio.create_task(take(store.events(KEY), 1))
    readers = [asyncio.create_task(take(store.events(f"chat-{n}"), 1)) for n in range(600)]
    await eventually(lambda: channels() == 601)
    while readers:
        readers.pop().cancel()
    await eventually(lambda: gc.collect() >= 0 and 0 < channels() < 100)
    await emit(store, "a")
    assert told(await staying) == [("data", "a")]


@pytest.mark.backends("redis7")
async def test_readers_work_without_pub_sub(backend):
    client, name = backend.clients[0], backend.namespace
    client.execute_command("ACL", "SETUSER", name, "on", ">pw", "~*", "resetchannels", "+@all")
    store = backend.open(username=name, password="pw")
    events = store.events(KEY)
    for item in "ab":
        waiting = asyncio.create_task(take(events, 2))
        await asyncio.sleep(0.05)
        await emit(store, item)
        assert told(await waiting) == [("data", item), ("done", None)]
    await store.aclose()
    client.acl_deluser(name)


async def test_blocking_code_emits_and_reads(backend):
    def use():
        with sync.Store.from_url(backend.url, namespace=backend.namespace) as store:
            events = store.events(KEY)
            with store.turn(KEY) as turn:
                turn.emit("a")
                turn.emit("b")
                seen = [next(events), next(events)]
            store.limiter("api", 1).acquire()
            return [*seen, next(events)]

    assert told(await asyncio.to_thread(use)) == [("data", "a"), ("data", "b"), ("done", None)]


@pytest.mark.backends("memory")
async def test_bad_input_is_refused_at_once(store):
    for after in ("x", "1-2-3", "-1", "1\n", 5, "9" * 30):
        with pytest.raises(InvalidValueError, match="after"):
            store.events(KEY, after=after)
    async with store.turn(KEY) as turn:
        with pytest.raises(InvalidValueError):
            await turn.emit(b"bytes")
        with pytest.raises(TooLargeError):
            await turn.emit("x" * 2**20)
    with pytest.raises(LeaseLostError):
        await turn.emit("too late")
    assert await kept(store) == []
