"""Turns the suites' results into the text of docs/benchmarks.md."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.queues import ARDIQ, NODE_PACKAGES
from tests.support import servers

TEXT = Path(__file__).with_name("page.md")
# Figures without a peer that the suites print, and that would only lengthen the page.
DETAILS = re.compile(
    r"(idle worker|to handler|lateness|a second), Cluster|sleeping actors|empty namespace"
    r"|^store\.inspect|^admin\.|start to end|port` on Cluster|memory of `redstore export"
    r"|cost with 100,000|session without|slot of 8 fields, with|half-moved|from even"
    r"|^Client CPU.*, 1 task|^Server CPU.*, 64 task|^Write, then search|keeping 10 |five live pages"
)


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def speed(row):
    if not row:
        return ""
    rate, ratio = row["ours"]["rate"], row["ratio"]
    times = f"{ratio:.2f}x" if ratio < 2 else f"{ratio:.1f}x"
    text = f"{float(f'{rate:.3g}'):,g}/s"
    return f"{text}, **{times}**" if round(ratio, 2) < 1 else f"{text}, {times}"


def comparisons(rows):
    """One line for each work, beside the peer against which it does worst."""
    works = {}
    for row in rows:
        # A stand-in that stores nothing gets a line of its own, as does each peer on the hot key.
        own_line = "(the limit)" in row["peer"] or "hot key" in row["work"]
        works.setdefault((row["work"], own_line and row["peer"]), []).append(row)
    lines = []
    for (work, _), found in works.items():
        peer = min(found, key=lambda row: row["ratio"])["peer"]
        by_tasks = {row["tasks"]: row for row in found if row["peer"] == peer}
        lines.append([work, peer, speed(by_tasks.get(1)), speed(by_tasks.get(64))])
    return table(["Work", "Fastest peer", "1 task", "64 tasks"], lines)


def machine():
    banner = subprocess.check_output([servers.any_binary(), "--version"], text=True)
    server = " ".join(re.match(r"(\w+).* v=(\S+)", banner).groups())
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search("model name\\s*: (.*)", info.read_text())
    node = servers.output_of("node", "--version") or "not installed"
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("redis", "aiogram", "openai-agents", "langgraph")
    )
    return (
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}), {server}, "
        f"Python {platform.python_version()}, Node {node.strip()}, {packages}"
    )


def render(results):
    """`results` maps each suite's name to what it saved."""
    others = [found for suite, found in results.items() if suite != "mailboxes"]
    facts = [fact for found in (results["mailboxes"], *others) for fact in found["facts"]]
    shown = [[fact["what"], fact["value"]] for fact in facts if not DETAILS.search(fact["what"])]
    return TEXT.read_text().format(
        machine=machine(),
        queues=", ".join(re.sub("@|==", " ", each) for each in [*NODE_PACKAGES, ARDIQ]),
        mailboxes=comparisons(results["mailboxes"]["rows"]),
        storage=comparisons(row for found in others for row in found["rows"]),
        facts=table(["What", "Measured"], shown),
    )
