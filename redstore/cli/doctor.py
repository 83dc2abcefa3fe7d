"""`redstore doctor`."""

from typing import Annotated

import typer
from rich.table import Column
from rich.text import Text

from redstore import ConfigurationError, UnavailableError
from redstore.admin import Check
from redstore.admin.text import safe
from redstore.cli import terminal
from redstore.cli.invocation import Reporting
from redstore.cli.options import Exit

_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


async def doctor(
    cli: Reporting,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild indexes, and drop what a deleted record left.")
    ] = False,
) -> None:
    """Check the servers, records and indexes, and name each remedy."""
    checks: list[Check] = []

    def take(check: Check) -> None:
        if not cli.json:
            if not checks or checks[-1].server != check.server:
                title = f"Server {check.server}" if check.server else f"Namespace {cli.namespace}"
                terminal.section(title) if checks else terminal.say(title, "bold")
            _show(check)
        checks.append(check)

    code = Exit.FOUND_FAULT
    try:
        store = await cli.open()
        async for check in store.admin.doctor(repair=repair, progress=terminal.progress):
            take(check)
    except (ConfigurationError, UnavailableError) as error:
        take(Check("connection", "fail", "the server cannot be used", str(error)))
        code = Exit.NO_SERVER
    cli.report(checks)
    if any(check.status == "fail" for check in checks):
        raise typer.Exit(code)


def _show(check: Check) -> None:
    rows = [(Text(check.status, _STYLES[check.status]), check.name, Text(safe(check.detail)))]
    if check.remedy:
        rows.append((Text(), "", Text(safe(check.remedy), "italic")))
    terminal.show(terminal.table([Column(width=4), Column(width=11), ""], rows))
