"""Inspecting, listing and counting."""

import asyncio
import os
import shlex
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from redstore import ConflictError, Defer, MemoryEntry, Message, Session, StateKey
from redstore.testing import advance_time
from tests.admin.world import ANN, BOB
from tests.support.waiting import eventually


async def test_inspect_shows_what_is_stored(backend):
    store = backend.open(slot_ttl=600)
    await ANN.fill(store)
    found = await store.inspect(ANN.key, last=2)
    assert (found.state, found.data, found.dead_letters) == ("checkout", ANN.data, 1)
    assert 570 < found.ttl <= 600
    assert (found.session.messages, found.message_count) == (ANN.messages[-2:], 4)
    assert (found.holder, found.waiters, found.session_ttl, found.damage) == (None, 0, None, [])
    (box,) = found.mailboxes
    assert (box.kind, box.depth, box.timer_count, box.ready) == ("default", 2, 1, 2)
    assert 0 <= box.age < 30
    assert [item.payload for item in box.messages] == ["first jasmine", "second jasmine"]
    with pytest.raises(ConflictError):
        await store.sessions.save_session(found.session)


@pytest.mark.backends("redis7")
@pytest.mark.parametrize("name", ["kinds", "failed:42:7", "lease:42:7", "mail:default:42:7"])
async def test_inspect_reports_a_damaged_key_and_shows_the_rest(backend, store, name):
    await ANN.fill(store)
    backend.damaged = True
    backend.clients[0].set(f"{backend.namespace}:{{0}}:{name}", "x")
    found = await store.inspect(ANN.key)
    assert (found.state, found.message_count) == ("checkout", 4)
    assert [name in each for each in found.damage] == [True]


async def test_schedules_do_not_hide_the_mail_behind_them(backend):
    store = backend.open(partitions=1)
    for n in range(5):
        await store.set_timer(f"user {n}", "digest", cron="0 9 * * *")
    await store.send("chat", "hi", delay=3 * 86400)
    assert [each.key for each in await store.admin.mail(limit=3)] == ["chat"]


async def test_inspecting_an_unknown_key_creates_nothing(backend, store):
    assert not (await store.inspect("nobody")).exists
    assert backend.everything() == b""


async def test_inspect_names_the_holder_and_counts_waiters(backend, store):
    async def wait():
        async with backend.open().turn("chat"):
            pass

    async def two_wait():
        return (await store.inspect("chat")).waiters == 2

    async with store.turn("chat"):
        waiting = asyncio.gather(wait(), wait())
        await eventually(two_wait)
        holder = (await store.inspect("chat")).holder
    await waiting
    assert (holder.host, holder.pid) == (socket.gethostname(), os.getpid())
    assert holder.held_for >= 0
    assert holder.expires_in > 0


async def test_inspect_shows_attempts_and_the_last_error(store):
    async def fail_then_defer(turn, payload):
        raise ValueError("no tea") if turn.attempt == 1 else Defer(3600)

    await store.send("chat", "hi")
    await store.worker(fail_then_defer, backoff=0).run_until_idle()
    found = await store.inspect("chat")
    (item,) = found.mailboxes[0].messages
    assert (item.attempts, item.error) == (1, "ValueError: no tea")
    assert 3500 < (item.retry_at - found.at).total_seconds() <= 3600


async def test_mail_behind_a_deferred_message_is_not_ready(store):
    async def defer(turn, payload):
        raise Defer(86400)

    for n in range(3):
        await store.send("chat", n)
    await store.worker(defer).run_until_idle()
    queue = (await store.admin.stats()).backlog.queues["default"]
    assert (queue.ready, queue.later, queue.oldest) == (0, 3, None)


@pytest.mark.backends("real", "cluster")
async def test_redis_cli_alone_prints_a_history_in_any_script(store, redis_cli):
    texts = {
        "user": "два чая 茶 🍵",
        "assistant": "a\nb\x1b\x9b",
        "tool": [{"n": 1}],
        "x": [b"\xff"],
    }
    messages = [Message(role, text) for role, text in texts.items()]
    await store.sessions.append_messages("chat", [*messages, Message("y", None)], create_for="a")
    (command,) = [each for each in (await store.inspect("chat")).commands if "history" in each]
    _, *words = shlex.split(command)
    assert "EVAL_RO" in words
    lines = ["user: два чая 茶 🍵", "assistant: a b  ", 'tool: [{"n":1}]', "x: (binary)", "y: "]
    assert subprocess.check_output([redis_cli, *words]).decode().splitlines() == lines
    on_a_terminal = subprocess.check_output([redis_cli, "--no-raw", *words]).decode()
    assert "1) user: два чая 茶 🍵" in on_a_terminal


async def test_inspect_shows_the_rest_of_a_damaged_key(backend, store):
    await store.slots.set_state("chat", "a")
    await store.send("chat", "hi")
    key = backend.key("slot")
    backend.redis(key).hset(key, "data:x", "not JSON")
    found = await store.inspect("chat")
    assert (found.state, found.mailboxes[0].depth) == ("a", 1)
    assert key.decode() in found.damage[0]


@pytest.mark.backends("redis7", "cluster")
@pytest.mark.parametrize("key", ["42:7", 'it\'s $(a) "b" *', "\x1b[31m\nчай\\"])
async def test_the_commands_of_inspect_run_in_a_shell(store, redis_cli, key):
    await store.send(key, "hi")
    async with store.turn(key) as turn:
        turn.state = "a"
        turn.append(Message("user", "hi"))
        await turn.checkpoint()
        commands = (await store.inspect(key)).commands
        assert len(commands) == 6
        for command in commands:
            assert command.isprintable()
            output = subprocess.check_output(
                command.replace("redis-cli", str(redis_cli), 1), shell=True
            )
            assert output.strip(), command
            assert not output.startswith((b"ERR", b"MOVED", b"WRONGTYPE"))


async def test_slots_are_listed_by_chat_user_and_state(store):
    async def keys(**filters):
        return sorted([slot.key async for slot in store.admin.slots(**filters)])

    for key, state in (((4, 7), "a"), ((4, 8), "b"), ((42, 7), "b"), ((4,), "a"), (("*", 9), "")):
        await store.slots.set_state(StateKey(*key), state)
    assert len(await keys()) == 5
    assert await keys(chat_id=4) == ["4", "4:7", "4:8"]
    assert await keys(chat_id="*") == await keys(state="") == ["*:9"]
    assert await keys(user_id=7) == ["42:7", "4:7"]
    assert await keys(state="b") == ["42:7", "4:8"]
    assert await keys(user_id=7, state="b") == await keys(user_id=7, chat_id=42) == ["42:7"]


@pytest.mark.backends("memory")
@pytest.mark.parametrize("others", [1, 250])
async def test_an_expired_memory_is_not_listed(store, others):
    ending = MemoryEntry("ending", expires_at=datetime.now(UTC) + timedelta(hours=1))
    entries = [MemoryEntry(f"staying {n}") for n in range(others)]
    await store.memory(user_id=7, embedder=None).remember_many([*entries, ending])
    assert len([each async for each in store.admin.memories()]) == others + 1
    await advance_time(store, 7200)
    assert len([each async for each in store.admin.memories()]) == others


async def test_sessions_and_memories_are_listed_by_owner(store):
    async def sessions(**filters):
        return sorted([each.id async for each in store.admin.sessions(**filters)])

    async def memories(**filters):
        return sorted([each.entry.content async for each in store.admin.memories(**filters)])

    for id, agent, user in (("a", "shop", 7), ("b", "shop", None), ("c", "help", 7)):
        await store.sessions.save_session(Session(id=id, agent_id=agent, user_id=user))
    for text, user, scope in (("a", "x:scope=y", None), ("b", "x", "y"), ("c", None, "y")):
        await store.memory(user_id=user, scope=scope, embedder=None).remember(MemoryEntry(text))
    assert await sessions() == await memories() == ["a", "b", "c"]
    assert await sessions(agent_id="shop") == ["a", "b"]
    assert await sessions(agent_id="help", user_id=7) == ["c"]
    assert await memories(user_id="x:scope=y") == ["a"]
    assert await memories(scope="y") == ["b", "c"]


async def test_stats_count_states_work_and_bytes(backend):
    store = backend.open(partitions=4)
    await ANN.fill(store)
    await BOB.fill(store)
    await store.slots.set_data("no state", "a", 1)
    stats = await store.admin.stats()
    assert stats.states == {"checkout": 2, "jasmine": 1, "rooibos": 1, None: 1}
    assert (stats.records["sessions"], stats.records["memories"]) == (6, 4)
    queue = stats.backlog.queues["default"]
    assert (queue.ready, queue.later, queue.oldest_key) == (6, 2, "42:7")
    assert stats.backlog.dead_letters == 2
    if backend.name != "memory":
        keys = backend.keys("slot")
        assert stats.bytes["slots"] == sum(backend.redis(key).memory_usage(key) for key in keys)


@pytest.mark.backends("redis7")
async def test_the_backlog_counts_past_one_page(store):
    kinds = "default", "orders"
    for kind in kinds:
        sends = [store.send(str(n), n, delay=n % 2 * 3600, kind=kind) for n in range(1400)]
        await asyncio.gather(*sends)
    for within, later in ((None, 700), (60, 0)):
        queues = (await store.admin.backlog(within=within)).queues
        assert [(queues[kind].ready, queues[kind].later) for kind in kinds] == [(700, later)] * 2


@pytest.mark.backends("redis7", "cluster")
async def test_lists_go_on_past_one_page(store):
    async def add(chat):
        async with store.turn(StateKey(chat, 7)) as turn:
            turn.state = "a"
            turn.append(Message("user", "hi"))

    await asyncio.gather(*map(add, range(600)))
    entries = (MemoryEntry(f"fact {n}") for n in range(600))
    await store.memory(user_id=7, embedder=None).remember_many(entries)
    for listing in (store.admin.slots, store.admin.sessions, store.admin.memories):
        for user in (None, 7):
            assert len({repr(each) async for each in listing(user_id=user)}) == 600
