"""`redstore export-user` and `redstore erase`."""

from typing import Annotated, Any

import typer

from redstore import Store
from redstore.ops import terminal
from redstore.ops.options import DEFAULT_NAMESPACE, Exit, Json, Namespace, Url, Yes, with_store
from redstore.ops.terminal import say, tally

User = Annotated[str, typer.Argument(help="The user's id.")]


def export_user(
    user: User,
    url: Url,
    namespace: Namespace = DEFAULT_NAMESPACE,
    _json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print all that one user owns, as JSON."""

    async def work(store: Store) -> dict[str, Any]:
        if await terminal.note_if_missing(store, namespace):
            raise typer.Exit(Exit.FOUND_FAULT)
        return await store.export_user(user)

    terminal.print_json(with_store(url, namespace, work))


def erase(
    user: User,
    url: Url,
    namespace: Namespace = DEFAULT_NAMESPACE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Delete all that one user owns, and void their running turns."""

    def run(*, dry_run: bool) -> dict[str, int]:
        async def work(store: Store) -> dict[str, int]:
            if await terminal.note_if_missing(store, namespace):
                raise typer.Exit(Exit.FOUND_FAULT)
            return await store.erase_user(user, dry_run=dry_run)

        return with_store(url, namespace, work)

    if dry_run or not yes:
        counts = run(dry_run=True)
        if not dry_run and any(counts.values()):
            terminal.confirm(f"This erases for good, of user {user}: {tally(counts)}.", yes)
            yes = True
    if yes and not dry_run:
        counts = run(dry_run=False)
    if json:
        terminal.print_json(counts)
    elif any(counts.values()):
        say(f"{'Would erase' if dry_run else 'Erased'}, of user {user}: {tally(counts)}.")
    else:
        say(f"User {user} owns nothing in {namespace}.")
