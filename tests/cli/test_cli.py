"""The command. Most tests run it in this process, on a thread of its own."""

import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from redstore import LeaseLostError, MemoryEntry, MemoryType, Message, StateKey
from redstore.cli import invocation
from tests.admin.world import ANN, BOB, LONG_AGO
from tests.support.servers import Server, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.backends("redis7")
COMMAND = [sys.executable, "-m", "redstore"]


@pytest.mark.backends("redis7", "cluster")
async def test_every_view_works_without_being_told_the_partitions(backend, redstore):
    await ANN.fill(backend.open(partitions=4))
    views = {
        "inspect 42:7": "two jasmine teas",
        "inspect -1001:7:bot=5:scope=a%3Ab": "jasmine",
        "ls --chat 42": "checkout",
        "ls sessions --agent help": "help-7",
        "ls memories --user 7": "Prefers jasmine",
        "ls threads": "thread-7",
        "inspect thread-7": "noted jasmine",
        "largest": "thread:thread-7",
        "dead groups --since 1h --per 1d": "ValueError: bad jasmine",
        "stats": "checkout",
        "doctor": "appendonly",
        "dead": "bad jasmine",
    }
    for line, shown in views.items():
        ran, scripted = await redstore(*line.split()), await redstore(*line.split(), "--json")
        assert (ran.code, scripted.code) == (0, 0), line
        assert shown in ran.out
        assert shown in json.dumps(scripted.json)
        assert all(len(row) <= 80 for row in ran.out.splitlines() if row.count("  ") > 1)
    assert (await redstore("export-user", 7)).json["user_id"] == "7"


async def test_inspect_says_why_a_chat_is_stuck(store, redstore):
    async def fail(turn, payload):
        raise ValueError("no tea")

    async def has_failed():
        return "holds up the rest" in (await redstore("inspect", "42:7")).out

    await store.slots.set_state(ANN.key, "a")
    await store.send(ANN.key, "hi")
    worker = store.worker(fail, backoff=600)
    running = asyncio.create_task(worker.run())
    await eventually(has_failed)
    await worker.stop()
    await running
    assert "ValueError: no tea" in (await redstore("inspect", "42:7")).out
    unknown = await redstore("inspect", 42)
    assert unknown.code == 1
    assert "Chat 42 has 42:7" in unknown.err


@pytest.mark.backends("redis7", "cluster")
async def test_the_start_of_a_key_leads_to_its_slots_and_its_mail(store, redstore):
    await store.slots.set_state(StateKey(-42, 7, bot_id=1), "a")
    await store.slots.set_state(StateKey(-42, 77), "a")
    await store.send(StateKey(-42, 7, scope="new"), "nobody has handled this", kind="orders")
    assert "has -42:7:bot=1, -42:7:scope=new." in (await redstore("inspect", "-42:7")).err


async def test_options_go_before_or_after_the_command(backend, store, redstore, monkeypatch):
    monkeypatch.delenv("REDSTORE_URL")
    key, url = StateKey(-42, -7, thread_id=5), backend.url
    await store.slots.set_state(key, "a")
    for line in (
        ("--url", url, "--json", "inspect", key),
        (f"--url={url}", "inspect", "--json", "--", key),
        ("inspect", key, "--url", url, "--json"),
    ):
        assert (await redstore(*line)).json["state"] == "a"
    assert (await redstore("--url", url, "export-user", -7, "--json")).json["slots"]
    assert "Usage" in (await redstore("erase", "-h")).out
    assert "1 slot" in (await redstore("--url", url, "erase", "-y", -7)).out


async def test_output_is_utf8_whatever_the_locale(store, redstore):
    await store.slots.set_state(ANN.key, "чай")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([*COMMAND, "export-user", "7"], env=environment)
    assert json.loads(printed)["slots"][0]["state"] == "чай"


async def test_stored_text_cannot_drive_the_terminal(store, redstore):
    text = "[red]\x1b[2J\x9b1m\u202e\r:smile:[/]"

    async def fail(turn, payload):
        raise ValueError(text)

    key = StateKey(text, text)
    await store.send(key, text, kind="a\x1b")
    await store.worker(fail, kind="a\x1b", max_attempts=1).run_until_idle()
    await store.send(key, text, id=text, kind="a\x1b")
    await store.memory(user_id=text, scope=text, embedder=None).remember(MemoryEntry(text))
    async with store.turn(key, agent_id=text) as turn:
        turn.state, turn.data[text] = text, text
        turn.append(Message(text, text))
    lines = [
        ("inspect", key),
        ("ls",),
        ("ls", "sessions"),
        ("ls", "memories"),
        ("stats",),
        ("dead",),
        ("dead", "groups"),
        ("largest",),
        ("mail",),
        ("mail", key),
    ]
    for line in (*lines, *[(*line, "--json") for line in lines], ("export-user", text)):
        ran = await redstore(*line)
        assert ran.code == 0
        assert "[red]" in ran.out
        assert ran.out.replace("\n", "").isprintable(), line
    assert (await redstore("inspect", key, "--json")).json["state"] == text


async def test_a_long_list_says_that_it_was_cut_and_json_is_whole(store, redstore):
    await asyncio.gather(*[store.slots.set_state(str(n), "step") for n in range(60)])
    ran = await redstore("ls")
    assert (ran.out.count("step"), "more than 50" in ran.err) == (50, True)
    assert len((await redstore("ls", "--json")).json) == 60


@pytest.mark.parametrize(
    ("what", "command"),
    [
        ("slots", "HSET slot:42:7 data:z {"),
        ("slots --user 7", "SET slot:42:7 x"),
        ("sessions", "SET session:42:7 x"),
        ("sessions --user 7", "HSET session:42:7 created never"),
        ("memories", "HSET memory-entries:7 liking {"),
        ("memories", "SET memory-entries:7:scope=work x"),
    ],
)
async def test_a_list_shows_a_damaged_row_and_goes_on(backend, store, redstore, what, command):
    await ANN.fill(store)
    line, (verb, name, *rest) = ["ls", *what.split()], command.split()
    rows, backend.damaged = len((await redstore(*line, "--json")).json), True
    backend.clients[0].execute_command(verb, f"{backend.namespace}:{{0}}:{name}", *rest)
    ran, listed = await redstore(*line), (await redstore(*line, "--json")).json
    assert (ran.code, ran.out.count("(damaged)"), len(listed)) == (1, 1, rows)
    (damage,) = [row["damage"] for row in listed if row["damage"]]
    assert name in damage
    assert damage in ran.err


async def test_destructive_commands_ask_first(backend, store, redstore, file):
    await ANN.fill(store)
    await redstore("export", file)
    before = await ANN.snapshot(store)
    await store.slots.set_state(ANN.key, "paid")
    lines = ["erase 7", "dead drop --all", "dead drop --kind orders", f"import {file} --overwrite"]
    lines += "rename-state paid lost", "delete session:42:7", "expire --idle 0.001s"
    for line in lines:
        for answer in ("", "n\n"):
            assert (await redstore(*line.split(), answer=answer)).code == 1, line
        assert (await redstore(*line.split(), "--dry-run")).code == 0, line
    assert (await redstore("erase", 7, "--dry-run", "--json")).json["slots"] == 2
    assert await store.slots.get_state(ANN.key) == "paid"
    assert await ANN.snapshot(store) == before

    assert (await redstore("import", file, "--overwrite", "--yes")).code == 0
    assert await store.slots.get_state(ANN.key) == "checkout"
    assert "2 slots" in (await redstore("erase", 7, answer="y\n")).out
    assert ANN.word.encode() not in backend.everything()


def start_interruptible(*arguments, **streams):
    # A shell's background job, as this run may be, has SIGINT ignored, and children inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, **streams)
    finally:
        signal.signal(signal.SIGINT, inherited)


async def test_ctrl_c_at_a_question_changes_nothing(store, redstore):
    await store.slots.set_state(ANN.key, "a")
    with start_interruptible("erase", "7", stdin=subprocess.PIPE) as erase:
        assert erase.stderr.readline().startswith(b"This erases")
        erase.stderr.read(len("Go ahead?"))
        await asyncio.sleep(0.2)  # Python misses a signal that comes just before it starts to read.
        erase.send_signal(signal.SIGINT)
        assert erase.wait(30) in (1, 130)
    assert await store.slots.get_state(ANN.key) == "a"


async def test_a_mistyped_namespace_is_no_success(backend, redstore, file):
    file.write_text("the last backup")
    assert (await redstore("erase", 7, "--yes")).code == 1
    assert (await redstore("export", file)).code == 1
    assert file.read_text() == "the last backup"
    assert (await redstore("export-user", 7))[:2] == (1, "")
    for line in ("ls", "stats", "dead", "inspect a"):
        assert "There is no namespace" in (await redstore(*line.split())).err
    for line in ("pause a", "mail purge --all --yes", "dead retry --all", "expire --idle 1d -y"):
        assert (await redstore(*line.split())).code == 1
    assert backend.everything() == b""

    await backend.open(namespace="shop").slots.set_state("chat", "a")
    for line in ("export -", f"export {file}.new"):
        ran = await redstore(*line.split())
        assert (ran.code, ran.out, "It has shop" in ran.err) == (1, "", True)
    assert list(file.parent.iterdir()) == [file]
    ran = await redstore("doctor")
    assert (ran.code, "There is no namespace" in ran.out) == (1, True)


async def test_dead_letters_are_retried_and_dropped(store, redstore):
    await ANN.fill(store)
    await BOB.fill(store)
    first, _ = (await redstore("dead", "--json")).json
    assert (await redstore("dead", "retry", first["id"], "--json")).json["retried"] == 1
    assert (await redstore("dead", "retry", first["id"])).code == 1
    assert (await store.admin.backlog()).queues["orders"].ready == 1
    assert (await redstore("dead", "drop", "--key", BOB.key, "--yes")).code == 0
    assert await store.dead_letters.list() == []


async def test_retried_letters_keep_their_order(store, redstore):
    async def fail(turn, payload):
        raise ValueError

    for n in range(30):
        await store.send(f"chat {n % 3}", n)
    await store.worker(fail, max_attempts=1).run_until_idle()
    assert "Retried 30" in (await redstore("dead", "retry", "--all")).out
    for chat in range(3):
        (box,) = (await store.inspect(f"chat {chat}")).mailboxes
        assert [item.payload for item in box.messages] == list(range(chat, 30, 3))


async def test_a_broken_lease_stores_nothing(store, redstore):
    async def hang():
        async with store.turn("chat") as turn:
            turn.state = "late"
            assert (await redstore("break-lease", "chat")).code == 1
            assert "is free" in (await redstore("break-lease", "chat", "--yes")).out

    with pytest.raises(LeaseLostError):
        await hang()
    assert "Nobody holds" in (await redstore("break-lease", "chat")).out


async def test_doctor_fails_until_it_has_repaired(backend, store, redstore):
    await store.slots.set_state("chat", "a")
    backend.clients[0].delete(backend.key("slots"))
    codes = [(await redstore("doctor", *flags)).code for flags in ((), ("--repair",), ())]
    assert codes == [1, 0, 0]


async def test_another_librarys_keys_are_imported(backend, store, redstore):
    backend.clients[0].set("fsm:42:7:state", "Form:name")
    assert (await redstore("import", "--from", "aiogram", "--bot-id", 5, "--json")).json["copied"]
    assert await store.slots.get_state(StateKey(42, 7, bot_id=5)) == "Form:name"
    ran = await redstore("import", "--from", "openai-agents", "--dry-run", "--prefix", "typo")
    assert (ran.code, "No keys" in ran.err) == (0, True)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("nonsense", 2, "No such command"),
        ("inspect", 2, "Missing argument"),
        ("inspect a redis://:secret@127.0.0.1", 2, "extra argument"),
        ("ls sessions --state a", 2, "does not apply"),
        ("dead drop", 2, "say which"),
        ("dead drop --error=", 2, "is empty"),
        ("pause", 2, "give a KEY"),
        ("mail skip", 2, "give a KEY"),
        ("mail purge", 2, "or --all"),
        ("mail skp 42:7", 2, "list, skip, now, purge"),
        ("worker missing:worker", 2, "missing"),
        ("worker json:loads", 2, "is no worker"),
        ("worker app/bot.py:worker", 2, "without .py, as in app.bot:worker"),
        ("dead --since yesterday", 2, "give a time"),
        ("expire --idle 30", 2, "and a unit"),
        ("expire --idle 1d --only memories", 2, "slots, sessions, threads"),
        ("delete 42:7", 2, "<type>:<id>"),
        ("rename-state a a", 2, "the same"),
        ("import", 2, "either a FILE or --from"),
        ("import missing.jsonl", 2, "missing.jsonl: No such file"),
        ("import . --bot-id 5", 2, "does not go with"),
        ("import --from aiogram", 2, "bot"),
        ("export missing/out.jsonl", 2, "missing/out.jsonl: No such file"),
        ("erase --dryrun", 2, "No such option"),
        ("--namespace shop", 2, "Missing command"),
        ("mcp", 2, "--user"),
        ("mcp --user 7 --url memory://", 2, "ends with this process"),
        ("import x.jsonl --url memory://", 2, "ends with this process"),
        ("maintain --llm missing:llm", 2, "missing"),
        ("stats --url http://:secret@127.0.0.1", 3, "The URL is not"),
        ("stats --namespace {}", 3, "braces"),
    ],
)
async def test_a_mistake_gets_one_clear_line(
    store, redstore, monkeypatch, tmp_path, line, code, words
):
    await store.slots.set_state("chat", "a")
    monkeypatch.chdir(tmp_path)
    ran = await redstore(*line.split())
    assert (ran.code, ran.out, ran.err.count("\n")) == (code, "", 1)
    assert words in ran.err
    assert "secret" not in ran.err


async def test_no_password_is_printed(redstore, binary, tmp_path, monkeypatch):
    with Server(binary, tmp_path, password="secret") as server:
        server.client.hset("shop:{0}:slot:a", "state", "b")
        urls = {server.url: 0, server.url.replace("secret", "secret2"): 3}
        urls[f"redis://:secret@127.0.0.1:{free_port()}"] = 3
        for url, code in urls.items():
            if str(server.port) not in url:  # Nothing answers there, however long we wait.
                monkeypatch.setattr(invocation, "_CONTACT_SECONDS", 0.3)
            looked = await redstore("inspect", "a", "--url", url, "--namespace", "shop")
            checked = await redstore("doctor", "--url", url)
            assert (looked.code, checked.code) == (code, code)
            assert "secret" not in repr([looked, checked])


def test_a_warning_is_printed_once(binary, tmp_path):
    with Server(binary, tmp_path) as server:
        server.client.execute_command("ACL SETUSER default -info")
        ran = subprocess.run([*COMMAND, "doctor", "--url", server.url], capture_output=True)
    assert (ran.returncode, ran.stderr.count(b"INFO is not allowed")) == (0, 1)


async def test_an_export_can_be_piped_into_an_import(store, target, redstore):
    await store.slots.set_state("chat", "a")
    with subprocess.Popen([*COMMAND, "export", "-"], stdout=subprocess.PIPE) as export:
        importing = [*COMMAND, "import", "-", "--namespace", target.namespace, "--partitions", "2"]
        subprocess.run(importing, stdin=export.stdout, check=True)
    assert await target.open(partitions=2).slots.get_state("chat") == "a"


async def test_progress_is_shown_on_a_terminal(store, redstore, file):
    await store.slots.set_state("chat", "a")
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [*COMMAND, "export", file], stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):  # Linux's way to say that the other side has closed.
            while more := os.read(ours, 10_000):
                shown += more
    os.close(ours)
    assert b"Exporting" in shown


async def test_a_watch_follows_the_backlog_and_ends_quietly(store, redstore):
    await store.slots.set_state("chat", "a")
    with start_interruptible("stats", "--watch", "--json", stdout=subprocess.PIPE) as watch:
        backlogs = (json.loads(line)["backlog"]["queues"] for line in watch.stdout)
        try:
            assert next(backlogs) == {}
            await store.send("chat", "hi")
            assert next(filter(None, backlogs))["default"]["ready"] == 1
        finally:
            watch.send_signal(signal.SIGINT)
        assert (watch.stderr.read(), watch.wait()) == (b"", 130)


async def test_maintain_serves_upkeep_and_stops_on_a_signal(store, redstore):
    async def enqueue(user):
        memory = store.memory(user_id=user, embedder=None)
        await memory.remember_many(
            MemoryEntry(text, MemoryType.CONVERSATION, session_id="s", created_at=LONG_AGO)
            for text in ("I like tea.", "I bake on Sundays.", "My cat is grey.")
        )
        await memory.enqueue_upkeep()
        return lambda: memory.list(MemoryType.EPISODE)

    episodes = await enqueue(1)
    assert (await redstore("maintain", "--once")).code == 0
    assert await episodes()
    with subprocess.Popen([*COMMAND, "maintain"]) as maintain:
        try:
            await eventually(await enqueue(2), 60)
        finally:
            maintain.terminate()
        assert maintain.wait() == 0


@pytest.fixture(scope="module")
def mcp():
    """Imported before any test captures output, since it keeps the streams that it finds."""
    return pytest.importorskip("mcp")


async def test_mcp_serves_the_memory_that_it_was_given(mcp, store, redstore):
    arguments = [*COMMAND[1:], "mcp", "--user", "7", "--embedder", "none"]
    server = mcp.StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))
    with open(os.devnull, "w") as log:
        async with mcp.stdio_client(server, log) as pipes, mcp.ClientSession(*pipes) as session:
            await session.initialize()
            await session.call_tool("memory_retain", {"content": "Likes tea"})
    (entry,) = await store.memory(user_id=7, embedder=None).list()
    assert entry.content == "Likes tea"
