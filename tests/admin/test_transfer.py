"""Export and import."""

import asyncio
import gzip
import io
import json

import pytest

from redstore import (
    ConfigurationError,
    ConflictError,
    CorruptDataError,
    InvalidValueError,
    MemoryEntry,
    Message,
    StateKey,
    Store,
)
from redstore.testing import advance_time
from tests.admin.world import ANN, BOB, Letters, findings
from tests.support.servers import Server
from tests.support.waiting import eventually

one_server = pytest.mark.backends("redis7")


@pytest.mark.parametrize("partitions", [1, 4])
async def test_an_export_reads_back_equal_in_any_layout(
    backend, file, binary, tmp_path, partitions
):
    with Server(binary, tmp_path) as server:
        async with Store.from_url(server.url, partitions=partitions) as source:
            token = await ANN.fill(source)
            counts = await source.admin.export_file(file)
            before = await ANN.snapshot(source)
    filled = [
        "slots",
        "sessions",
        "mailboxes",
        "dead_letters",
        "results",
        "seen_ids",
        "memories",
        "threads",
        "items",
    ]
    assert all(counts[name] for name in filled)
    assert bool(counts["outboxes"]) == (partitions > 1)

    store = backend.open()
    outcome = await store.admin.import_file(file)
    assert outcome.written == {name: count for name, count in counts.items() if count}
    assert await ANN.snapshot(store) == before
    assert await findings(store) == []
    await ANN.verify(store, token)
    await store.erase_user(ANN.id)
    assert ANN.word.encode() not in backend.everything()


async def test_an_export_of_any_backend_is_whole(store, target, file):
    tokens = [await each.fill(store) for each in (BOB, ANN)]
    await store.admin.export_file(file)
    copy = target.open(partitions=2)
    await copy.admin.import_file(file)
    assert [await each.snapshot(copy) for each in (ANN, BOB)] == [
        await each.snapshot(store) for each in (ANN, BOB)
    ]
    assert all([await copy.sessions.load_by_resume_token(token) for token in tokens])
    assert "two jasmine teas" in file.read_text("utf-8")


async def test_times_to_live_are_kept(backend, target, file):
    store, copy = backend.open(slot_ttl=500, session_ttl=900), target.open()
    async with store.turn(ANN.key) as turn:
        turn.state = "a"
        turn.append(Message("user", "hi"))
    await store.sessions.create_resume_token(ANN.key, ttl=300)
    async with store.turn(ANN.key):  # It puts off the slot's expiry for now.
        await store.admin.export_file(file)
    await copy.admin.import_file(file)
    lives = {"slot": 500, "slots": 500, "owned": 500, "token": 300}
    lives |= dict.fromkeys(["session", "history", "agent", "user"], 900)
    for kind, seconds in lives.items():
        key = target.key(kind)
        assert seconds - 30 < target.redis(key).ttl(key) <= seconds, kind


@pytest.mark.backends("memory")
async def test_what_expired_since_the_export_stays_gone(backend, target, file):
    store = backend.open(slot_ttl=60)
    await store.slots.set_state("chat", "a")
    await store.admin.export_file(file)
    await advance_time(store, 61)
    assert (await target.open().admin.import_file(file)).expired == {"slots": 1}
    assert target.keys() == []


async def test_importing_again_changes_nothing_and_repeats_no_work(backend, target, file):
    store, copy = backend.open(partitions=4), target.open()
    token = await ANN.fill(store)
    await store.admin.export_file(file)
    await copy.admin.import_file(file)
    await ANN.verify(copy, token)
    await copy.slots.set_state(ANN.key, "paid")
    before = await ANN.snapshot(copy)

    outcome = await copy.admin.import_file(file)
    assert outcome.written == {}
    assert await ANN.snapshot(copy) == before
    assert await copy.slots.get_state(ANN.key) == "paid"
    assert (await copy.admin.backlog()).queues["default"].ready == 0


async def test_overwriting_restores_and_voids_a_running_turn(store, file):
    await ANN.fill(store)
    await store.admin.export_file(file)
    before = await ANN.snapshot(store)
    await store.slots.set_data(ANN.key, "later", 1)
    await store.sessions.append_messages(ANN.key, [Message("user", "later")])
    later = await store.sessions.create_resume_token(ANN.key)
    await ANN.memory(store).remember(MemoryEntry("later jasmine"))
    assert len(await ANN.memory(store).search("jasmine")) == 6

    async def overtaken():
        async with store.turn(ANN.key) as turn:
            turn.data["stale"] = True
            await store.admin.import_file(file, overwrite=True)

    with pytest.raises(ConflictError):
        await overtaken()
    assert await ANN.snapshot(store) == before
    assert await store.sessions.load_by_resume_token(later) is None
    assert await findings(store) == []


@pytest.mark.backends("real")
async def test_large_records_arrive_whole_while_they_are_written_to(backend, target, file):
    store, copy = backend.open(), target.open()
    memory = store.memory(scope="manual", embedder=Letters())
    text = "tea " * 250
    await memory.remember_many(MemoryEntry(f"{n} {text}", id=str(n)) for n in range(1500))
    history = [Message("user", f"{n} {text}") for n in range(2000)]
    await store.sessions.append_messages("chat", history, create_for="shop")
    await asyncio.gather(*[store.send("chat", [n, text]) for n in range(1500)])
    await store.slots.update_data("chat", {str(n): text for n in range(1000)})
    steps = 0

    async def keep_writing():
        nonlocal steps
        while True:
            await memory.remember(MemoryEntry(f"late {steps}", id=str(1500 + steps)))
            await memory.forget(str(steps))
            await store.sessions.append_messages("chat", [Message("user", "late")])
            await store.send("chat", [1500 + steps, ""])
            steps += 1

    writing = asyncio.create_task(keep_writing())
    await eventually(lambda: steps)
    await store.admin.export_file(file)
    writing.cancel()
    await asyncio.wait([writing])
    await copy.admin.import_file(file)

    assert (await copy.sessions.load_messages("chat"))[:2000] == history
    assert await copy.slots.get_all_data("chat") == await store.slots.get_all_data("chat")
    ids = sorted(int(e.id) for e in await copy.memory(scope="manual", embedder=Letters()).list())
    assert ids == list(range(ids[0], ids[-1] + 1))
    assert len(ids) in (1500, 1501)
    assert (await copy.inspect("chat")).mailboxes[0].depth > 1500
    assert target.keys("staging") == []
    assert await findings(copy) == []


@pytest.fixture
async def lines(store):
    await store.slots.update_data(StateKey(1, 2), {"tea": "зелёный\u2028"})
    await store.sessions.append_messages("chat", [Message("user", "hi")], create_for="shop")
    await store.send("chat", "hi")
    file = io.BytesIO()
    await store.admin.export_file(file)
    header, *records, end = file.getvalue().splitlines(keepends=True)
    return [header, *sorted(records, reverse=True), end]  # The slot, the session, the mailbox.


def changed(line, **fields):
    return json.dumps(json.loads(line) | fields).encode() + b"\n"


SAVED = {
    "BOM": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n \n"),
    "no last line break": lambda text: text.rstrip(),
}


@one_server
@pytest.mark.parametrize("way", SAVED)
async def test_a_copy_as_people_save_it_imports_like_the_original(lines, target, way):
    copy = target.open()
    outcome = await copy.admin.import_file(io.BytesIO(SAVED[way](b"".join(lines))))
    assert outcome.written.total() == 3
    assert await copy.slots.get_all_data("1:2") == {"tea": "зелёный\u2028"}


FAULTS = {
    "is empty": lambda lines: [],
    "cut off after line 4": lambda lines: lines[:-1],
    "Line 3 is not JSON: the file is cut off": lambda lines: [*lines[:2], lines[2][:40]],
    "Line 4 counts 3 records, but 2": lambda lines: lines[:1] + lines[2:],
    "Line 6 comes after the end": lambda lines: lines * 2,
    "Line 1 is not the header": lambda lines: lines[1:],
    "Line 1 names format `2`": lambda lines: [changed(lines[0], format=2), *lines[1:]],
    "Line 1 is not UTF-8": lambda lines: [b"".join(lines).decode().encode("utf-16")],
    "Line 2 is not a JSON object": lambda lines: [lines[0], b"[]\n", *lines[2:]],
    "Line 2 has a kind of record, `x`": lambda lines: [lines[0], changed(lines[1], kind="x")],
    "Line 2 has a field, `x`": lambda lines: [lines[0], changed(lines[1], x=1)],
    "Line 2 has a damaged `slot`": lambda lines: [lines[0], lines[1].replace(b'\\"', b"")],
    "Line 2 names two different users": lambda lines: [lines[0], changed(lines[1], user="3")],
    "Line 3 has a damaged `session`": lambda lines: [*lines[:2], changed(lines[2], history=[])],
    "Line 2 has a wrong `expires`": lambda lines: [lines[0], changed(lines[1], expires="soon")],
    "Line 4 has a value in `mail`": lambda lines: [
        *lines[:3],
        changed(lines[3], mail={"a": "nan"}),
    ],
}


@one_server
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_faulty_file_names_its_line_and_writes_nothing(lines, target, fault):
    with pytest.raises(InvalidValueError, match=fault):
        await target.open().admin.import_file(io.BytesIO(b"".join(FAULTS[fault](lines))))
    assert target.everything() == b""


@one_server
@pytest.mark.parametrize("size", [3, 600])
async def test_a_memorys_indexes_are_built_as_they_were(backend, store, target, file, size):
    def indexes(place):
        client = place.redis(order := place.key("memory-order"))
        return client.zrange(order, 0, -1), client.hgetall(place.key("memory-digests"))

    memory = store.memory(user_id=7, embedder=None)
    await memory.remember_many(MemoryEntry(f"{n // 2} {'tea ' * 250}") for n in range(size))
    await store.admin.export_file(file)
    await target.open().admin.import_file(file)
    assert indexes(target) == indexes(backend)
    target.clients[0].delete(target.key("memory-order"))
    assert await findings(target.open(), repair=True) == []
    assert (indexes(target), target.keys("staging")) == (indexes(backend), [])


@one_server
async def test_a_large_record_takes_several_short_lines_and_needs_them_all(store, target):
    history = [Message("user", f"{n} {'tea ' * 250}") for n in range(2000)]
    await store.sessions.append_messages("chat", history, create_for="shop")
    await store.slots.set_state("chat", "a")
    file, copy = io.BytesIO(), target.open()
    await store.admin.export_file(file)
    header, *records, end = file.getvalue().splitlines(keepends=True)
    *session, slot = sorted(records, key=lambda line: json.loads(line)["kind"])
    assert max(map(len, session)) < 1_000_000
    for fault, lines in {
        "should go on with the record before": [session[0], slot, *session[1:]],
        "has a damaged `session`": [*session[:-2], session[-1], slot],
        "which has `more`": [slot, *session[:-1]],
    }.items():
        with pytest.raises(InvalidValueError, match=fault):
            await copy.admin.import_file(io.BytesIO(b"".join([header, *lines, end])))
    assert target.everything() == b""
    file.seek(0)
    assert (await copy.admin.import_file(file)).written == {"slots": 1, "sessions": 1}
    assert await copy.sessions.load_messages("chat") == history


@one_server
@pytest.mark.parametrize(
    ("command", "error"),
    [
        (("SET", "hologram:1", "x"), ConfigurationError),
        (("HSET", "slot:chat", "data:a", "not JSON"), CorruptDataError),
        (("SET", "slot:other", "x"), CorruptDataError),
    ],
)
async def test_an_export_that_would_lack_something_fails_and_keeps_the_last(
    backend, store, file, command, error
):
    await store.slots.set_data("chat", "a", 1)
    await store.admin.export_file(file)
    good, backend.damaged = file.read_bytes(), True
    key = f"{backend.namespace}:{{0}}:{command[1]}"
    backend.redis(key).execute_command(command[0], key, *command[2:])
    with pytest.raises(error, match=command[1]):
        await store.admin.export_file(file)
    assert [each.read_bytes() for each in file.parent.iterdir()] == [good]
    assert file.stat().st_mode & 0o077 == 0


async def test_a_namespace_is_exported_without_its_neighbours(backend, file):
    await backend.open(namespace=backend.namespace + ":prod").slots.set_state("chat", "a")
    store = backend.open()
    with pytest.raises(ConfigurationError, match=f"no namespace.*It has {backend.namespace}:prod"):
        await store.admin.export_file(file)
    assert not file.exists()
    assert [(it.name, it.status) for it in await findings(store)] == [("namespace", "fail")]
    await store.slots.set_state("chat", "a")
    await store.slots.clear_all("chat")
    assert not any((await store.admin.export_file(file)).values())


@one_server
async def test_a_file_named_gz_is_packed_and_imports(lines, store, target, tmp_path):
    file, copy = tmp_path / "x.jsonl.gz", target.open()
    await store.admin.export_file(file)
    packed = file.read_bytes()
    assert sorted(gzip.decompress(packed).splitlines(keepends=True)[1:]) == sorted(lines[1:])
    for damaged in (packed[:-4], packed[:-8] + bytes(8)):
        with pytest.raises(InvalidValueError, match="gzip file is damaged"):
            await copy.admin.import_file(io.BytesIO(damaged))
    assert target.everything() == b""
    assert (await copy.admin.import_file(file)).written.total() == 3
    with pytest.raises(InvalidValueError, match="plain or gzip"):
        await store.admin.export_file(tmp_path / "x.jsonl.zst")


@one_server
async def test_a_large_thread_is_read_again_if_it_grows_meanwhile(store, target, file, monkeypatch):
    graph, run_in, reads = ANN.graph(store), store._transport.run_in, 0
    for _ in range(20):
        await graph.ainvoke({"notes": ["tea " * 2000]}, ANN.config)

    async def growing(partition, script, *arguments, **options):
        nonlocal reads
        reads += script.name == "admin/read"
        if (script.name, reads) == ("admin/read", 2):
            await graph.ainvoke({"notes": ["late"]}, ANN.config)
        return await run_in(partition, script, *arguments)

    monkeypatch.setattr(store._transport, "run_in", growing)
    await store.admin.export_file(file)
    copy = target.open()
    await copy.admin.import_file(file)
    state = await ANN.graph(copy).aget_state(ANN.config)
    assert state == await graph.aget_state(ANN.config)
    assert "late" in state.values["notes"]
