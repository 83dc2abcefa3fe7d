"""Prints results. Stored text reaches the terminal only through `safe`."""

import re
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import typer
from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from redstore.admin.text import as_json, safe

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_LOGIN = re.compile(r"(?<=://)\S*@|(?<=password=)[^&\s]*")


def print_json(value: Any, indent: int | None = 2) -> None:
    end_progress()
    print(as_json(value, indent), flush=True)


def table(columns: Sequence[Any], rows: Iterable[Sequence[object]]) -> Table:
    """A column is a Column or a name. One given by name folds, so that no id is cut short."""
    shaped = [Column(each, overflow="fold") if isinstance(each, str) else each for each in columns]
    headed = any(column.header for column in shaped)
    made = Table(
        *shaped,
        box=box.SIMPLE_HEAD if headed else None,
        show_header=headed,
        show_edge=False,
        pad_edge=False,
        collapse_padding=headed,
    )
    for row in rows:
        made.add_row(*[c if isinstance(c, Text) else "" if c is None else safe(c) for c in row])
    return made


def number(header: str) -> Column:
    return Column(header, justify="right", no_wrap=True)


def _print(console: Console, text: Text) -> None:
    """In a pipe or a log, a sentence stays on one line."""
    end_progress()
    console.print(text, soft_wrap=not console.is_terminal)


def say(text: str, style: str | None = None) -> None:
    _print(out, Text(safe(text), style or ""))


def show(*parts: RenderableType) -> None:
    """Print sentences and tables."""
    end_progress()
    for part in parts:
        say(part) if isinstance(part, str) else out.print(part)


def section(title: str, shown: int = 0, total: int = 0) -> None:
    say("")
    say(title if shown >= total else f"{title} ({shown:,} of {total:,})", "bold")


def note(text: str) -> None:
    """Tell the operator something that is not the result."""
    _print(err, Text(safe(text), "dim"))


def complain(text: str, label: str = "Error: ") -> None:
    """Print an error, without the login of any URL that was typed in the wrong place."""
    _print(err, Text.assemble((label, "bold red"), safe(_LOGIN.sub("***", text))))


def confirm(question: str) -> None:
    """End the command unless the operator agrees."""
    _print(err, Text(safe(question)))
    with ExitStack() as stack:
        # asyncio's handler of Ctrl-C only cancels a task, which would leave the prompt waiting.
        with suppress(ValueError):  # Only the main thread takes signals.
            before = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, before)
        if sys.stdin is None or not typer.confirm("Go ahead?", err=True):
            raise typer.Abort


def progress(step: str, done: int, total: int | None) -> None:
    """Show a bar on standard error, if that is a terminal, until something else is printed."""
    if sys.stderr.isatty():
        _bar().update(0, description=step, completed=done, total=total)


def end_progress() -> None:
    if _bar.cache_info().currsize:
        _bar().stop()
        _bar.cache_clear()


@cache
def _bar() -> Any:
    from rich import progress as bars

    text = bars.TextColumn("{task.description} {task.completed:,.0f}")
    columns = text, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    bar = bars.Progress(*columns, console=err, transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    bar.start()
    return bar
