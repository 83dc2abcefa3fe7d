import threading
from concurrent.futures import Future

import pytest

from redstore import BusyError, HandlerError, InvalidValueError, LeaseLostError
from redstore.sync.testing import advance_time
from tests.support.servers import wait_for


def test_handlers_block_side_by_side_and_each_chat_keeps_its_order(store):
    together = threading.Barrier(12)

    def handle(turn, payload):
        together.wait(10)
        turn.data.setdefault("log", []).append(payload)

    for number in range(3):
        for chat in range(12):
            store.send(f"chat-{chat}", number)
    store.worker(handle).run_until_idle()
    assert [store.slots.get_data(f"chat-{chat}", "log") for chat in range(12)] == [[0, 1, 2]] * 12


@pytest.mark.parametrize(
    ("handle", "cause"),
    [
        (lambda turn, payload: 1 / 0, "ZeroDivisionError"),
        (lambda turn, payload: next(iter([])), "StopIteration"),
        (lambda turn, payload: _async_handler(turn, payload), "plain function"),
    ],
)
def test_a_failure_reaches_the_asker_and_the_dead_letters(store, serving, handle, cause):
    with serving(store.worker(handle, max_attempts=1)), pytest.raises(HandlerError, match=cause):
        store.ask("k", "hello")
    (letter,) = store.dead_letters.list()
    assert store.dead_letters.drop(letter)


async def _async_handler(turn, payload):
    pass


@pytest.mark.backends("memory")
def test_an_async_handler_is_refused(store):
    with pytest.raises(InvalidValueError, match="plain function"):
        store.worker(_async_handler)


@pytest.mark.parametrize("cause", ["interrupt", "timeout", "lost lease", "stop"])
def test_a_cancelled_handler_holds_nothing_up_and_stores_nothing(store, serving, cause):
    started, go, late = threading.Event(), threading.Event(), Future()

    def handle(turn, payload):
        if started.is_set():
            turn.state = "next"
            return
        turn.data["stale"] = True
        started.set()
        go.wait(10)
        with pytest.raises(LeaseLostError):
            store.slots.set_data("k", "late", True)
        with pytest.raises(LeaseLostError):
            turn.checkpoint()
        late.set_result(turn.cancelled)

    store.send("k", "slow")
    timeout = 1 if cause == "timeout" else 60
    with serving(store.worker(handle, concurrency=1, timeout=timeout, backoff=0)) as worker:
        assert started.wait(10)
        if cause == "interrupt":
            store.send("k", "/cancel", interrupt=True)
        elif cause == "lost lease":
            store.break_lease("k")
        elif cause == "stop":
            worker.stop(0)
            worker.run_until_idle()
        wait_for(lambda: store.slots.get_state("k") == "next")
        go.set()
        assert late.result(10)
    assert store.slots.get_all_data("k") == {}


def test_a_handler_may_stop_its_worker_but_not_wait_for_itself(store):
    def handle(turn, payload):
        with pytest.raises(BusyError), store.turn(turn.key):
            pass
        worker.stop()
        turn.state = "done"

    store.send("k", "hello")
    worker = store.worker(handle)
    worker.run()
    assert store.slots.get_state("k") == "done"


@pytest.mark.backends("memory")
def test_timers_fall_due_when_time_is_advanced(store):
    fired = []
    worker = store.worker(lambda turn, payload: fired.append(turn.timer))
    with store.turn("k") as turn:
        turn.set_timer("idle", 600)
    worker.run_until_idle()
    assert fired == []
    advance_time(store, 600)
    worker.run_until_idle()
    assert fired == ["idle"]
