"""Turns the suites' results into docs/benchmarks.md and its chart."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from textwrap import shorten

from matplotlib import rc_context
from matplotlib.figure import Figure

from tests.support import servers

TITLES = {
    "core": "Turns, slots and sessions",
    "mailboxes": "Mailboxes",
    "adapters": "Adapters",
    "threads": "Threads",
    "memory": "Long-term memory",
    "ops": "Operations",
    "scale": "Size and growth",
    "cluster": "Cluster and sizing",
    "soak": "Soak",
    "width.core": "Slots, sessions, turns and mailboxes",
    "width.aiogram": "aiogram",
    "width.adapters": "OpenAI Agents, LangGraph and conversation memory",
    "width.memory": "Long-term memory and its tools",
    "width.ops": "Operations and the command",
}
TEXT = Path(__file__).with_name("page.md")


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def timing(measured):
    rate = measured["rate"]
    text = f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s"
    return f"{text} ({measured['p50']:.3g}, {measured['p99']:.3g})" if measured["p50"] else text


def verdict(row):
    if not row["target"]:
        return ""
    return f"{row['target']:g}x" + ("" if row["ratio"] >= row["target"] else ", **missed**")


def tables(results):
    parts = []
    if rows := results["rows"]:
        lines = [
            [
                *(row["work"], row["tasks"], timing(row["ours"])),
                *(row["peer"], timing(row["theirs"]), f"{row['ratio']:.2f}x", verdict(row)),
            ]
            for row in rows
        ]
        parts.append(
            table(["Work", "Tasks", "redstore", "Peer", "Its speed", "Ratio", "Goal"], lines)
        )
    if cells := results["cells"]:
        columns = list(dict.fromkeys(cell["column"] for cell in cells))
        works = {}
        for cell in cells:
            # The blocking form of an operation shares its row.
            found = works.setdefault(cell["work"].removeprefix("sync "), {})
            found.setdefault(cell["column"], []).append(f"{cell['ratio']:.2f}")
        lines = [
            [work, *(" / ".join(found.get(each, ())) for each in columns)]
            for work, found in works.items()
        ]
        parts.append(table(["Operation", *columns], lines))
    if facts := results["facts"]:
        lines = [[fact["what"], fact["value"], fact["target"]] for fact in facts]
        parts.append(table(["What", "Measured", "Goal"], lines))
    return "\n\n".join(parts)


def draw(rows, path):
    """One bar for each comparison that has a goal."""
    rows = [row for row in reversed(rows) if row["target"]]
    figure = Figure(figsize=(12, 0.27 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    places = range(len(rows))
    colours = ["#2a7f62" if row["ratio"] >= row["target"] else "#c8553d" for row in rows]
    axes.barh(places, [row["ratio"] for row in rows], color=colours)
    axes.scatter([row["target"] for row in rows], places, marker="|", color="black", label="goal")
    for place, row in zip(places, rows, strict=True):
        axes.text(
            max(row["ratio"], row["target"]) * 1.06, place - 0.2, f"{row['ratio']:.1f}x", size=8
        )
    names = [
        f"{shorten(row['work'], 60)} / {row['tasks']} / {shorten(row['peer'], 32)}" for row in rows
    ]
    axes.set_yticks(places, names, size=8)
    axes.set(
        xscale="log",
        xlabel="times the peer's throughput (labels: work / tasks / peer)",
        ymargin=0.01,
    )
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in ticks])
    axes.set_xlim(left=0.4)
    axes.legend(loc="upper right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "redstore"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def machine():
    banner = subprocess.check_output([servers.any_binary(), "--version"], text=True)
    server = " ".join(re.match(r"(\w+).* v=(\S+)", banner).groups())
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search("model name\\s*: (.*)", info.read_text())
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("redis", "aiogram", "openai-agents", "langgraph")
    )
    return (
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}), {server}, "
        f"Python {platform.python_version()} and the packages {packages}"
    )


def write_page(results, folder):
    sections = {
        name.replace(
            ".", "_"
        ): f"{'###' if '.' in name else '##'} {TITLES[name]}\n\n{tables(found)}"
        for name, found in results.items()
    }
    (folder / "benchmarks.md").write_text(TEXT.read_text().format(machine=machine(), **sections))
    draw([row for found in results.values() for row in found["rows"]], folder / "benchmarks.svg")
