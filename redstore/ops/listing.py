"""`redstore ls`."""

from collections.abc import AsyncIterator, Callable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

import typer
from rich.table import Column

from redstore import Store
from redstore.admin import ListedMemory, ListedSession, ListedSlot
from redstore.ops import terminal
from redstore.ops.options import DEFAULT_NAMESPACE, Json, Namespace, Url, with_store
from redstore.ops.terminal import brief, number, relative

Limit = Annotated[
    int | None,
    typer.Option(
        min=0, help="At most this many: 50 by default, or all with --json or 0.", metavar="N"
    ),
]

_TABLE_ROWS, _PAGE_ROWS = 50, 500


class What(StrEnum):
    SLOTS = "slots"
    SESSIONS = "sessions"
    MEMORIES = "memories"


def row_limit(limit: int | None, json: bool) -> int | None:
    """How many rows to print, or None for all."""
    return _TABLE_ROWS if limit is None and not json else limit or None


def _slot(slot: ListedSlot) -> Sequence[object]:
    expires = relative(slot.expires_at, datetime.now(UTC)) if slot.expires_at else "never"
    return slot.key, slot.state and brief(slot.state, 60), len(slot.data), expires


def _session(session: ListedSession) -> Sequence[object]:
    updated = relative(session.updated_at, datetime.now(UTC))
    return session.id, session.agent_id, session.user_id, f"{session.messages:,}", updated


def _memory(found: ListedMemory) -> Sequence[object]:
    entry = found.entry
    return found.user_id, found.scope, entry.memory_type, brief(entry.content, 120)


def _columns(what: What) -> tuple[list[str | Column], Callable[[Any], Sequence[object]]]:
    if what is What.SLOTS:
        return ["Key", "State", number("Fields"), number("Expires")], _slot
    if what is What.SESSIONS:
        return ["Session", "Agent", "User", number("Messages"), number("Updated")], _session
    return ["User", "Scope", Column("Type", no_wrap=True), "Content"], _memory


# The options that each list takes, with their names in `store.admin`.
_FILTERS = {
    What.SLOTS: {"chat": "chat_id", "user": "user_id", "state": "state"},
    What.SESSIONS: {"agent": "agent_id", "user": "user_id"},
    What.MEMORIES: {"user": "user_id", "scope": "scope"},
}


def ls(
    url: Url,
    what: Annotated[What, typer.Argument(help="What to list.")] = What.SLOTS,
    namespace: Namespace = DEFAULT_NAMESPACE,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this user's.")] = None,
    chat: Annotated[str | None, typer.Option(metavar="ID", help="Slots of this chat.")] = None,
    state: Annotated[str | None, typer.Option(metavar="NAME", help="Slots in this state.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="ID", help="This agent's sessions.")] = None,
    scope: Annotated[str | None, typer.Option(metavar="ID", help="This scope's memories.")] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """List slots, sessions or memories."""
    given = {"user": user, "chat": chat, "state": state, "agent": agent, "scope": scope}
    for option, value in given.items():
        if value is not None and option not in _FILTERS[what]:
            raise typer.BadParameter(f"it does not apply to {what}.", param_hint=f"--{option}")
    filters = {name: given[option] for option, name in _FILTERS[what].items()}
    most = row_limit(limit, json)

    async def work(store: Store) -> None:
        await terminal.note_if_missing(store, namespace)
        found = getattr(store.admin, what)(**filters)
        if await (_print_json(found, most) if json else _print_tables(found, most, what)):
            terminal.note(f"There are more than {most:,}. Narrow the list, or pass --limit.")

    with_store(url, namespace, work)


async def _print_json(found: AsyncIterator[Any], most: int | None) -> bool:
    """Print one array as its items arrive. Returns whether there were more."""
    count, more = 0, False
    print("[", end="")
    async for each in found:
        if more := count == most:
            break
        print(",\n " if count else "", terminal.as_json(each), sep="", end="")
        count += 1
    print("]")
    return more


async def _print_tables(found: AsyncIterator[Any], most: int | None, what: What) -> bool:
    rows: list[Any] = []
    count, more = 0, False

    def flush() -> None:
        terminal.out.print(
            terminal.table(_columns(what)[0], sorted(rows) if what is What.SLOTS else rows)
        )
        rows.clear()

    row = _columns(what)[1]
    async for each in found:
        if more := count == most:
            break
        rows.append(row(each))
        count += 1
        if len(rows) == _PAGE_ROWS:
            flush()
    if rows:
        flush()
    if not count:
        terminal.say(f"No {what}.")
    return more
