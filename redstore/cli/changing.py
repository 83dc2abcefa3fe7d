"""`redstore rename-state`, `largest`, `delete` and `expire`."""

from functools import partial
from typing import Annotated

import typer
from rich.filesize import decimal

from redstore.admin import Expired, Renamed
from redstore.admin.text import counted, duration, tally
from redstore.cli.invocation import Changing, Reporting
from redstore.cli.options import Fault, span_option
from redstore.cli.terminal import number, progress, table


async def rename_state(
    cli: Changing,
    old: Annotated[str, typer.Argument(help="The state that slots are in.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    wait: Annotated[float, span_option("For a running turn.")] = 60,
) -> None:
    """Rename a state in every slot, safely beside running turns."""

    def describe(verb: str, done: Renamed) -> str:
        return f"{verb} {counted(done.renamed, 'slots')} from {old} to {new}."

    store = await cli.open_existing()
    rename = partial(store.admin.rename_state, old, new, wait=wait, progress=progress)
    done = await cli.ask_first(rename, lambda it: it.renamed and describe("This moves", it))
    cli.report(done, describe("Would move" if cli.dry_run else "Moved", done))
    if done.busy:
        busy = f"{counted(len(done.busy), 'slots')}, such as {done.busy[0]}"
        raise Fault(f"Turns held {busy}, all the while. Run it again.")


async def largest(
    cli: Reporting, limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many.")] = 20
) -> None:
    """List the records that take the most memory."""
    store = await cli.open_to_read()
    found = await store.admin.largest(limit, progress=progress)
    rows = [(decimal(each.bytes), each.name) for each in found]
    cli.report(found, table([number("Size"), "Record"], rows))


async def delete(
    cli: Changing,
    record: Annotated[str, typer.Argument(help="As `largest` names it, such as session:42:7.")],
) -> None:
    """Delete one record, even on a full server."""
    store = await cli.open_existing()
    done = await cli.ask_first(
        partial(store.admin.delete, record),
        lambda it: it and f"This deletes {it.name}, of {decimal(it.bytes)}, for good.",
    )
    if not done:
        cli.report(None)
        raise Fault(f"There is no {record} in {cli.namespace}.")
    verb = "Would delete" if cli.dry_run else "Deleted"
    cli.report(done, f"{verb} {done.name}, of {decimal(done.bytes)}.")


async def expire(
    cli: Changing,
    idle: Annotated[float, span_option("Time without a write, as in 30d.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="slots, sessions or threads.")
    ] = None,
) -> None:
    """Let idle slots, sessions and threads go."""

    def describe(verb: str, done: Expired) -> str:
        later = f"To go within {duration(idle)}, unless written to: {tally(done.expiring)}."
        return f"{verb} now: {tally(done.deleted)}. {later}"

    store = await cli.open_existing()
    done = await cli.ask_first(
        partial(store.admin.expire, idle, only=only, progress=progress),
        lambda it: (it.deleted or it.expiring) and describe("This deletes for good", it),
    )
    cli.report(done, describe("Would delete" if cli.dry_run else "Deleted", done))
