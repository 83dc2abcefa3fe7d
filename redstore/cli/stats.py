"""`redstore stats`."""

import asyncio
import time
from itertools import starmap
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.filesize import decimal

from redstore import Store
from redstore.admin import Queue, Stats
from redstore.admin.text import brief, duration
from redstore.cli import terminal
from redstore.cli.invocation import Reporting
from redstore.cli.terminal import number, out, table

_STATES = 10
_TICK_SECONDS = 2
# Counting reads every key, so a watch rests this many times as long as each count took.
_REST = 9


async def stats(
    cli: Reporting,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until Ctrl-C.")] = False,
) -> None:
    """Count slots by state, waiting mail, dead letters and bytes."""
    store, started = await cli.open_to_read(), time.monotonic()
    found = await store.admin.stats(progress=terminal.progress)
    if watch:
        terminal.end_progress()
        await _watch(store, found, time.monotonic() - started, cli.json)
    else:
        cli.report(_for_json(found), _render(found))


async def _watch(store: Store, found: Stats, took: float, json: bool) -> None:
    from rich.live import Live

    async def recount(rest: float) -> tuple[Stats, float]:
        await asyncio.sleep(rest)
        started = time.monotonic()
        return await store.admin.stats(), time.monotonic() - started

    counting = asyncio.create_task(recount(_REST * took))
    with Live(console=out, auto_refresh=False, redirect_stdout=False) as live:
        try:
            while True:
                if json:
                    terminal.print_json(_for_json(found), indent=None)
                elif out.is_terminal:
                    live.update(_render(found), refresh=True)
                else:
                    out.print(_render(found), "")
                await asyncio.sleep(_TICK_SECONDS)
                if counting.done():
                    found, took = counting.result()
                    counting = asyncio.create_task(recount(_REST * took))
                found.backlog = await store.admin.backlog()
        finally:
            counting.cancel()


def _for_json(found: Stats) -> dict[str, object]:
    states = [{"state": state, "slots": count} for state, count in found.states.items()]
    return {**vars(found), "states": states}


def _queue_row(kind: str, it: Queue) -> tuple[object, ...]:
    counts = [f"{count:,}" for count in (it.ready, it.later, it.paused)]
    return kind, *counts, it.oldest and duration(it.oldest), it.oldest_key


def _render(found: Stats) -> RenderableType:
    parts: list[RenderableType] = []
    if queues := found.backlog.queues:
        columns = ["Mail", number("Ready"), number("Later"), number("Paused")]
        columns += number("Oldest"), "Its key"
        parts.append(table(columns, starmap(_queue_row, queues.items())))
    else:
        parts.append("No mail waits.")
    parts += f"Dead letters: {found.backlog.dead_letters:,}", ""
    if found.states:
        counts = [("(no state)" if s is None else brief(s, 60), n) for s, n in found.states.items()]
        if rest := counts[_STATES + 1 :] and counts[_STATES:]:
            counts[_STATES:] = [(f"({len(rest):,} others)", sum(n for _, n in rest))]
        parts += table(["State", number("Slots")], [(s, f"{n:,}") for s, n in counts]), ""
    counted = found.records | {"total": sum(found.records.values())}
    sizes = found.bytes | {"total": sum(found.bytes.values())}
    rows = []
    for name in [*(found.records | found.bytes), "total"]:
        count, size = counted.get(name), sizes.get(name)
        if count or size or name == "total":
            shown = f"{count:,}" if count is not None else ""
            rows.append((name.replace("_", " "), shown, decimal(size) if size else ""))
    return Group(*parts, table(["Records", number("Count"), number("Size")], rows))
