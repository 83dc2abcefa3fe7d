"""Runs client processes against a deployment, and checks their history afterwards."""

import asyncio
import json
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from dataclasses import replace

from redstore import Store
from tests.faults import client
from tests.faults.history import Call, Stored, violations
from tests.support.servers import wait_for

# `make chaos` sets REDSTORE_CHAOS, which multiplies the rounds of each fault.
ROUNDS = int(os.environ.get("REDSTORE_CHAOS", "1"))
SEED = int(os.environ.get("REDSTORE_SEED", "1"))
PATIENCE = 90

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["pytest", "redstore", "time_machine"])


class Load:
    """Client processes, and the calls that they have recorded so far."""

    def __init__(self, folder, deployment, *, via=None, store=None, **plan):
        """Clients connect to the URL `via`, if given. `store` is their stores' options."""
        self.folder, self.deployment = folder, deployment
        self.plan = client.Plan(via or deployment.url, store or {}, SEED, **plan)
        self.dice = random.Random(SEED)
        self.processes = {}
        self.calls = {}
        self.notes = []
        self._plans, self._journals = {}, {}
        self._acknowledged = Counter()

    def start(self, processes=1, *, fork_with=None, **changes):
        """Add processes. With `fork_with`, they are forks of this one that use that store."""
        context = multiprocessing.get_context("fork") if fork_with else _PROCESSES
        for _ in range(processes):
            name = f"p{len(self._plans)}"
            plan = self._plans[name] = replace(self.plan, name=name, **changes)
            journal = self.folder / f"{name}.journal"
            journal.touch()
            self._journals[name] = journal.open("rb")
            process = context.Process(target=client.main, args=(plan, journal, fork_with))
            process.start()
            self.processes[name] = process
        return self

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.join()

    def signal(self, name, number):
        self.wait(lambda: ["ready", name] in self.notes)
        os.kill(self.processes[name].pid, number)

    def read(self):
        """Take in what has been recorded since the last time. Returns all calls."""
        for journal in self._journals.values():
            for line in journal.readlines():
                if line.endswith(b"\n"):
                    self._take(*json.loads(line))
                else:
                    journal.seek(-len(line), os.SEEK_CUR)
        return self.calls

    def _take(self, event, op, *rest):
        if event == "call":
            self.calls[op] = Call(*rest)
        elif event == "ok":
            self.calls[op].outcome, self.calls[op].result = event, rest[0]
            self._acknowledged[op.rpartition(".")[0]] += self.calls[op].kind != "read"
        elif event in ("unknown", "refused"):
            call = self.calls[op]
            call.outcome, call.error, call.detail = event, *rest
        else:
            assert event != "crash", rest
            self.notes.append([event, op, *rest])

    def wait(self, condition):
        """Wait until a condition on the history holds. No process may die meanwhile."""

        def holds():
            self.read()
            ended = {name: p.exitcode for name, p in self.processes.items() if p.exitcode}
            assert not ended, f"exit codes: {ended}"
            return condition() or time.sleep(0.04)

        return wait_for(holds, PATIENCE)

    def advance(self, writes=10):
        """Wait until every task of every process has had more writes acknowledged."""
        self.read()
        tasks = [f"{name}.{n}" for name in self.processes for n in range(self._plans[name].tasks)]
        goals = {task: self._acknowledged[task] + writes for task in tasks}
        self.wait(lambda: all(self._acknowledged[task] >= goals[task] for task in tasks))

    def acknowledged(self):
        return {op for op, call in self.read().items() if call.outcome == "ok"}

    def finished(self):
        """The acknowledged operations, less the mail that has not reached its sink."""
        acknowledged = self.acknowledged()
        logs = asyncio.run(self._read_stored()).logs
        sinks = [log for key, log in logs.items() if key.startswith("sink")]
        arrived = {message.content for log in sinks for message in log}
        return {op for op in acknowledged if self.calls[op].kind != "mail" or op in arrived}

    def errors(self):
        """One example of each kind of error that a caller got."""
        return {call.error: call.detail for call in self.read().values() if call.error}

    def stop(self):
        for name in self.processes:
            self.signal(name, signal.SIGTERM)
        self.wait(lambda: not any(process.is_alive() for process in self.processes.values()))
        assert {process.exitcode for process in self.processes.values()} <= {0}
        self.processes.clear()

    def judge(self, expendable=frozenset()):
        """Stop the clients, handle the mail that is left, and return the broken promises."""
        self.stop()
        asyncio.run(self._drain())
        self.stored = asyncio.run(self._read_stored())
        return violations(self.read(), self.stored, expendable)

    def verify(self, *allowed, expendable=frozenset()):
        """No promise is broken, and callers got no errors but those `allowed`."""
        broken = self.judge(expendable)
        assert not broken, "\n".join(broken[:20])
        names = {error.__name__ for error in allowed}
        unexpected = [text for name, text in self.errors().items() if name not in names]
        assert not unexpected, unexpected

    async def _drain(self):
        limit = time.monotonic() + PATIENCE
        async with Store.from_url(self.deployment.url) as store:
            while self.has_mail():
                assert time.monotonic() < limit, "some mail is never handled"
                await store.worker(client.handler(self.plan), max_attempts=1000).run_until_idle()
                await asyncio.sleep(0.05)

    async def _read_stored(self):
        async with Store.from_url(self.deployment.url) as store:
            return await Stored.read(store, self.plan.chats)

    def has_mail(self):
        primaries = getattr(self.deployment, "primaries", [self.deployment])
        return any(each.client.keys("redstore:{*}:due:*") for each in primaries)

    def close(self):
        for name in list(self.processes):
            self.kill(name)
        for journal in self._journals.values():
            journal.close()
