"""What the generated classes have in common."""

import asyncio
import atexit
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Iterator
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar
from weakref import WeakSet

from redstore import background
from redstore.sync import scopes

T = TypeVar("T")

_READ_AHEAD_SECONDS = 0.001


class Facade:
    """A blocking wrapper of `_core`, an object of the async API."""

    _core: Any
    _scope: scopes.Scope | None = None

    @classmethod
    def _of(cls, core: object, scope: scopes.Scope | None = None) -> Self:
        facade = cls.__new__(cls)
        facade._core, facade._scope = core, scope
        return facade

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        inside, own = scopes.entered(), self._scope
        if own and own.thread is not None and own not in inside:
            inside += (own,)  # The body has passed its turn to another thread.
        return background.run(scopes.guarded(work, inside))

    def _iterate(self, source: AsyncIterator[T]) -> Iterator[T]:
        reader, more = _Reader(source), True
        try:
            while more:
                items, more = self._run(reader.read())
                yield from items
        finally:
            if more:
                reader.close()


def core_of(facade: object) -> Any:
    """The async object behind a facade. Anything else is for the core to refuse."""
    return facade._core if isinstance(facade, Facade) else facade


class _Reader(Generic[T]):
    """Takes an iterator's items in batches, since a thread switch costs more than an item does."""

    def __init__(self, source: AsyncIterator[T]) -> None:
        self._source = source
        self._loop = background.loop()
        self._items: list[T] = []
        self._progress = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._more = True

    async def read(self) -> tuple[list[T], bool]:
        """The items that came before the source had to wait, and whether more may follow."""
        while self._more and not self._items:
            if self._task is None or self._task.done():
                if self._task:
                    self._task.result()  # The source's error, now that its items are out.
                self._task = asyncio.create_task(self._read_ahead())
            self._progress.clear()
            await self._progress.wait()
        items, self._items = self._items, []
        return items, self._more

    async def _read_ahead(self) -> None:
        until = time.monotonic() + _READ_AHEAD_SECONDS
        try:
            async for item in self._source:
                if not self._items:
                    self._progress.set()
                self._items.append(item)
                if time.monotonic() > until:
                    return
            self._more = False
        finally:
            self._progress.set()

    def close(self) -> None:
        """Close the source. It does not wait, as the garbage collector may call it anywhere."""
        self._loop.post(lambda: self._loop.create_task(self._close()))

    async def _close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        if isinstance(self._source, AsyncGenerator):
            await self._source.aclose()


_stores: WeakSet[Any] = WeakSet()


def closed_at_exit(store: T) -> T:
    """Have a store release its leases and hand back its messages when the program ends."""
    _stores.add(store)
    return store


async def _close_all() -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(background.CLEANUP_SECONDS):
            await asyncio.gather(*[store.aclose() for store in _stores], return_exceptions=True)


@atexit.register
def _at_exit() -> None:
    if background.started():
        background.run(_close_all())
