import asyncio
import io
import json
import sys
from typing import NamedTuple

import pytest

from redstore.cli import app as cli
from redstore.cli import invocation


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli_runner(capsys, monkeypatch):
    """Runs the command in this process, on a thread of its own."""
    monkeypatch.setattr(invocation, "_CONTACT_SECONDS", 30)

    async def run(*arguments, answer=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        capsys.readouterr()
        code = await asyncio.to_thread(cli.run, list(map(str, arguments)))
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def redstore(backend, cli_runner, monkeypatch):
    """The command, on the test's namespace."""
    monkeypatch.setenv("REDSTORE_URL", backend.url)
    monkeypatch.setenv("REDSTORE_NAMESPACE", backend.namespace)
    return cli_runner
