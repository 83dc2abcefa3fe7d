"""`redstore export-user` and `redstore erase`."""

from functools import partial
from typing import Annotated

import typer

from redstore.admin import Erased
from redstore.admin.text import tally
from redstore.cli import terminal
from redstore.cli.invocation import Changing, Reporting

User = Annotated[str, typer.Argument(help="The user's id.")]


async def export_user(cli: Reporting, user: User) -> None:
    """Print all that one user owns, as JSON."""
    store = await cli.open_existing()
    terminal.print_json(await store.export_user(user))


async def erase(cli: Changing, user: User) -> None:
    """Delete all that one user owns, and end their running turns."""

    def describe(verb: str, it: Erased) -> str:
        return f"{verb}, of user {user}: {tally(it)}."

    store = await cli.open_existing()
    erased = await cli.ask_first(
        partial(store.admin.erase_user, user),
        lambda it: (any(it.values()) or it.kept) and describe("This erases for good", it),
    )
    text = describe("Would erase" if cli.dry_run else "Erased", erased)
    cli.report(
        {**erased, "kept": erased.kept} if erased.kept else erased,
        text if any(erased.values()) else f"User {user} owns nothing in {cli.namespace}.",
        *[f"Kept, as others share it: {name}" for name in erased.kept],
    )
