import ast
import inspect
import io
import threading

import pytest
from pydantic import BaseModel

import redstore
from redstore import (
    ConfigurationError,
    InvalidValueError,
    MemoryEntry,
    Message,
    Session,
    StateKey,
    Summary,
    sync,
)
from tools import generate_sync


def meaning(source):
    """A module's statements, whatever its formatting and the order of its imports."""
    found = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            found += [f"{getattr(node, 'module', '')} {alias.name}" for alias in node.names]
        else:
            found.append(ast.unparse(node))
    return sorted(found)


def test_the_generated_files_are_current():
    written = {path.name: meaning(path.read_text()) for path in generate_sync.FOLDER.glob("*.py")}
    expected = {name: meaning(source) for name, source in generate_sync.generate().items()}
    assert written == expected, "Run: python -m tools.generate_sync"


@pytest.mark.parametrize("name", sync.__all__)
def test_each_class_has_every_call_with_the_same_parameters(name):
    twin = getattr(sync, name)
    for member, original in inspect.getmembers(twin.__annotations__["_core"], inspect.isroutine):
        if not member.startswith("_"):
            blocking = getattr(twin, member)
            assert not generate_sync.is_async(blocking)
            ours, theirs = (
                [(p.name, p.kind, p.default) for p in inspect.signature(each).parameters.values()]
                for each in (blocking, original)
            )
            assert ours == theirs


class Cart(BaseModel):
    teas: int = 0


def test_slots_and_sessions(store):
    store.slots.context("a").set_data("cart", Cart(teas=2))
    assert store.slots.get_data("a", "cart", Cart) == Cart(teas=2)
    store.sessions.save_session(Session(id="s", agent_id="shop"))
    store.sessions.append_messages("s", (Message("user", key) for key in store.slots.scan()))
    token = store.sessions.create_resume_token("s")
    assert [each.content for each in store.sessions.load_by_resume_token(token).messages] == ["a"]
    with pytest.raises(InvalidValueError):
        store.slots.set_data("a", "field", {1})


@pytest.mark.backends("redis7")
def test_a_long_listing_is_complete(store, pool):
    keys = [f"chat-{number}" for number in range(2500)]
    list(pool.map(lambda key: store.slots.set_state(key, "on"), keys))
    assert sorted(store.slots.scan()) == sorted(keys)


@pytest.mark.backends("memory", "redis7")
def test_operations(store):
    key = StateKey(1, 7)
    store.slots.set_state(key, "on")
    assert store.inspect(key).state == "on"
    assert len(list(store.admin.slots(user_id=7))) == 1
    backup = io.BytesIO()
    store.admin.export_file(backup)
    store.erase_user(7)
    assert store.slots.is_empty()
    store.admin.import_file(io.BytesIO(backup.getvalue()))
    assert store.slots.get_state(key) == "on"


@pytest.mark.backends("memory")
def test_a_blocking_summariser_may_use_the_store(store):
    def summarize(summary, messages):
        return f"{store.slots.get_state('k')}: {len(messages)} messages"

    store.slots.set_state("k", "so far")
    memory = store.conversation("s", strategy=Summary(summarize))
    memory.save_context({"input": "hi"}, {"output": "hello"})
    assert memory.load_memory_variables({}) == {"history": "System: so far: 2 messages"}


@pytest.mark.backends("memory")
def test_blocking_models_hold_up_no_other_call(store, pool):
    pytest.importorskip("numpy")
    called, go = threading.Event(), threading.Event()

    class Blocking:
        name = "by-length"

        def embed(self, texts, *, query):
            called.set()
            assert go.wait(10)
            return [[1.0, len(text)] for text in texts]

        def score(self, query, texts):
            return [float(store.slots.len()) for _ in texts]

    memory = store.memory(user_id=7, embedder=Blocking(), reranker=Blocking())
    remembering = pool.submit(memory.remember, MemoryEntry("I like green tea"))
    assert called.wait(10)
    assert store.slots.is_empty()
    go.set()
    assert [remembering.result()] == [entry.id for entry in memory.recall_with_rerank("tea")]
    assert [item.content for item in sync.MemoryTools(memory).list()] == ["I like green tea"]


@pytest.mark.backends("memory")
def test_a_blocking_call_on_the_loop_itself_is_refused(store):
    store.slots.set_state("k", "on")
    with pytest.raises(ConfigurationError, match="wait for itself"):
        store.admin.stats(progress=lambda *_: store.slots.len())


async def test_it_works_inside_a_running_loop_beside_an_async_store(backend, store):
    with store.turn("k") as turn:
        turn.state = "blocking"
    assert await backend.open().slots.get_state("k") == "blocking"


def test_memory_storage_and_a_closed_store():
    storage = sync.MemoryStorage()
    storage.set_state("k", "on")
    assert isinstance(storage, redstore.StateStorage)
    assert storage.get_state("k") == "on"
    storage.close()
    with pytest.raises(ConfigurationError, match="closed"):
        storage.get_state("k")
