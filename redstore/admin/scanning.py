"""Walks the keys of a namespace with SCAN."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import TypeAlias

from redstore.errors import ConflictError
from redstore.paging import batches
from redstore.records import KeyType, registry
from redstore.tasks import run_copies
from redstore.transport import Transport

_ROUND_KEYS = 8000
_STEP = 200
# So many keys are in hand at once, in at most so many steps.
_KEYS_AT_ONCE, _STEPS_AT_ONCE = 1600, 64

# Called now and then with the name of a step, how many things it has done, and of how many.
Progress: TypeAlias = Callable[[str, int, int | None], object]
# Ids by partition and type of key. A key of no known partition or type has its whole name instead.
Page: TypeAlias = dict[tuple[int, KeyType], list[bytes]]
_UNKNOWN = -1, KeyType("", "unknown")


async def scan(transport: Transport) -> AsyncIterator[Page]:
    """The namespace's keys, in pages. A key may come more than once."""
    layout = transport.layout
    start = len(layout.namespace.encode()) + len(":{")
    partitions = {b"%d" % tag: partition for partition, tag in enumerate(layout.tags)}
    with_id, without_id = registry().with_id, registry().without_id
    servers = await transport.servers()
    async for names in transport.scan_keys():
        page: Page = defaultdict(list)
        for name in names:
            tag, _, rest = name[start:].partition(b"}:")
            key_name, _, id = rest.partition(b":")
            key = (with_id if id else without_id).get(key_name)
            if key and tag in partitions:
                page[partitions[tag], key].append(id)
            elif rest != b"layout":
                page[_UNKNOWN].append(name)
        yield page
    if await transport.servers() != servers:
        raise ConflictError("Partitions moved between servers during the scan. Run it again.")


async def visit(
    transport: Transport,
    handle: Callable[[int, KeyType, list[bytes]], Awaitable[None]],
    progress: Progress | None = None,
    step_name: str = "",
) -> int:
    """Call `handle(partition, type of key, ids)` for every key, a few at a time, and count them."""
    done = 0

    async def work(steps: Iterator[tuple[int, KeyType, list[bytes]]]) -> None:
        nonlocal done
        for partition, key, ids in steps:
            await handle(partition, key, ids)
            done += len(ids)
            if progress:
                progress(step_name, done, None)

    async with aclosing(_rounds(transport)) as rounds:
        coming = asyncio.ensure_future(anext(rounds, None))
        try:
            while gathered := await coming:
                coming = asyncio.ensure_future(anext(rounds, None))  # The scan goes on meanwhile.
                steps = [
                    (*at, [*some]) for at, ids in gathered.items() for some in batches(ids, _STEP)
                ]
                at_once = _KEYS_AT_ONCE * len(steps) // sum(map(len, gathered.values()))
                await run_copies(partial(work, iter(steps)), min(at_once, _STEPS_AT_ONCE))
        finally:
            coming.cancel()
            await asyncio.gather(coming, return_exceptions=True)
    return done


async def _rounds(transport: Transport) -> AsyncGenerator[Page]:
    gathered: Page = defaultdict(list)
    async for page in scan(transport):
        for where, ids in page.items():
            gathered[where] += ids
        if sum(map(len, gathered.values())) >= _ROUND_KEYS:
            yield gathered
            gathered = defaultdict(list)
    yield gathered
