"""Options that several commands take, how their text is read, and the exit codes."""

import pkgutil
import re
import sys
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from pathlib import PurePath
from traceback import walk_tb
from typing import Annotated, Any

import typer

_URL_HELP = "Where Redis is, such as redis://localhost:6379."
Url = Annotated[str, typer.Option(envvar="REDSTORE_URL", metavar="URL", help=_URL_HELP)]
Namespace = Annotated[
    str, typer.Option(envvar="REDSTORE_NAMESPACE", metavar="NAME", help="The store's namespace.")
]
AllowEviction = Annotated[
    bool, typer.Option("--allow-eviction", help="Write even to a server that may evict the data.")
]
_LIMIT_HELP = "At most this many: 50 by default, or all with --json or 0."
Limit = Annotated[int | None, typer.Option(min=0, metavar="N", help=_LIMIT_HELP)]

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Exit(IntEnum):
    """Why a command did not succeed."""

    FOUND_FAULT = 1
    BAD_INPUT = 2
    NO_SERVER = 3


class Fault(Exception):
    """Ends a command with `FOUND_FAULT`. Its text says what was found, or was not."""


def load_object(name: str, option: str) -> Any:
    """An object of the user's own, which may be in the current folder."""
    sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        if any(frame.f_code.co_name == "<module>" for frame, _ in walk_tb(error.__traceback__)):
            raise  # The fault is in the user's own code, and its traceback says where.
        reason, (module, colon, attribute) = str(error), name.rpartition(":")
        if module.endswith(".py"):
            dotted = ".".join(PurePath(module[:-3]).parts)
            reason = f"name a module, without .py, as in {dotted}{colon}{attribute}"
        raise typer.BadParameter(f"{reason}.", param_hint=option) from None


def span_option(help: str) -> Any:
    return typer.Option(parser=parse_seconds, metavar="SPAN", help=help)


def time_option(help: str) -> Any:
    return typer.Option(parser=parse_moment, metavar="TIME", help=help)


def parse_seconds(text: str | float) -> float:
    """A span such as 90s, 15m, 12h or 30d. A default comes as a number."""
    if not isinstance(text, str):
        return text
    if span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text):
        return float(span[1]) * _UNIT_SECONDS[span[2]]
    raise typer.BadParameter("give a number and a unit, such as 90s, 15m, 12h or 30d.")


def parse_moment(text: str) -> datetime:
    """A span that has passed since, or an ISO time, which is local unless it has a zone."""
    try:
        if text.endswith(tuple(_UNIT_SECONDS)):
            return datetime.now(UTC) - timedelta(seconds=parse_seconds(text))
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            "give a time such as 2027-01-31T09:30Z, or 2h ago as 2h."
        ) from None
