import re
import shlex
import subprocess
import sys

import pytest

from redstore.cli.app import run
from redstore.cli.demo import bot, recall
from tests.support.servers import Server


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.delenv("REDSTORE_URL", raising=False)
    monkeypatch.setitem(sys.modules, "fastembed", None)


def test_it_runs_in_memory_with_no_extra(no_extra, capsys):
    assert run(["demo"]) == 0
    output = capsys.readouterr().out
    assert 'pip install ".[memory]"' in output
    assert output.endswith("All checks passed.\n")


def test_a_wrong_total_fails_it(no_extra, monkeypatch, capsys):
    honest = bot.take_order

    def overcharge(turn, text):
        turn.data["total"] = turn.data.get("total", 0) + (turn.key == "7:107")
        return honest(turn, text)

    monkeypatch.setattr(bot, "take_order", overcharge)
    assert run(["demo"]) == 1
    assert "[FAILED] 29 of 30 chats paid the right total" in capsys.readouterr().out


def test_it_kills_a_process_and_prints_commands_that_work(
    no_extra, binary, redis_cli, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("REDISCLI_AUTH", "hunter2")
    with Server(binary, tmp_path, password="hunter2") as server:
        assert run(["demo", "--url", server.url, "--namespace", "shop"]) == 0
        output, errors = capfd.readouterr()
        assert "hunter2" not in output + errors
        assert max(map(len, output.splitlines())) < 80
        assert all(key.startswith(b"shop-demo-") for key in server.client.scan_iter())
        killed = re.search(r"(worker-\d) is killed with SIGKILL", output)[1]
        assert re.findall(r"(worker-\d): ", output)[1] != killed
        commands = re.findall(r"redis-cli (.*)", output.replace("\\\n", ""))
        shown = [subprocess.check_output([redis_cli, *shlex.split(each)]) for each in commands]
        assert b"paid" in shown[0]
        assert all(map(bytes.strip, shown))


@pytest.mark.model
@pytest.mark.backends("memory")
async def test_the_memory_part_finds_facts_and_leaves_none(backend, store, capsys):
    pytest.importorskip("fastembed")
    assert await recall.tell(store)
    assert "Is a nut cake safe? -> I am allergic to peanuts." in capsys.readouterr().out
    assert b"peanuts" not in backend.everything()
