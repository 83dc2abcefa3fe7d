import asyncio
import logging
import time
from contextlib import asynccontextmanager

import pytest

from redstore import (
    BusyError,
    ConfigurationError,
    Defer,
    HandlerError,
    InvalidValueError,
    Message,
    StateKey,
    TimedOutError,
    TooLargeError,
)
from redstore.testing import advance_time
from tests.support.waiting import eventually

KEY = StateKey(42, 7)


async def record(turn, payload):
    turn.data.setdefault("log", []).append(turn.timer or payload)


async def log_of(store, key=KEY):
    return await store.slots.get_data(key, "log") or []


async def logged(store, expected, key=KEY):
    async def reached():
        return len(await log_of(store, key)) >= len(expected)

    await eventually(reached)
    assert await log_of(store, key) == expected


@asynccontextmanager
async def serving(store, handler, **options):
    worker = store.worker(handler, **options)
    running = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        await worker.stop(grace=5)
        await running


async def test_several_workers_keep_each_chat_in_order(store, backend):
    chats = [f"chat{n}" for n in range(5)]
    async with serving(backend.open(), record), serving(backend.open(), record):
        for n in range(10):
            await asyncio.gather(*[store.send(chat, n) for chat in chats])
        for chat in chats:
            await logged(store, list(range(10)), chat)
    assert backend.keys() == sorted(backend.keys("slot") + backend.keys("slots"))


async def test_a_handler_gets_the_key_and_id_that_were_sent(store):
    seen = []

    async def handler(turn, payload):
        seen.append((turn.key, type(turn.key), turn.message_id, turn.attempt, turn.timer, payload))
        turn.append(Message("user", "hi"))

    await store.send(KEY, {"n": 2**63 - 1}, id="a:b")
    await store.send(KEY, None, id=881)
    await store.worker(handler, agent_id="shop").run_until_idle()
    assert seen == [
        (KEY, StateKey, "a:b", 1, None, {"n": 2**63 - 1}),
        (KEY, StateKey, "881", 1, None, None),
    ]
    assert [s.agent_id for s in (await store.sessions.page(user_id=7)).sessions] == ["shop"]


async def test_a_redelivery_is_handled_once_even_after_a_clear(store):
    assert sum(await asyncio.gather(*[store.send(KEY, 1, id="u1") for _ in range(5)])) == 1
    assert await store.send("another chat", 1, id="u1")
    await store.worker(record).run_until_idle()
    assert await log_of(store) == [1]
    await store.slots.clear_all(KEY)
    assert not await store.send(KEY, 1, id="u1")


async def test_a_failing_message_blocks_then_dies_and_can_be_retried(store, backend, caplog):
    attempts = []

    async def handler(turn, payload):
        await record(turn, payload)
        attempts.append((payload, turn.attempt))
        if payload == "bad":
            raise ValueError("a private detail")

    for payload in ("bad", "good"):
        await store.send(KEY, payload)
    with caplog.at_level(logging.DEBUG, "redstore"):
        await store.worker(handler, max_attempts=3, backoff=0.01).run_until_idle()
    assert attempts == [("bad", 1), ("bad", 2), ("bad", 3), ("good", 1)]
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text
    (letter,) = await store.dead_letters.list()
    assert (letter.key, letter.payload, letter.attempts) == (KEY, "bad", 3)
    assert letter.error == "ValueError: a private detail"
    assert await store.dead_letters.list(KEY) == [letter]
    assert await store.dead_letters.list("other") == []
    assert await store.dead_letters.retry(letter.id)
    assert not await store.dead_letters.retry(letter)
    await store.worker(record).run_until_idle()
    assert await log_of(store) == ["good", "bad"]
    assert backend.keys("dead") == backend.keys("failed") == []


async def test_a_dropped_dead_letter_leaves_nothing(store, backend):
    async def hang(turn, payload):
        await asyncio.sleep(60)

    await store.send(KEY, 1)
    await store.worker(hang, max_attempts=1, timeout=0.05).run_until_idle()
    (letter,) = await store.dead_letters.list(limit=5)
    assert "TimedOutError" in letter.error
    assert await store.dead_letters.drop(letter)
    assert backend.keys() == []


async def test_defer_keeps_its_place_and_uses_no_attempt(store):
    attempts = []

    async def handler(turn, payload):
        await record(turn, payload)
        attempts.append(turn.attempt)
        if len(attempts) < 3:
            raise Defer(0.03)

    await store.send(KEY, 1)
    await store.send(KEY, 2)
    async with serving(store, handler, max_attempts=1):
        await logged(store, [1, 2])
    assert attempts == [1, 1, 1, 1]


async def test_a_turn_sends_if_and_only_if_it_commits(backend):
    store, targets = backend.open(partitions=4), [f"agent{n}" for n in range(6)]

    async def hand_off(payloads, error=None):
        async with store.turn(KEY) as turn:
            for target in targets:
                for payload in payloads:
                    turn.send(target, payload)
            if error:
                raise error

    with pytest.raises(KeyError):
        await hand_off(["never"], KeyError)
    await hand_off([1, 2])
    await store.worker(record).run_until_idle()
    assert [await log_of(store, target) for target in targets] == [[1, 2]] * 6
    assert backend.keys("outbox") == backend.keys("due") == []


async def test_an_interrupt_cancels_the_handler_and_runs_next(store, backend):
    started = asyncio.Event()

    async def handler(turn, payload):
        await record(turn, payload)
        if payload == "slow":
            started.set()
            await asyncio.sleep(60)

    async with serving(backend.open(lease=600), handler):
        asking = asyncio.create_task(store.ask(KEY, "slow"))
        await started.wait()
        await store.send(KEY, "a")
        await store.send(KEY, "b")
        await store.send(KEY, "/cancel", interrupt=True)
        await logged(store, ["/cancel", "a", "b"])
        with pytest.raises(HandlerError, match="interrupted"):
            await asking
    assert await store.dead_letters.list() == []


async def test_losing_the_lease_cancels_the_handler(store):
    started = asyncio.Event()

    async def handler(turn, payload):
        await record(turn, turn.attempt)
        if turn.attempt == 1:
            started.set()
            await asyncio.sleep(60)

    await store.send(KEY, None)
    async with serving(store, handler, concurrency=1):
        await started.wait()
        await store.break_lease(KEY)
        await logged(store, [2])


async def test_ask_returns_the_result_or_raises_the_failure(store, backend):
    async def handler(turn, payload):
        turn.data["calls"] = turn.data.get("calls", 0) + 1
        return {"fail": lambda: 1 / 0, "set": set, "none": lambda: None}.get(
            payload, turn.data.copy
        )()

    with pytest.raises(TimedOutError):
        await store.ask(KEY, "count", id="q", timeout=0.05)
    async with serving(backend.open(), handler, max_attempts=1):
        same = await asyncio.gather(*[store.ask(KEY, "count", id="q") for _ in range(3)])
        assert same == [{"calls": 1}] * 3
        assert await store.ask(KEY, "none") is None
        for payload, error in (("fail", "ZeroDivisionError"), ("set", "InvalidValueError")):
            with pytest.raises(HandlerError, match=error):
                await store.ask(KEY, payload)
        async with store.turn(KEY):
            with pytest.raises(BusyError):
                await store.ask(KEY, "from inside")


async def test_a_timer_survives_its_worker_and_fires_once(store, backend):
    async def handler(turn, payload):
        await record(turn, payload)
        if not turn.timer:
            turn.set_timer("idle", 0.2)

    await store.send(KEY, "hi")
    async with backend.open() as first:
        await first.worker(handler).run_until_idle()
    async with serving(backend.open(), handler):
        await logged(store, ["hi", "idle"])
    assert backend.keys("mail") == []


async def test_setting_or_cancelling_a_timer_voids_a_due_tick(store):
    payloads = []

    async def handler(turn, payload):
        payloads.append((turn.timer, payload))

    async with serving(store, handler):
        async with store.turn(KEY) as turn:
            turn.set_timer("reset", 0, "old")
            turn.set_timer("cancelled", 0)
            await turn.checkpoint()
            await asyncio.sleep(0.05)
            turn.set_timer("reset", 0.05, "new")
            turn.cancel_timer("cancelled")
        await eventually(lambda: payloads)
    assert payloads == [("reset", "new")]


@pytest.mark.backends("memory")
async def test_time_can_be_advanced_in_memory(backend):
    store = backend.open(slot_ttl=3600)

    async def handler(turn, payload):
        await record(turn, payload)
        if len(turn.data["log"]) < 4:
            turn.set_timer("tick", 600)

    await store.send(KEY, "now", id="u1")
    await store.send(KEY, "delayed", delay=300)
    worker = store.worker(handler)
    for seconds, expected in ((0, 1), (299, 1), (2, 2), (600, 3)):
        await advance_time(store, seconds)
        await worker.run_until_idle()
        assert await log_of(store) == ["now", "delayed", "tick"][:expected]
    async with serving(store, handler):
        await advance_time(store, 600)
        await logged(store, ["now", "delayed", "tick", "tick"])
    await advance_time(store, 48 * 3600)
    assert await store.slots.is_empty()
    assert await store.send(KEY, "again", id="u1")


@pytest.mark.backends("redis7")
async def test_time_cannot_be_advanced_on_a_server(store):
    with pytest.raises(ConfigurationError, match="memory://"):
        await advance_time(store, 1)


async def test_stop_finishes_what_it_can_and_hands_back_the_rest(store):
    running = []

    async def handler(turn, payload):
        running.append(payload)
        await record(turn, turn.attempt)
        await asyncio.sleep(payload)

    for key, seconds in (("quick", 0.1), ("slow", 60), ("slow", 0)):
        await store.send(key, seconds)
    async with serving(store, handler) as worker:
        await eventually(lambda: len(running) == 2)
        await worker.stop(grace=0.5)
    assert (await log_of(store, "quick"), await log_of(store, "slow")) == ([1], [])
    await store.worker(lambda turn, _: record(turn, turn.attempt)).run_until_idle()
    assert await log_of(store, "slow") == [1, 1]


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_ending_a_worker_abruptly_also_hands_back(store, backend, how):
    other, started = backend.open(), asyncio.Event()

    async def handler(turn, payload):
        started.set()
        await asyncio.sleep(60)

    await store.send(KEY, None)
    running = asyncio.create_task(other.worker(handler).run())
    await started.wait()
    if how == "cancel":
        running.cancel()
    else:
        await other.aclose()
    await asyncio.wait([running])
    await store.worker(lambda turn, _: record(turn, turn.attempt)).run_until_idle()
    assert await log_of(store) == [1]


async def test_a_worker_leaves_other_kinds_alone(store):
    await store.send(KEY, "reply", kind="outbox")
    await store.send(KEY, "hello")
    await store.worker(record).run_until_idle()
    assert await log_of(store) == ["hello"]
    await store.worker(record, kind="outbox").run_until_idle()
    assert await log_of(store) == ["hello", "reply"]


async def test_a_flooded_chat_does_not_starve_the_others(store):
    order = []

    async def handler(turn, payload):
        order.append(turn.key)

    for n in range(20):
        await store.send("flood", n)
    await store.send("quiet", 0)
    await store.worker(handler, concurrency=1).run_until_idle()
    assert order.index("quiet") <= 2
    assert len(order) == 21


async def test_a_worker_and_plain_turns_take_turns(store, backend):
    async def plain():
        async with store.turn(KEY) as turn:
            await record(turn, "plain")

    def waiting(count):
        return any(backend.redis(key).zcard(key) == count for key in backend.keys("line"))

    async with serving(backend.open(), record):
        async with store.turn(KEY):
            await store.send(KEY, 1)
            await store.send(KEY, 2)
            await eventually(lambda: waiting(1))
            later = asyncio.create_task(plain())
            await eventually(lambda: waiting(2))
        await later
        await logged(store, [1, "plain", 2])


async def test_a_damaged_actor_does_not_stop_the_others(store, backend):
    backend.damaged = True
    await store.slots.set_state("broken", "x")
    key = backend.key("slot")
    backend.redis(key).set(key, "not a hash")
    for chat in ("broken", "sound"):
        await store.send(chat, 1)
    await store.worker(record).run_until_idle()
    assert await log_of(store, "sound") == [1]


@pytest.mark.backends("redis7")
async def test_a_full_mailbox_refuses(store):
    await asyncio.gather(*[store.send(KEY, n) for n in range(10_000)])
    with pytest.raises(TooLargeError, match="10,000"):
        await store.send(KEY, "more", id="u1")
    with pytest.raises(TooLargeError):  # noqa: PT012
        async with store.turn("sender") as turn:
            turn.state = "sent"
            turn.send(KEY, "more")
    assert await store.slots.is_empty()
    assert await store.send(KEY, "/cancel", interrupt=True)
    async with store.turn(KEY) as turn:
        turn.set_timer("idle", 600)


@pytest.mark.backends("redis7")
async def test_many_turns_share_one_relay(backend):
    store, client = backend.open(partitions=4), backend.clients[0]

    async def report(n):
        async with store.turn(f"sender{n}") as turn:
            turn.send(KEY, n)

    before = client.info()["total_commands_processed"]
    await asyncio.gather(*map(report, range(600)))
    await eventually(lambda: not backend.keys("outbox"))
    assert client.zcard(backend.key("mail")) == 600
    assert client.info()["total_commands_processed"] - before < 600 * 100


@pytest.mark.backends("redis7")
async def test_an_outbox_of_more_than_one_write_is_relayed(backend):
    store, sizes = backend.open(partitions=2), []
    source, target = "a", "d"  # They hash to different partitions.

    async def handler(turn, payload):
        sizes.append(len(payload))

    await store.send(target, "")
    mail = backend.key("mail")
    backend.clients[0].rename(mail, "aside")
    backend.clients[0].set(mail, "out of order")
    for _ in range(5):
        async with store.turn(source) as turn:
            turn.send(target, "x" * 14_000_000)
    backend.clients[0].rename("aside", mail)
    async with serving(store, handler):
        await eventually(lambda: len(sizes) == 6)


async def test_a_worker_does_not_take_over_from_itself(backend):
    async def handler(turn, payload):
        time.sleep(0.3)
        await asyncio.sleep(0.05)
        await record(turn, turn.attempt)

    store = backend.open(lease=0.25)
    await store.send(KEY, None)
    await store.worker(handler).run_until_idle()
    assert await log_of(store) == [1]


async def test_a_waiter_does_not_take_over_from_its_own_process(backend):
    store = backend.open(lease=0.25)

    async def second():
        async with store.turn(KEY) as turn:
            await record(turn, "second")

    async with store.turn(KEY) as turn:
        waiter = asyncio.create_task(second())
        time.sleep(0.3)  # The waiter asks before the late renewal is sent.
        await asyncio.sleep(0.05)
        await record(turn, "first")
    await waiter
    assert await log_of(store) == ["first", "second"]


async def test_a_worker_without_room_holds_no_chat(store, backend):
    started, finish = asyncio.Event(), asyncio.Event()

    async def handler(turn, payload):
        started.set()
        await finish.wait()

    async with serving(backend.open(), handler, concurrency=1):
        async with store.turn(KEY):
            await store.send(KEY, "waits")
            await eventually(lambda: backend.keys("line"))
            await store.send("another chat", "fills the worker")
            await started.wait()
        async with serving(store, record):
            await logged(store, ["waits"])
        finish.set()


async def test_stop_reaches_a_run_that_has_not_begun(store):
    worker = store.worker(record)
    for _ in range(2):
        running = asyncio.create_task(worker.run())
        await worker.stop()
        assert await asyncio.wait_for(running, 5) is None


@pytest.mark.backends("redis7")
async def test_a_timer_storm_is_bounded_and_lets_live_chats_in(store):
    fired, running, peak = set(), 0, 0

    async def arm(n):
        async with store.turn(f"sleeper{n}") as turn:
            turn.set_timer("wake", 0)

    async def handler(turn, payload):
        nonlocal running, peak
        peak = max(peak, running := running + 1)
        await asyncio.sleep(0)
        running -= 1
        fired.add(turn.key)
        return len(fired)

    for start in range(0, 50_000, 1000):
        await asyncio.gather(*map(arm, range(start, start + 1000)))
    async with serving(store, handler, concurrency=32):
        await eventually(lambda: fired)
        assert await store.ask("live", None) < 10_000
        await eventually(lambda: len(fired) == 50_001, seconds=90)
    assert peak <= 32


@pytest.mark.backends("memory")
async def test_bad_arguments_are_refused(store):
    for options in ({"delay": -1}, {"kind": "a:b"}, {"id": ""}, {"delay": 1, "interrupt": True}):
        with pytest.raises(InvalidValueError):
            await store.send(KEY, 1, **options)
    with pytest.raises(InvalidValueError, match="payload"):
        await store.send(KEY, b"bytes")
    with pytest.raises(InvalidValueError, match="concurrency"):
        store.worker(record, concurrency=0)
