"""The options that commands share, and what follows from them: the store, output and questions.

If a command's first parameter is one of the classes here, that class's fields become its options.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial, wraps
from inspect import Signature, signature
from typing import Annotated, Any, TypeVar

import typer
from rich.console import RenderableType

from redstore import Store
from redstore.admin import namespaces
from redstore.cli import terminal
from redstore.cli.options import Exit, Namespace, Url

T = TypeVar("T")

# How long a server has to answer at all. Finding a primary can take several attempts.
_CONTACT_SECONDS, _DISCOVERY_SECONDS = 3, 10


@dataclass(kw_only=True)
class Invocation:
    """One run of a command on a namespace."""

    url: Url
    namespace: Namespace = "redstore"

    def __post_init__(self) -> None:
        self._cleanup = AsyncExitStack()
        self._cleanup.callback(terminal.end_progress)

    def run(self, work: Awaitable[None]) -> None:
        """Run `work` on a new event loop, then close the store. Async commands are run so."""

        async def main() -> None:
            async with self._cleanup:
                await work

        asyncio.run(main())

    async def open(self, *, partitions: int | None = None, allow_eviction: bool = True) -> Store:
        """A store with the layout that the namespace has, unless given `partitions`."""
        connect = partial(
            Store.from_url, self.url, namespace=self.namespace, allow_eviction=allow_eviction
        )
        deadline = _DISCOVERY_SECONDS if "+" in self.url.partition(":")[0] else _CONTACT_SECONDS
        async with connect(deadline=deadline) as probe:
            stored = await probe.admin.stored_partitions()
        store = connect(partitions=stored if partitions is None else partitions)
        return await self._cleanup.enter_async_context(store)

    async def open_to_read(self) -> Store:
        """Also says so if the namespace was never written: a typo must not pass for empty."""
        await note_if_missing(store := await self.open())
        return store

    async def open_existing(self) -> Store:
        """Ends the command there, instead of reporting success in a mistyped namespace."""
        if await note_if_missing(store := await self.open()):
            raise typer.Exit(Exit.FOUND_FAULT)
        return store

    def refuse_memory(self, lost: str) -> None:
        """For a command that stores things for other processes to read."""
        if self.url.startswith("memory://"):
            reason = f"memory:// ends with this process, and {lost} would be lost."
            raise typer.BadParameter(f"{reason} Use a redis:// URL.", param_hint="--url")


@dataclass(kw_only=True)
class Reporting(Invocation):
    """Of a command that has a result."""

    json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False

    def report(self, result: object, *for_people: RenderableType) -> None:
        """Print the result as JSON, or else the sentences and tables."""
        terminal.print_json(result) if self.json else terminal.show(*for_people)

    def row_limit(self, limit: int | None) -> int | None:
        """How many rows to print for a `Limit`, or None for all."""
        return 50 if limit is None and not self.json else limit or None


@dataclass(kw_only=True)
class Changing(Reporting):
    """Of a command that may destroy something."""

    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False

    @property
    def asks(self) -> bool:
        return not (self.dry_run or self.yes)

    async def ask_first(
        self, change: Callable[..., Awaitable[T]], question: Callable[[T], object]
    ) -> T:
        """Call `change(dry_run=)`, after a dry run if there is someone to ask about its result.

        `question` gives something false if there is nothing to do.
        """
        if self.asks:
            planned = await change(dry_run=True)
            if not (text := question(planned)):
                return planned
            terminal.confirm(str(text))
        return await change(dry_run=self.dry_run)


async def note_if_missing(store: Store) -> bool:
    if missing := await namespaces.is_missing(store._transport):
        terminal.note(f"{await namespaces.explain(store._transport)} See --namespace.")
    return missing


def for_typer(command: Callable[..., Any]) -> Any:
    """A command as a plain function that takes all its options."""
    first, *own = signature(command).parameters.values()
    if first.annotation not in (Invocation, Reporting, Changing):
        return command
    shared = signature(first.annotation).parameters

    @wraps(command)
    def plain(**given: Any) -> None:
        invocation = first.annotation(**{name: given.pop(name) for name in shared})
        if coroutine := command(invocation, **given):
            invocation.run(coroutine)

    plain.__signature__ = Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return plain
