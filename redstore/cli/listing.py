"""`redstore ls`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Annotated, Any, Literal, TypeAlias

import typer
from rich.table import Column
from rich.text import Text

from redstore import MemoryEntry
from redstore.admin import ListedMemory, ListedSession, ListedSlot, ListedThread
from redstore.admin.text import as_json, brief, relative
from redstore.cli import terminal
from redstore.cli.invocation import Reporting
from redstore.cli.options import Fault, Limit
from redstore.cli.terminal import number

What: TypeAlias = Literal["slots", "sessions", "memories", "threads"]

_PAGE_ROWS = 500
_DAMAGED = Text("(damaged)", "bold red")
# The options that each list takes, with their names in `store.admin`.
_FILTERS = {
    "slots": {"chat": "chat_id", "user": "user_id", "state": "state"},
    "sessions": {"agent": "agent_id", "user": "user_id"},
    "memories": {"user": "user_id", "scope": "scope"},
    "threads": {"user": "user_id"},
}


def _row(found: ListedSlot | ListedSession | ListedMemory | ListedThread) -> Sequence[object]:
    now = datetime.now(UTC)
    match found:
        case ListedSlot(key, state, data, expires, None):
            ends = relative(expires, now) if expires else "never"
            return key, state and brief(state, 60), len(data), ends
        case ListedSession(id, agent, user, messages, datetime() as updated):
            return id, agent, user, f"{messages:,}", relative(updated, now)
        case ListedMemory(user, scope, MemoryEntry() as entry):
            return user, scope, entry.memory_type, brief(entry.content, 120)
        case ListedMemory(user, scope):
            return user, scope, _DAMAGED
        case ListedThread(id, user, checkpoints, expires, None):
            return id, user, f"{checkpoints:,}", relative(expires, now) if expires else "never"
        case ListedSlot(id) | ListedSession(id) | ListedThread(id):
            return id, _DAMAGED


def _columns(what: What) -> Any:
    return {
        "slots": ["Key", "State", number("Fields"), number("Expires")],
        "sessions": ["Session", "Agent", "User", number("Messages"), number("Updated")],
        "memories": ["User", "Scope", Column("Type", no_wrap=True), "Content"],
        "threads": ["Thread", "User", number("Checkpoints"), number("Expires")],
    }[what]


async def ls(
    cli: Reporting,
    what: Annotated[What, typer.Argument(help="What to list.")] = "slots",
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this user's.")] = None,
    chat: Annotated[str | None, typer.Option(metavar="ID", help="Slots of this chat.")] = None,
    state: Annotated[str | None, typer.Option(metavar="NAME", help="Slots in this state.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="ID", help="This agent's sessions.")] = None,
    scope: Annotated[str | None, typer.Option(metavar="ID", help="This scope's memories.")] = None,
    limit: Limit = None,
) -> None:
    """List slots, sessions, memories or LangGraph threads."""
    given = {"user": user, "chat": chat, "state": state, "agent": agent, "scope": scope}
    for option, value in given.items():
        if value is not None and option not in _FILTERS[what]:
            raise typer.BadParameter(f"it does not apply to {what}.", param_hint=f"--{option}")
    filters = {name: given[option] for option, name in _FILTERS[what].items()}
    store, most = await cli.open_to_read(), cli.row_limit(limit)
    rows: list[Sequence[Any]] = []
    count, more, damage = 0, False, None
    async for each in getattr(store.admin, what)(**filters):
        if more := count == most:
            break
        if cli.json:  # One array, printed as its items arrive.
            print(",\n " if count else "[", as_json(each), sep="", end="")
        else:
            rows.append(_row(each))
        count, damage = count + 1, damage or each.damage
        if len(rows) == _PAGE_ROWS:
            _flush(rows, what)
    if cli.json:
        print("]" if count else "[]")
    elif rows:
        _flush(rows, what)
    elif not count:
        terminal.say(f"No {what}.")
    if more:
        terminal.note(f"There are more than {most:,}. Narrow the list, or pass --limit.")
    if damage:
        raise Fault(damage)


def _flush(rows: list[Sequence[Any]], what: What) -> None:
    if what == "slots":
        rows.sort(key=itemgetter(0))
    terminal.show(terminal.table(_columns(what), rows))
    rows.clear()
