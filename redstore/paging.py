"""Goes through many things some at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from operator import gt, lt
from typing import Any, TypeVar

from redstore.tasks import replies

T = TypeVar("T")
R = TypeVar("R")

_SPARE = 5


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """The items, `size` at a time."""
    return (items[start : start + size] for start in range(0, len(items), size))


async def call_each(
    call: Callable[[T], Awaitable[R]], items: Sequence[T], at_once: int = 200
) -> list[R]:
    """The result of `call` for each item."""
    if len(items) == 1:  # A task would cost as much as the call.
        return [await call(items[0])]
    return [r for some in batches(items, at_once) for r in await asyncio.gather(*map(call, some))]


def page_of(entries: list[Any], size: int) -> tuple[Iterable[Any], Any]:
    """A page's entries, and the last of them if more may follow."""
    return entries, entries[-1] if len(entries) == size else None


async def merged(
    partitions: int,
    ask: Callable[[int, Any, int], asyncio.Future[Any]],
    most: int | None = None,
    *,
    read: Callable[[Any, int], tuple[Iterable[Any], Any]] = page_of,
    reverse: bool = False,
    largest: int = 1000,
) -> list[Any]:
    """The entries of a sorted index that each partition has: all of them, or the first `most`.

    `ask(partition, last, size)` asks for the page after the entry `last`, which is None at first.
    `read` is for a reply that is no plain list of entries. Pages grow up to `largest` entries.
    """
    # Ids spread evenly, so a partition nearly never holds more than this of the first `most`.
    size = min(most, 2 * most // partitions + _SPARE, largest) if most else largest
    found: list[Any] = []
    unfinished: dict[int, Any] = dict.fromkeys(range(partitions))
    while unfinished:
        asked, unfinished = unfinished, {}
        pages = await replies([ask(p, last, size) for p, last in asked.items()])
        for partition, page in zip(asked, pages, strict=True):
            if page:
                entries, last = read(page, size)
                found += entries
                if last is not None:
                    unfinished[partition] = last
        if most and len(found) >= most:
            found, before = sorted(found, reverse=reverse)[:most], gt if reverse else lt
            unfinished = {p: last for p, last in unfinished.items() if before(last, found[-1])}
        size = min(2 * size, largest)
    return sorted(found, reverse=reverse)
