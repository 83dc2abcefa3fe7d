import contextvars
import threading

import pytest

from redstore import BusyError, LeaseLostError, Message, StateKey, TimedOutError
from tests.support.servers import wait_for


def test_threads_lose_no_update(store, pool):
    def add(_):
        with store.turn("k") as turn:
            turn.data["n"] = turn.data.get("n", 0) + 1
            turn.append(Message("user", str(turn.data["n"])))

    list(pool.map(add, range(64)))
    assert [int(each.content) for each in store.sessions.load_messages("k")] == list(range(1, 65))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, StopIteration])
def test_an_exception_stores_nothing_past_the_checkpoint_and_frees_the_key(store, error):
    def body():
        with store.turn("k") as turn:
            turn.state = "kept"
            turn.checkpoint()
            turn.state = "lost"
            raise error

    with pytest.raises(error):
        body()
    with store.turn("k", wait=0) as turn:
        assert turn.state == "kept"


@pytest.mark.backends("redis7")
def test_the_lease_is_renewed_while_the_body_blocks(open_store):
    with open_store(lease=1.5).turn("k") as turn:
        with pytest.raises(BusyError), open_store().turn("k", wait=2):
            pass
        turn.state = "mine"


def test_a_replaced_holder_stores_nothing(store):
    def body():
        with store.turn("k") as turn:
            turn.state = "stale"
            store.break_lease("k")

    with pytest.raises(LeaseLostError):
        body()
    assert store.slots.get_state("k") is None


@pytest.mark.parametrize(
    "late",
    [
        lambda store, turn: None,
        lambda store, turn: turn.checkpoint(),
        lambda store, turn: turn.append(Message("user", "late")),
        lambda store, turn: store.slots.set_state("other", "late"),
        lambda store, turn: store.turn("other").__enter__(),
    ],
)
def test_a_body_past_its_timeout_loses_the_key_and_stores_nothing(backend, store, pool, late):
    def take_over():
        with store.turn("k", wait=10):
            pass

    def body():
        with store.turn("k", timeout=0.02) as turn:
            turn.state = "late"
            pool.submit(take_over).result()
            assert turn.cancelled
            late(store, turn)

    with pytest.raises(TimedOutError):
        body()
    assert backend.keys() == []
    store.slots.set_state("k", "the thread is free again")


def test_a_timeout_ends_the_call_that_the_body_is_blocked_in(store):
    with pytest.raises(TimedOutError, match="turn on k"), store.turn("k", timeout=0.05):
        store.ask("nobody", "hello")


def test_an_outer_timeout_stops_the_inner_turn(store):
    def body():
        with store.turn("outer", timeout=1), store.turn("inner") as inner:
            inner.state = "late"
            wait_for(lambda: inner.cancelled)

    with pytest.raises(TimedOutError, match="outer"):
        body()
    assert store.slots.is_empty()


def test_a_lock_writes_through_until_its_timeout_on_any_thread(store, pool):
    def body():
        with store.lock("k", timeout=1) as slot:
            slot.set_state("in time")
            pool.submit(wait_for, lambda: not store.inspect("k").holder).result()
            pool.submit(slot.set_state, "late").result()

    with pytest.raises(TimedOutError):
        body()
    assert store.slots.get_state("k") == "in time"


def test_a_thread_does_not_wait_for_itself(store):
    with store.turn(StateKey(4, 2)), store.turn("another"):
        for again in (store.turn("4:2"), store.lock("4:2")):
            with pytest.raises(BusyError, match="this very thread"), again:
                pass
        with pytest.raises(BusyError, match="this very thread"):
            store.ask("4:2", "hello")
        with pytest.raises(BusyError, match="this very thread"):
            next(store.ask_stream("4:2", "hello", timeout=1))


def test_a_block_may_be_entered_and_left_on_different_threads(store):
    """As FastAPI runs a plain dependency that yields."""
    block = store.turn("k")
    contextvars.copy_context().run(block.__enter__).state = "on"
    leaving = threading.Timer(0.05, block.__exit__, [None, None, None])
    leaving.start()
    with store.turn("k") as turn:
        assert turn.state == "on"
    leaving.join()


def test_the_calls_of_a_replaced_body_say_so(store, open_store):
    def body():
        with store.turn("k") as turn:
            contextvars.Context().run(open_store().break_lease, "k")
            wait_for(lambda: turn.cancelled)
            with pytest.raises(LeaseLostError, match="lost its lease"):
                store.slots.set_state("other", "late")

    with pytest.raises(LeaseLostError):
        body()
    assert store.slots.get_state("other") is None
