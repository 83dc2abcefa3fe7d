"""A new feature declares its records in two files of its own, and admin covers them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import redstore

PYTHON = """
from redstore.records import Declaration, RecordType

def notes(record):
    return {"texts": [entry[b"text"].decode() for entry in record.entries("notes").values()]}

def board(record, user=None):
    return {by.decode(): text.decode() for by, text in record.parts["board"].items()
            if user in (None, by)}

DECLARED = Declaration([
    RecordType("notebooks", {"notes": "stream"}, notes),
    RecordType("boards", {"board": "hash"}, board, user_view=board, counts=("posts",)),
])
"""
LUA = """
local base = require("lib/base")
local board = {
  keeps = function(id) return id == "rules" end,
  count = function() return { posts = 1 } end,
  erase = function(id, user) redis.call("HDEL", base.key("board", id), user) end,
}
return { records = { notes = require("records/helpers").per_conversation({}), board = board } }
"""
PROGRAM = """
import asyncio, io, json, sys
from redstore import Store

async def faults(store, **options):
    checks = [check async for check in store.admin.doctor(**options)]
    return [check.name for check in checks if not check.server and check.status != "ok"]

async def main(url, source, target):
    async with Store.from_url(url, namespace=source) as store:
        found = {"doctor": [await faults(store), await faults(store, repair=True)]}
        found["inspect"] = (await store.inspect("chat", last=2)).records
        found["user"] = await store.export_user(7)
        await store.admin.export_file(file := io.BytesIO())
        erased = await store.erase_user(7)
        found["erased"] = [{name: n for name, n in erased.items() if n}, erased.kept]
    async with Store.from_url(url, namespace=target) as copy:
        await copy.admin.import_file(io.BytesIO(file.getvalue()))
        found["doctor"].append(await faults(copy))
    print(json.dumps(found))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.backends("redis7")
async def test_two_files_declare_new_types_of_record(backend, store, target, tmp_path):
    package = tmp_path / "redstore"
    shutil.copytree(Path(redstore.__file__).parent, package)
    for name, text in {"notes/record.py": PYTHON, "lua/notes/record.lua": LUA}.items():
        (package / name).parent.mkdir()
        (package / name).write_text(text)

    await store.slots.set_state("other", "a")
    (client,), prefix = backend.clients, f"{backend.namespace}:{{0}}:"
    for n in range(100):
        client.xadd(prefix + "notes:chat", {"user": 7, "text": f"{n}:чай", b"\xff": "x" * 9000})
    client.expire(prefix + "notes:chat", 600)
    for board in ("ideas", "rules"):
        client.hset(f"{prefix}board:{board}", mapping={7: "mine", 8: "theirs"})
        client.zadd(prefix + "owned:7", {f"board:{board}": "inf"})
    entries = client.xrange(prefix + "notes:chat")

    line = [sys.executable, "-c", PROGRAM, backend.url, backend.namespace, target.namespace]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    found = json.loads(subprocess.check_output(line, cwd=tmp_path, env=environment))

    assert found["doctor"] == [["indexes"], [], []]  # At first, its user's index lacked the stream.
    assert found["inspect"] == {"notebooks": [{"texts": ["98:чай", "99:чай"]}]}
    assert len(found["user"]["notebooks"][0]["texts"]) == 100
    assert found["user"]["boards"] == [{"7": "mine"}]
    assert found["erased"] == [{"notebooks": 1, "posts": 1}, ["board:rules"]]
    assert backend.keys("notes") == backend.keys("owned") == []
    assert [client.hlen(key) for key in backend.keys("board")] == [1, 2]
    assert client.xrange(target.key("notes")) == entries
    assert 0 < client.ttl(target.key("notes")) <= 600
    assert client.zrange(target.key("owned"), 0, -1) == [b"notes:chat"]
