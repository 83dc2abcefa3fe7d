"""`redstore demo`: a tea shop's bot on several workers, one of which dies in mid-turn."""

import asyncio
import os
from typing import Annotated

import typer

from redstore.cli.demo.story import tell
from redstore.cli.invocation import Invocation
from redstore.cli.options import Exit, Namespace


def demo(
    url: Annotated[
        str | None,
        typer.Option(envvar="REDSTORE_URL", metavar="URL", help="A Redis; else it runs in memory."),
    ] = None,
    namespace: Namespace = Invocation.namespace,
) -> None:
    """Watch a bot on several workers lose nothing when one dies."""
    own = f"{namespace}-demo-{os.urandom(3).hex()}"
    in_memory = url is None or url.startswith("memory://")
    if not asyncio.run(tell(None if in_memory else url, own)):
        raise typer.Exit(Exit.FOUND_FAULT)
