"""Times redstore beside a peer, on the same server in the same run.

A suite is a module that ends with `main(run)`, where `run` is an async function of a `Bench`.
"""

import argparse
import asyncio
import gc
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.support import proxy, servers

os.environ.update(
    MEM0_TELEMETRY="False",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    DO_NOT_TRACK="1",
)

ROUNDS = 7
PEERS = Path(__file__).parent.parent / ".cache" / "peers"


@dataclass
class Timing:
    """Operations a second, and the latency of one in milliseconds."""

    rate: float
    p50: float | None = None
    p99: float | None = None

    @classmethod
    def of(cls, latencies, elapsed):
        ordered = sorted(latencies)
        p50, p99 = (ordered[int(len(ordered) * share)] * 1000 for share in (0.5, 0.99))
        return cls(len(ordered) / elapsed, p50, p99)


async def measure(operation, tasks, seconds):
    """Call `await operation(task, step)` over and over, from `tasks` tasks."""
    latencies = []
    clock = time.perf_counter
    started = clock()

    async def repeat(task):
        step, before = 0, clock()
        while before < started + seconds:
            await operation(task, step)
            step, after = step + 1, clock()
            latencies.append(after - before)
            before = after

    await asyncio.gather(*map(repeat, range(tasks)))
    return Timing.of(latencies, clock() - started)


def measure_threads(operation, threads, seconds):
    """Call `operation(thread, step)` over and over, from `threads` threads."""
    clock = time.perf_counter
    started = clock()

    def repeat(thread):
        latencies, before = [], clock()
        while not latencies or before < started + seconds:
            operation(thread, len(latencies))
            latencies.append(clock() - before)
            before += latencies[-1]
        return latencies

    with ThreadPoolExecutor(threads) as pool:
        latencies = [each for part in pool.map(repeat, range(threads)) for each in part]
    return Timing.of(latencies, clock() - started)


def median(timings):
    """The round with the median rate."""
    rate = statistics.median_low(timing.rate for timing in timings)
    return next(timing for timing in timings if timing.rate == rate)


class MissingPeerError(Exception):
    """This machine lacks what a peer needs."""


def _find_python(version):
    """An interpreter of at least this version: ours, one on PATH, or one from uv or micromamba."""
    if sys.version_info >= version:
        return sys.executable
    wanted = ".".join(map(str, version))
    for minor in range(version[1], version[1] + 4):
        if servers.output_of(f"python3.{minor}", "--version"):
            return f"python3.{minor}"
    if found := servers.output_of("uv", "python", "find", f">={wanted}"):
        return found.strip()
    if not shutil.which("micromamba"):
        raise MissingPeerError(f"it needs Python {wanted}")
    folder = PEERS.resolve() / f"python{wanted}"
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", folder, f"python={wanted}"], check=True)
    return folder / "bin" / "python"


def peer_python(name, *requirements, version=(3, 11)):
    """The interpreter of a peer's own virtual environment, which is made on first use."""
    folder = PEERS.resolve() / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([_find_python(version), "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        (folder / "ready").touch()
    return python


class Bench:
    """A fresh server, and the results so far."""

    def __init__(self, stack, options):
        self._stack = stack
        self.options = options
        self.seconds = options.seconds
        self.folder = stack.enter_context(tempfile.TemporaryDirectory())
        self.server = stack.enter_context(servers.Server(servers.any_binary(), self.folder))
        self.url = self.server.url
        self.rows, self.facts = [], []

    def start_cluster(self):
        """A three-primary Cluster, which is stopped when the suite ends."""
        return self._stack.enter_context(servers.Cluster(servers.any_binary(), self.folder))

    def start_proxy(self):
        """The URL of a proxy that adds 2 ms to each round trip to the server."""
        return self._stack.enter_context(proxy.delayed(self.server.port, 0.002))

    def wanted(self, work):
        """Whether `--only` lets this work run."""
        return any(text.lower() in work.lower() for text in self.options.only or [""])

    async def compare(self, work, ours, peer, theirs, targets):
        """Time two operations in alternating rounds. `targets` maps tasks to a ratio or None."""
        if not self.wanted(work):
            return
        for tasks, target in targets.items():
            for operation in (ours, theirs):
                await measure(operation, tasks, self.seconds / 4)
            rounds = [
                [await measure(operation, tasks, self.seconds) for operation in (ours, theirs)]
                for _ in range(self.options.rounds)
            ]
            mine, other = map(median, zip(*rounds, strict=True))
            self.row(work, tasks, mine, peer, other, target)

    def row(self, work, tasks, ours, peer, theirs, target=None):
        """Record a comparison of two Timings."""
        ratio = ours.rate / theirs.rate
        self.rows.append(
            {"work": work, "tasks": tasks, "ours": asdict(ours), "peer": peer}
            | {"theirs": asdict(theirs), "ratio": ratio}
        )
        goal = f" (target {target}x{'' if ratio >= target else ', MISSED'})" if target else ""
        print(f"{work}, {tasks} task(s): {ratio:.2f}x{goal}")
        for name, timing in (("redstore", ours), (peer, theirs)):
            spread = f"  p50 {timing.p50:.3f} ms  p99 {timing.p99:.3f} ms" if timing.p50 else ""
            print(f"    {timing.rate:>9,.0f}/s{spread}  {name}", flush=True)

    def cell(self, work, column, ratio):
        """Print one ratio of the sweep, which sets every operation beside bare commands."""
        print(f"{column:<12} {ratio:6.2f}x  {work}", flush=True)

    def fact(self, what, value, target=""):
        """Record a figure that has no peer. `value` is text with its unit."""
        self.facts.append({"what": what, "value": value})
        print(f"{what}: {value}" + (f" (target {target})" if target else ""), flush=True)


def main(run):
    """Run one suite from the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of one round")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of each comparison")
    parser.add_argument(
        "--only", action="append", help="run only the work whose name has this text"
    )
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    # A full collection of the frameworks' classes takes as long as a round, and would decide it.
    gc.freeze()
    with ExitStack() as stack:
        bench = Bench(stack, options)
        asyncio.run(run(bench))
    if options.json:
        with open(options.json, "w") as file:
            json.dump({"rows": bench.rows, "facts": bench.facts}, file)
