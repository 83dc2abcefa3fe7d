"""`redstore maintain` and `redstore mcp`: commands that serve long-term memories."""

from typing import Annotated, Any

import typer

from redstore import MemoryTools
from redstore.cli import terminal
from redstore.cli.invocation import Invocation
from redstore.cli.options import AllowEviction, Fault, load_object
from redstore.cli.workers import GRACE_SECONDS, serve

_EMBEDDER_HELP = "Your embedder instead of the built-in one, or `none` for keywords."
Embedder = Annotated[str | None, typer.Option(metavar="MODULE:NAME", help=_EMBEDDER_HELP)]


def _models(embedder: str | None, llm: str | None = None) -> dict[str, Any]:
    """Call it outside the event loop, since a module may run one of its own as it is imported."""
    chosen = {"llm": load_object(llm, "--llm")} if llm else {}
    if embedder:
        chosen["embedder"] = None if embedder == "none" else load_object(embedder, "--embedder")
    return chosen


def maintain(
    cli: Invocation,
    once: Annotated[bool, typer.Option("--once", help="Stop when no job is left.")] = False,
    embedder: Embedder = None,
    llm: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Your async text-to-text function.")
    ] = None,
    allow_eviction: AllowEviction = False,
) -> None:
    """Serve the upkeep jobs of long-term memories."""
    cli.refuse_memory("its work")
    models = _models(embedder, llm)

    async def work() -> None:
        store = await cli.open(allow_eviction=allow_eviction)
        worker = store.maintenance_worker(**models)
        # Without the `memory` extra this fails now, instead of every job failing.
        await store.memory(scope="maintain", embedder=None).search("ready")
        failed = (await store.admin.backlog(within=0)).dead_letters
        terminal.note(f"Serving the upkeep of memories in {cli.namespace}.")
        await serve([worker], GRACE_SECONDS, "run_until_idle" if once else "run")
        if once and (await store.admin.backlog(within=0)).dead_letters > failed:
            raise Fault("Some messages failed for good. See `redstore dead`.")

    cli.run(work())


def mcp(
    cli: Invocation,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Whose memory it is.")] = None,
    scope: Annotated[str | None, typer.Option(metavar="ID", help="Or which shared one.")] = None,
    embedder: Embedder = None,
    allow_eviction: AllowEviction = False,
) -> None:
    """Serve one memory's tools to an MCP client, over stdio."""
    if user is None and scope is None:
        raise typer.BadParameter("say whose memory it is, with --user, --scope or both.")
    cli.refuse_memory("every memory")
    models = _models(embedder)
    from redstore.adapters.mcp import serve_stdio

    async def work() -> None:
        store = await cli.open(allow_eviction=allow_eviction)
        await serve_stdio(MemoryTools(store.memory(user_id=user, scope=scope, **models)))

    cli.run(work())
