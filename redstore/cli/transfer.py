"""`redstore export` and `redstore import`."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

import typer

from redstore import Store
from redstore.admin import Imported
from redstore.admin.text import counted, tally
from redstore.cli import terminal
from redstore.cli.invocation import Changing, Reporting
from redstore.cli.options import AllowEviction, Fault

Library: TypeAlias = Literal["aiogram", "openai-agents"]

_SHOWN_SKIPS = 20
# The options that go with each source besides the common ones.
_TAKES = {
    None: {"overwrite"},
    "aiogram": {
        *("source", "prefix", "separator", "bot_id"),
        *("with_bot_id", "with_business_connection_id", "with_destiny"),
    },
    "openai-agents": {"source", "prefix", "agent_id"},
}


async def export(
    cli: Reporting,
    file: Annotated[
        str, typer.Argument(help="The file, packed if it ends in .gz; - for standard output.")
    ],
) -> None:
    """Write everything in the namespace to a file, as JSON Lines."""
    piped = file == "-"
    if piped and (cli.json or sys.stdout.isatty()):
        raise typer.BadParameter("`-` needs a pipe or a redirection, and no --json.")
    store, target = await cli.open_existing(), sys.stdout.buffer if piped else file
    counts = await store.admin.export_file(target, progress=terminal.progress)
    text = f"Exported from {cli.namespace}: {tally(counts)}."
    terminal.note(text) if piped else cli.report(counts, text)


async def import_(
    cli: Changing,
    context: typer.Context,
    file: Annotated[str | None, typer.Argument(help="An export, or - for standard input.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace records that exist.")
    ] = False,
    partitions: Annotated[
        int | None, typer.Option(help="For a new namespace, if your stores pass `partitions`.")
    ] = None,
    allow_eviction: AllowEviction = False,
    library: Annotated[
        Library | None, typer.Option("--from", help="Copy this library's keys, in place of a file.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="Its Redis, if not --url.", metavar="URL")
    ] = None,
    prefix: Annotated[str | None, typer.Option(help="The prefix of its keys.")] = None,
    agent_id: Annotated[str | None, typer.Option(help="Agents: who owns the sessions.")] = None,
    bot_id: Annotated[int | None, typer.Option(help="aiogram: your bot's id.")] = None,
    separator: Annotated[str | None, typer.Option(help="aiogram: as in its key builder.")] = None,
    with_bot_id: Annotated[bool, typer.Option("--with-bot-id", help="Likewise.")] = False,
    with_business_connection_id: Annotated[
        bool, typer.Option("--with-business-connection-id", help="Likewise.")
    ] = False,
    with_destiny: Annotated[bool, typer.Option("--with-destiny", help="Likewise.")] = False,
) -> None:
    """Check an export and store it, or copy another library's keys."""
    optional = set().union(*_TAKES.values())
    given = {name: context.params[name] for name in optional}
    given = {name: value for name, value in given.items() if value not in (None, False)}
    if (file is None) == (library is None):
        raise typer.BadParameter("give either a FILE or --from.")
    if unfit := given.keys() - _TAKES[library]:
        use = f"--from {library}" if library else "a file"
        hint = "--" + min(unfit).replace("_", "-")
        raise typer.BadParameter(f"it does not go with {use}.", param_hint=hint)
    if not cli.dry_run:
        cli.refuse_memory("what it imports")
    if overwrite and cli.asks:
        if file == "-":
            raise typer.BadParameter("--overwrite from standard input needs --yes.")
        terminal.confirm(f"Records in {cli.namespace} that the file also has will be replaced.")
    store = await cli.open(partitions=partitions, allow_eviction=allow_eviction)
    if library:
        return await _copy(cli, store, library, {"source": cli.url, **given})
    outcome = await store.admin.import_file(
        sys.stdin.buffer if file == "-" else str(file),
        overwrite=overwrite,
        dry_run=cli.dry_run,
        progress=terminal.progress,
    )
    return cli.report(outcome, *_describe(cli, outcome))


def _describe(cli: Changing, outcome: Imported) -> Iterator[str]:
    start = "The file is sound. It holds" if cli.dry_run else f"Imported into {cli.namespace}"
    yield f"{start}: {tally(outcome.written)}."
    if outcome.kept:
        yield f"Already there, and left alone without --overwrite: {tally(outcome.kept)}."
    if outcome.expired:
        yield f"Expired since the export: {tally(outcome.expired)}."


async def _copy(cli: Changing, store: Store, library: Library, options: dict[str, Any]) -> None:
    from redstore.cli import importers

    copy = importers.import_aiogram if library == "aiogram" else importers.import_openai_agents
    done = await copy(store, dry_run=cli.dry_run, **options)
    verb = "Would copy" if cli.dry_run else "Copied"
    text = f"{verb} {counted(done.copied, 'conversations')}; {done.present:,} already there."
    if done.skipped:
        cli.report(done, text, terminal.table(["Skipped", "Why"], done.skipped[:_SHOWN_SKIPS]))
        raise Fault(f"Skipped {counted(len(done.skipped), 'keys')}.")
    cli.report(done, text)
    if not (done.copied or done.present):
        terminal.note("No keys of that library were found. Check --source and --prefix.")
