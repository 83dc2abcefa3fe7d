"""The entry point of the `redstore` command, and the exit code of each error."""

import sys
from collections.abc import Sequence

import typer

from redstore import (
    ConfigurationError,
    InvalidValueError,
    OutcomeUnknownError,
    RedstoreError,
    TooLargeError,
    UnavailableError,
)
from redstore.ops import (
    dead,
    doctor,
    inspecting,
    listing,
    serving,
    stats,
    terminal,
    transfer,
    users,
)
from redstore.ops.options import Exit

_CODES: dict[type[RedstoreError], Exit] = {
    InvalidValueError: Exit.BAD_INPUT,
    TooLargeError: Exit.BAD_INPUT,
    ConfigurationError: Exit.NO_SERVER,
    UnavailableError: Exit.NO_SERVER,
    OutcomeUnknownError: Exit.NO_SERVER,
}
# The id of a group chat starts with a minus, and is no option.
_TAKES_ID = {"ignore_unknown_options": True}

app = typer.Typer(
    help="See, fix, back up and erase what redstore keeps in Redis.",
    add_completion=False,
    rich_markup_mode=None,  # Its boxes cut the names of options short at 80 columns.
    pretty_exceptions_enable=False,
)
app.command()(serving.demo)
app.command(context_settings=_TAKES_ID)(inspecting.inspect)
app.command(context_settings=_TAKES_ID)(inspecting.break_lease)
app.command()(listing.ls)
app.command()(stats.stats)
app.command()(doctor.doctor)
app.command()(dead.dead)
app.command()(transfer.export)
app.command("import")(transfer.import_)
app.command(context_settings=_TAKES_ID)(users.export_user)
app.command(context_settings=_TAKES_ID)(users.erase)
app.command()(serving.maintain)
app.command()(serving.mcp)


def run(arguments: Sequence[str]) -> int:
    """Run the command and return its exit code."""
    try:
        return int(app(arguments or ["--help"], prog_name="redstore", standalone_mode=False) or 0)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "redstore"
        terminal.complain(f"{error.format_message().rstrip('.')}. See `{command} --help`.")
        return Exit.BAD_INPUT
    except typer.Abort:
        terminal.note("Nothing was changed. To go ahead without a question, pass --yes.")
        return Exit.FOUND_FAULT
    except RedstoreError as error:
        terminal.complain(str(error))
        return _CODES.get(type(error), Exit.FOUND_FAULT)
    except OSError as error:
        terminal.complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return Exit.BAD_INPUT


def main() -> None:
    sys.exit(run(sys.argv[1:]))
