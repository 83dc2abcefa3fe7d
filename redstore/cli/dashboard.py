"""`redstore dashboard`."""

import os
import secrets
import socket
from typing import Annotated

import typer

from redstore.cli import terminal
from redstore.cli.invocation import Invocation, note_if_missing
from redstore.errors import missing_extra

_TOKEN = "REDSTORE_DASHBOARD_TOKEN"


async def dashboard(
    cli: Invocation,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which browsers reach it.")
    ] = None,
    steer: Annotated[bool, typer.Option("--steer", help="Let it change things.")] = False,
) -> None:
    """Serve a live web view. Its token is REDSTORE_DASHBOARD_TOKEN, or random."""
    try:
        import uvicorn
    except ImportError as error:
        raise missing_extra("dashboard", "The dashboard") from error
    from redstore.dashboard import create_app

    token = os.environ.get(_TOKEN) or secrets.token_urlsafe(24)
    # What follows # stays in the browser, which wipes it from the address at once.
    fragment = "" if os.environ.get(_TOKEN) else f"#token={token}"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    name = "localhost" if host in ("", "0.0.0.0", "::") else host
    store = await cli.open()
    app = create_app(store, token=token, read_only=not steer, hosts=[name, *(allow_host or ())])
    await note_if_missing(store)
    with socket.create_server((host, port), family=family) as listener:
        address = f"{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
        terminal.note(f"Serving {cli.namespace}{'' if steer else ', read-only'}. Ctrl-C ends it.")
        print(f"http://{address}/{fragment}", flush=True)
        # An access log would hold the keys of conversations.
        config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none")
        await uvicorn.Server(config).serve([listener])
