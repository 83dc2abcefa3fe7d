"""`redstore dead`."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import typer
from rich.table import Column
from rich.text import Text

from redstore import DeadLetter
from redstore.admin import DeadFilter, DeadGroup, Handled
from redstore.admin.text import as_json, brief, counted, relative, safe
from redstore.cli import terminal
from redstore.cli.invocation import Changing, Reporting
from redstore.cli.options import Fault, Limit, span_option, time_option
from redstore.cli.terminal import number, table


async def dead(
    cli: Changing,
    action: Annotated[
        Literal["list", "groups", "retry", "drop"], typer.Argument(help="What to do.")
    ] = "list",
    ids: Annotated[list[str] | None, typer.Argument(help="Letters to retry or drop.")] = None,
    key: Annotated[str | None, typer.Option(help="Those of this conversation.")] = None,
    kind: Annotated[str | None, typer.Option(help="Those of this kind of worker.")] = None,
    error: Annotated[str | None, typer.Option(help="Those whose error has this text.")] = None,
    since: Annotated[datetime | None, time_option("An ISO time, or 2h for 2 h ago.")] = None,
    until: Annotated[datetime | None, time_option("Likewise.")] = None,
    per: Annotated[float | None, span_option("Split groups by time, as in 1h.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Retry or drop every letter.")] = False,
    limit: Limit = None,
) -> None:
    """List, group, retry or drop the messages that failed for good."""
    where = DeadFilter(key=key, kind=kind, error=error, since=since, until=until)
    if per is not None and action != "groups":
        raise typer.BadParameter("it goes with `groups`.", param_hint="--per")
    if action in ("list", "groups"):
        if ids:
            raise typer.BadParameter("ids go with `retry` or `drop`.")
        admin, most = (await cli.open_to_read()).admin, cli.row_limit(limit)
        if action == "groups":
            _show(cli, await admin.dead_groups(where, per=per), most)
        else:
            _show(cli, await admin.dead_letters(where, limit=most and most + 1), most)
        return
    if bool(ids) == (everything or where != DeadFilter()):
        raise typer.BadParameter(f"say which to {action}: their ids, a filter or --all.")
    if error == "":  # Such as from a shell variable that is not set. It would match every letter.
        raise typer.BadParameter("it is empty.", param_hint="--error")

    admin = (await cli.open_existing()).admin
    letters = [*dict.fromkeys(ids)] if ids else await admin.dead_letters(where, limit=limit or None)
    if action == "drop" and letters and cli.asks:
        terminal.confirm(f"This deletes {counted(len(letters), 'dead_letters')} for good.")
    act, past = (admin.retry_dead, "retried") if action == "retry" else (admin.drop_dead, "dropped")
    done = Handled(len(letters)) if cli.dry_run else await act(letters, progress=terminal.progress)
    verb = f"Would {action}" if cli.dry_run else past.capitalize()
    result = {past: done.count, "unknown": done.unknown}
    cli.report(result, f"{verb} {counted(done.count, 'dead_letters')}.")
    if done.unknown:
        raise Fault(f"There is no dead letter {', '.join(done.unknown)}.")


def _show(cli: Reporting, found: list[DeadLetter] | list[DeadGroup], most: int | None) -> None:
    shown = found[:most]
    if cli.json:
        rows = map(vars, shown)
        cli.report([row | {"key": str(row["key"])} if "key" in row else row for row in rows])
    else:
        columns = [Column("Letter", no_wrap=True), "Key", number("Failed"), "Cause"]
        if shown and isinstance(shown[0], DeadGroup):
            columns = [number("Count"), "Kind", number("First"), number("Last"), "Newest error"]
        terminal.show(table(columns, map(_row, shown)) if shown else "No dead letters.")
    if len(found) > len(shown):
        terminal.note(f"There are more than {most:,}. Try `dead groups`, a filter or --limit.")


def _row(it: DeadLetter | DeadGroup) -> tuple[object, ...]:
    now = datetime.now(UTC)
    if isinstance(it, DeadGroup):
        times = relative(it.first_at, now), relative(it.last_at, now)
        return f"{it.count:,}", it.kind, *times, brief(it.example, 120)
    what = f"{it.kind}, {counted(it.attempts, 'attempts')}: {as_json(it.payload)}"
    cause = Text.assemble(safe(brief(it.error, 120)), "\n", (safe(brief(what, 80)), "dim"))
    return it.id, it.key, relative(it.failed_at, now), cause
