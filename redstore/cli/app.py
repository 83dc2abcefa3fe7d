"""The entry point of the `redstore` command, and the exit code of each error."""

import gc
import io
import re
import sys
from collections.abc import Sequence
from itertools import pairwise
from keyword import iskeyword
from pkgutil import resolve_name

import typer

from redstore import (
    ConfigurationError,
    InvalidValueError,
    OutcomeUnknownError,
    RedstoreError,
    TooLargeError,
    UnavailableError,
)
from redstore.cli import terminal
from redstore.cli.invocation import for_typer
from redstore.cli.options import Exit, Fault

# The commands in each module of this package, in the order of the help.
_COMMANDS = {
    "demo": ["demo"],
    "workers": ["worker", "workers"],
    "dashboard": ["dashboard"],
    "inspecting": ["inspect", "break-lease"],
    "mail": ["mail", "pause", "resume"],
    "listing": ["ls"],
    "stats": ["stats"],
    "doctor": ["doctor"],
    "dead": ["dead"],
    "changing": ["rename-state", "largest", "delete", "expire"],
    "transfer": ["export", "import"],
    "users": ["export-user", "erase"],
    "serving": ["maintain", "mcp"],
}
_CODES: dict[type[RedstoreError], Exit] = {
    InvalidValueError: Exit.BAD_INPUT,
    TooLargeError: Exit.BAD_INPUT,
    ConfigurationError: Exit.NO_SERVER,
    UnavailableError: Exit.NO_SERVER,
    OutcomeUnknownError: Exit.NO_SERVER,
}
_COMMON = {"--url", "--namespace", "--json"}
_TAKE_A_VALUE = {"--url", "--namespace", "--last", "--kind", "--limit"}
_TAKE_AN_ID = {"inspect", "break-lease", "export-user", "erase", "mail", "pause", "resume"}


def _app(wanted: list[str]) -> typer.Typer:
    """The parser. It loads only the command that is wanted, if there is one, to start sooner."""
    app = typer.Typer(
        callback=lambda: None,  # Without one, typer would take a lone command for the program.
        help="See, fix, back up and erase what redstore keeps in Redis.",
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        rich_markup_mode=None,  # Its boxes cut the names of options short at 80 columns.
        pretty_exceptions_enable=False,
    )
    modules = {name: module for module, names in _COMMANDS.items() for name in names}
    for name in modules.keys() & wanted or modules:
        function = name.replace("-", "_") + "_" * iskeyword(name)
        app.command(name)(for_typer(resolve_name(f"redstore.cli.{modules[name]}:{function}")))
    return app


def _in_order(arguments: Sequence[str]) -> list[str]:
    """The arguments as the parser needs them: the command, its options, then its ids."""
    at = 0
    while at < len(arguments) and arguments[at].partition("=")[0] in _COMMON:
        at += 2 if arguments[at] in _TAKE_A_VALUE else 1
    if at >= len(arguments):
        return []
    line = [arguments[at], *arguments[:at], *arguments[at + 1 :]]
    if line[0] in _TAKE_AN_ID and "--" not in line:
        options, positional = list[str](), list[str]()
        for before, word in pairwise(line):
            # A group chat's id starts with a minus too.
            is_option = before in _TAKE_A_VALUE or re.match("-[^0-9]", word)
            (options if is_option else positional).append(word)
        return [line[0], *options, "--", *positional]
    return line


def run(arguments: Sequence[str]) -> int:
    """Run the command and return its exit code."""
    line = _in_order(arguments or ["--help"])
    try:
        return int(_app(line[:1])(line, prog_name="redstore", standalone_mode=False) or 0)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "redstore"
        terminal.complain(f"{error.format_message().rstrip('.')}. See `{command} --help`.")
        return Exit.BAD_INPUT
    except typer.Abort:
        terminal.note("Nothing was changed. To go ahead without a question, pass --yes.")
        return Exit.FOUND_FAULT
    except Fault as fault:
        terminal.complain(str(fault), label="")
        return Exit.FOUND_FAULT
    except RedstoreError as error:
        terminal.complain(str(error))
        return _CODES.get(type(error), Exit.FOUND_FAULT)
    except OSError as error:
        terminal.complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return Exit.BAD_INPUT


def main() -> None:
    gc.freeze()  # Looking for garbage among the modules, at exit above all, takes a tenth of a run.
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe would get a code page.
        sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(run(sys.argv[1:]))
