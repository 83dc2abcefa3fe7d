"""Users' blocking functions, as the async ones that the core calls. Each call gets a thread."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, wraps
from itertools import islice
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

from redstore import background, turns, workers
from redstore.errors import InvalidValueError
from redstore.sync import scopes
from redstore.sync.facade import Facade

T = TypeVar("T")

_PART_ITEMS = 50_000
_NOT_PLAIN = "`handler` must be a plain function of (turn, payload). For async, use redstore.Store."


class Embedder(Protocol):
    """A `redstore.Embedder` that blocks."""

    @property
    def name(self) -> str: ...
    def embed(self, texts: list[str], *, query: bool) -> Any: ...


class Reranker(Protocol):
    """A `redstore.Reranker` that blocks."""

    def score(self, query: str, texts: list[str]) -> Sequence[float]: ...


def model(given: Any, method: str) -> Any:
    """An embedder or reranker with an async `method`. Anything else is for the core to judge."""
    blocking = getattr(given, method, None)
    if not callable(blocking) or inspect.iscoroutinefunction(blocking):
        return given
    return SimpleNamespace(name=getattr(given, "name", None), **{method: function(blocking)})


def function(given: Any) -> Any:
    """A function as an async one."""
    return partial(background.call, given) if callable(given) else given


def listed(items: Iterable[T]) -> Iterable[T]:
    """Run a generator or a lazy query on the caller's thread, where it may block."""
    return list(items) if isinstance(items, Iterable) else items


def in_parts(items: Iterable[T]) -> Iterator[Iterable[T]]:
    """Like `listed`, for more items than memory may hold."""
    if not isinstance(items, Iterable):
        yield items
        return
    rest = iter(items)
    yield list(islice(rest, _PART_ITEMS))
    while part := list(islice(rest, _PART_ITEMS)):
        yield part


def handler(given: Callable[..., Any], store: object, facade: type[Facade]) -> workers.Handler[Any]:
    """A handler whose cancellation frees its conversation at once, and ends the thread's calls."""
    if not callable(given) or inspect.iscoroutinefunction(given):
        raise InvalidValueError(_NOT_PLAIN)

    def body(scope: scopes.Scope, turn: turns.Turn, payload: Any) -> Any:
        scope.enter()
        try:
            result = given(facade._of(turn, scope), payload)
        finally:
            scope.leave()
        if inspect.iscoroutine(result):  # Its message must not count as handled.
            result.close()
            raise InvalidValueError(_NOT_PLAIN)
        return result

    @wraps(given)  # Its annotation says how payloads are validated.
    async def handle(turn: turns.Turn, payload: Any) -> Any:
        scope = scopes.Scope(store, turn.key, handler=True)
        try:
            return await asyncio.to_thread(body, scope, turn, payload)
        except asyncio.CancelledError:
            scope.cancel()
            raise

    return handle
