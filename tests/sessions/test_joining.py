"""Inside a turn, adapters write with its commit and read what it will store."""

import asyncio
import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from redstore import (
    ConflictError,
    InvalidValueError,
    LeaseLostError,
    Message,
    Session,
    Summary,
    sync,
)
from redstore.sessions import joined
from tests.conversation.talk import history, say, stored


async def join(summary, messages):
    return " ".join([summary, *(message.content for message in messages)]).strip()


@pytest.mark.parametrize("options", [{}, {"auto_load": False}, {"auto_save": False}])
async def test_a_handler_that_runs_three_times_stores_its_exchange_once(store, options):
    memory, seen = store.conversation("42:7", **options), []

    async def handle(turn, number):
        await say(memory, number)
        await memory.save_to_store(turn.key)
        seen.append((await history(memory), len(await turn.history())))
        assert await stored(store, "42:7") == []
        if turn.attempt < 3:
            raise TimeoutError

    await store.send("42:7", 1)
    await store.worker(handle, backoff=0.001).run_until_idle()
    assert seen == [("Human: q1\nAI: a1", 2)] * 3
    assert await stored(store, "42:7") == ["q1", "a1"]
    assert await history(memory) == "Human: q1\nAI: a1"


@pytest.mark.parametrize("options", [{"auto_load": False}, {"auto_save": False}])
async def test_a_turn_that_fails_right_behind_a_commit_is_undone(store, options):
    memory = store.conversation("42:7", **options)

    async def handle(turn, number):
        await say(memory, number)
        if (number, turn.attempt) == (2, 1):
            raise TimeoutError
        await memory.save_to_store(turn.key)

    await store.send_many([("42:7", 1), ("42:7", 2)])
    await store.worker(handle, backoff=0.001).run_until_idle()
    assert await stored(store, "42:7") == ["q1", "a1", "q2", "a2"]
    assert await history(memory) == "Human: q1\nAI: a1\nHuman: q2\nAI: a2"


async def test_unsaved_messages_outlive_a_turn_that_failed_to_store_them(store):
    memory = store.conversation("k", auto_save=False)
    await say(memory, 1)
    with suppress(KeyError):
        async with store.turn("k"):
            await memory.save_to_store("k")
            raise KeyError
    await memory.save_to_store("k")
    assert await stored(store, "k") == ["q1", "a1"]


async def test_a_summary_is_stored_with_its_turn_or_not_at_all(backend, store):
    memory, other = (
        each.conversation("k", strategy=Summary(join)) for each in (store, backend.open())
    )
    for number, fails in (1, False), (2, True), (3, False):
        before = await history(other)
        with suppress(KeyError):
            async with store.turn("k"):
                await say(memory, number)
                fresh = store.conversation("k", strategy=Summary(join))
                assert (await history(fresh)).endswith(f"q{number} a{number}")
                assert await history(other) == before
                if fails:
                    raise KeyError
    assert await history(other) == "System: q1 a1 q3 a3"
    async with store.turn("k"):
        await (await joined(store.sessions, "k")).pop_message("k")
        assert await history(fresh) == "Human: q1\nAI: a1\nHuman: q3"
    assert await history(other) == "Human: q1\nAI: a1\nHuman: q3"


async def test_a_copy_and_a_deletion_join_the_turn(store):
    source = store.conversation("old", strategy=Summary(join))
    await say(source, 1)
    async with store.turn("new") as turn:
        await source.save_to_store("new")
        assert not await store.sessions.session_exists("new")
        assert await source.session_exists("new")
    assert await history(store.conversation("new", strategy=Summary(join))) == "System: q1 a1"
    async with store.turn("new") as turn:
        await source.delete_session("new")
        turn.state = "reset"
    assert not await store.sessions.session_exists("new")
    assert await store.slots.get_state("new") == "reset"


async def test_a_pop_is_refused_if_someone_else_changed_the_history(backend, store):
    await say(store.conversation("k"), 1)

    async def pop():
        async with store.turn("k"):
            await (await joined(store.sessions, "k")).pop_message("k")
            await say(backend.open().conversation("k"), 2)

    with pytest.raises(ConflictError, match="history"):
        await pop()
    assert await stored(store, "k") == ["q1", "a1", "q2", "a2"]


async def test_erasing_a_user_reaches_a_first_turn_whose_key_does_not_name_them(backend, store):
    with suppress(ConflictError, LeaseLostError):
        async with store.turn("table-4"):
            await say(store.conversation("table-4", user_id=7), 1)
            await backend.open().erase_user(7)
    assert backend.keys() == []
    async with store.turn("table-4"):
        await say(store.conversation("table-4", user_id=7, agent_id="waiter"), 1)
    (session,) = await store.sessions.list_sessions("waiter")
    assert session.user_id == 7


async def test_other_keys_and_tasks_that_outlive_the_turn_write_at_once(store):
    over = asyncio.Event()

    async def later():
        await over.wait()
        await say(store.conversation("k"), 2)

    async with store.turn("k"):
        await say(store.conversation("other"), 1)
        assert await stored(store, "other") == ["q1", "a1"]
        await asyncio.create_task(say(store.conversation("k"), 1))
        task = asyncio.create_task(later())
        with pytest.raises(InvalidValueError, match="turn's key"):
            await (await joined(store.sessions, "k")).clear_messages("other")
    over.set()
    await task
    assert await stored(store, "k") == ["q1", "a1", "q2", "a2"]


def test_blocking_code_joins_too():
    with sync.Store.from_url("memory://") as store:
        memory = store.conversation("k")
        for fails in True, False:
            with suppress(KeyError), store.turn("k") as turn:
                memory.save_context({"input": "q"}, {"output": "a"})
                assert len(turn.history()) == 2
                if fails:
                    raise KeyError
        assert len(store.sessions.load_messages("k")) == 2


STEPS = ["append", "append", "pop", "clear", "delete", "edit", "note", "checkpoint"]


@pytest.mark.backends("redis7")
async def test_any_run_of_calls_gives_in_a_turn_what_it_gives_outside(store):
    async def run(sessions, id, step, number):
        session = await sessions.load_session(id) or Session(id=id, agent_id="a")
        if step == "append":
            await sessions.append_messages(id, [Message("user", f"{number}")] * 2, create_for="a")
        elif step == "edit":
            session.messages[1:] = [Message("user", f"edit {number}")]
            await sessions.save_session(session)
        elif step == "note":
            session.metadata["n"], session.agent_id = number, "b"
            await sessions.save_session(session)
        elif step != "checkpoint":
            name = {"pop": "pop_message", "clear": "clear_messages", "delete": "delete_session"}
            await getattr(sessions, name[step])(id)

    async def look(sessions, id):
        session = await sessions.load_session(id)
        windows = [await sessions.load_messages(id, last=last) for last in (None, 1, 3)]
        texts = [[message.content for message in window] for window in windows]
        return session and (session.agent_id, session.metadata), texts

    draw = random.Random(0)
    for _ in range(60):
        async with store.turn("in") as turn:
            for number, step in enumerate(draw.choices(STEPS, k=draw.randrange(6))):
                inside = await joined(store.sessions, "in")
                await run(inside, "in", step, number)
                await run(store.sessions, "out", step, number)
                if step == "checkpoint":
                    await turn.checkpoint()
                assert await look(inside, "in") == await look(store.sessions, "out")
        assert await look(store.sessions, "in") == await look(store.sessions, "out")


@pytest.mark.parametrize("step", ["say", "clear", "delete", "pop", "save"])
def test_a_replaced_lock_holder_cannot_write_the_session(backend, step):
    """Blocking code cannot be cancelled, so it stands for a worker that froze."""

    async def write():
        async with backend.open() as store:
            memory, sessions = store.conversation("k"), await joined(store.sessions, "k")
            await {
                "say": lambda: say(memory, 2),
                "clear": memory.clear,
                "delete": lambda: memory.delete_session("k"),
                "pop": lambda: sessions.pop_message("k"),
                "save": lambda: sessions.save_session(
                    Session(id="k", agent_id="a"), overwrite=True
                ),
            }[step]()

    def hold():
        with store.lock("k"):
            store.conversation("k").save_context({"input": "q1"}, {"output": "a1"})
            store.break_lease("k")
            asyncio.run(write())

    with sync.Store.from_url(backend.url, namespace=backend.namespace) as store:
        with pytest.raises(LeaseLostError):
            hold()
        assert [each.content for each in store.sessions.load_messages("k")] == ["q1", "a1"]


async def test_a_task_that_outlives_a_lock_writes_as_usual(store):
    async with store.lock("k"):
        sessions = await joined(store.sessions, "k")
    await sessions.append_messages("k", [Message("user", "late")], create_for="a")
    assert await stored(store, "k") == ["late"]


async def test_a_save_in_a_turn_passes_the_session_to_another_user(store):
    await store.sessions.save_session(Session(id="s", agent_id="a", user_id=4))
    token = await store.sessions.create_resume_token("s")
    made = datetime(2020, 1, 1, tzinfo=UTC)
    async with store.turn("s"):
        sessions = await joined(store.sessions, "s")
        session = await sessions.load_session("s")
        session.user_id, session.created_at = 8, made
        await sessions.save_session(session)
        await sessions.append_messages("s", [Message("user", "hi")], user_id=5)
        assert (await sessions.load_session("s")).user_id == 8
    (stored,) = (await store.sessions.page(user_id=8)).sessions
    assert stored.created_at == made
    assert (await store.sessions.page(user_id=4)).sessions == []
    assert await store.sessions.load_by_resume_token(token) is None


async def test_a_session_that_a_turn_deletes_and_makes_anew_keeps_no_owner(store):
    async with store.turn("s"):
        sessions = await joined(store.sessions, "s")
        await sessions.append_messages("s", [Message("user", "mine")], create_for="a", user_id=4)
        await sessions.delete_session("s")
        await sessions.append_messages("s", [Message("user", "nobody's")], create_for="a")
    assert (await store.sessions.load_session("s")).user_id is None


async def test_a_save_in_a_turn_does_not_undo_a_change_of_user(store):
    await store.sessions.save_session(Session(id="s", agent_id="a"))
    with pytest.raises(ConflictError, match="user"):  # noqa: PT012
        async with store.turn("s"):
            sessions = await joined(store.sessions, "s")
            await sessions.save_session(await sessions.load_session("s"))
            await store.sessions.append_messages("s", [], user_id=4)
    assert (await store.sessions.load_session("s")).user_id == 4


async def test_a_session_saved_in_a_turn_can_be_saved_after_each_commit(store):
    session = Session(id="s", agent_id="a")
    async with store.turn("s") as turn:
        for text in "ab":
            session.messages.append(Message("user", text))
            await (await joined(store.sessions, "s")).save_session(session)
            await turn.checkpoint()
    session.messages.append(Message("user", "c"))
    await store.sessions.save_session(session)
    assert await stored(store, "s") == ["a", "b", "c"]


@pytest.mark.parametrize("later", ["append", "metadata"])
async def test_a_copy_that_a_commit_differs_from_is_stale(store, later):
    await store.sessions.save_session(Session(id="s", agent_id="a"))
    async with store.turn("s") as turn:
        sessions = await joined(store.sessions, "s")
        session, other = await sessions.load_session("s"), await store.sessions.load_session("s")
        await sessions.save_session(session)
        if later == "append":
            turn.append(Message("user", "hi"))
        else:
            other.metadata["topic"] = "tea"
            await store.sessions.save_session(other)
    with pytest.raises(ConflictError):
        await store.sessions.save_session(session)


async def test_a_copy_from_a_failed_turn_is_stale_in_the_next(store):
    lost, kept = (Session(id="s", agent_id="a", messages=[Message("user", x)]) for x in "ab")
    with suppress(ZeroDivisionError):
        async with store.turn("s"):
            await (await joined(store.sessions, "s")).save_session(lost)
            raise ZeroDivisionError
    async with store.turn("s"):
        sessions = await joined(store.sessions, "s")
        await sessions.save_session(kept)
        with pytest.raises(ConflictError):
            await sessions.save_session(lost)
