"""`redstore dead`."""

import asyncio
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer
from rich.table import Column
from rich.text import Text

from redstore import DeadLetter, Store
from redstore.ops import terminal
from redstore.ops.listing import Limit, row_limit
from redstore.ops.options import DEFAULT_NAMESPACE, Json, Namespace, Url, Yes, with_store
from redstore.ops.terminal import as_json, brief, counted

_AT_ONCE = 200


class Action(StrEnum):
    LIST = "list"
    RETRY = "retry"
    DROP = "drop"


def dead(
    url: Url,
    action: Annotated[Action, typer.Argument(help="What to do.")] = Action.LIST,
    ids: Annotated[list[str] | None, typer.Argument(help="Letters to retry or drop.")] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    key: Annotated[str | None, typer.Option(help="The letters of this conversation.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Retry or drop every letter.")] = False,
    limit: Limit = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """List, retry or drop the messages that failed for good."""
    if action is Action.LIST:
        if ids:
            raise typer.BadParameter("ids go with `retry` or `drop`.")
        _list(url, namespace, key, row_limit(limit, json), json)
        return
    if bool(ids) == (everything or key is not None):
        raise typer.BadParameter(f"say which to {action}: their ids, --key or --all.")
    if not ids:
        letters = with_store(
            url, namespace, lambda s: s.dead_letters.list(key, limit=limit or None)
        )
        ids = [letter.id for letter in letters]
    chosen = list(dict.fromkeys(ids))
    if action is Action.DROP and chosen:
        terminal.confirm(f"This deletes {counted(len(chosen), 'dead_letters')} for good.", yes)

    async def work(store: Store) -> list[bool]:
        act = store.dead_letters.retry if action is Action.RETRY else store.dead_letters.drop
        done: list[bool] = []
        with terminal.progress() as progress:
            for start in range(0, len(chosen), step):
                done += await asyncio.gather(*map(act, chosen[start : start + step]))
                if progress:
                    progress("Letters", len(done), len(chosen))
        return done

    # Retried letters must reach their mailbox in their order.
    step = 1 if action is Action.RETRY else _AT_ONCE
    done = with_store(url, namespace, work)
    unknown = [id for id, found in zip(chosen, done, strict=True) if not found]
    past = "retried" if action is Action.RETRY else "dropped"
    if json:
        terminal.print_json({past: sum(done), "unknown": unknown})
    else:
        terminal.say(f"{past.capitalize()} {counted(sum(done), 'dead_letters')}.")
    if unknown:
        raise terminal.end_with_fault(f"There is no dead letter {', '.join(unknown)}.")


def _list(url: str, namespace: str, key: str | None, most: int | None, json: bool) -> None:
    async def work(store: Store) -> list[DeadLetter]:
        await terminal.note_if_missing(store, namespace)
        return await store.dead_letters.list(key, limit=most and most + 1)

    found = with_store(url, namespace, work)
    letters = found[:most]
    if json:
        terminal.print_json([{**vars(letter), "key": str(letter.key)} for letter in letters])
    elif letters:
        columns = [Column("Letter", no_wrap=True), "Key", terminal.number("Failed"), "Cause"]
        terminal.out.print(terminal.table(columns, map(_row, letters)))
    else:
        terminal.say("No dead letters.")
    if len(found) > len(letters):
        terminal.note(f"There are more than {most:,}. Pass --key or --limit.")


def _row(letter: DeadLetter) -> tuple[object, ...]:
    what = f"{letter.kind}, {counted(letter.attempts, 'attempts')}: {as_json(letter.payload)}"
    cause = Text.assemble(
        terminal.safe(brief(letter.error, 120)), "\n", (terminal.safe(brief(what, 80)), "dim")
    )
    return letter.id, letter.key, terminal.relative(letter.failed_at, datetime.now(UTC)), cause
