"""`with store.turn(key)` and `with store.lock(key)`."""

import asyncio
from functools import partial
from types import TracebackType
from typing import Generic, TypeVar

from redstore import background, current
from redstore.errors import LeaseLostError, RedstoreError
from redstore.keys import Key
from redstore.sync import scopes
from redstore.sync.facade import Facade
from redstore.turns import Lock, TurnContext

F = TypeVar("F", bound=Facade)


class Held(Generic[F]):
    """A blocking `with` block. A task on the loop stays in the `async with` block meanwhile.

    So the core renews the lease and enforces the timeout, whatever the thread is blocked on.
    """

    def __init__(self, store: object, key: Key, block: TurnContext | Lock, facade: type[F]) -> None:
        self._store = store
        self._key = key
        self._block = block
        self._facade = facade

    def __enter__(self) -> F:
        if outer := scopes.entered():
            scopes.refuse_reentry(self._store, self._key)
        scope = self._scope = scopes.Scope(self._store, self._key, handler=False)
        self._value: object = None
        self._loop = background.loop()
        self._waiting = self._loop.latch()
        task = self._task = background.Task(self._run(outer))
        try:
            self._waiting.acquire()
            if self._value is None:
                task.result()  # Raises why it was not entered.
            scope.enter()
            current.enter(self._block._turns._transport, self._block._lease)
            return self._facade._of(self._value, scope)
        except BaseException:
            scope.leave()
            task.cancel()
            raise

    async def _run(self, outer: tuple[scopes.Scope, ...]) -> None:
        try:
            await scopes.guarded(self._hold(), outer)
        finally:
            if self._value is None:
                self._loop.wake(self._waiting)

    async def _hold(self) -> None:
        self._left: asyncio.Future[BaseException | None] = self._loop.create_future()
        self._value = await self._block.__aenter__()
        self._loop.wake(self._waiting)
        try:
            error = await self._left
        except asyncio.CancelledError as cancelled:
            self._scope.cancel(lost=self._block._lease.ended == b"lost")
            await self._block.__aexit__(type(cancelled), cancelled, None)
            raise
        await self._block.__aexit__(type(error) if error else None, error, None)

    def _leave(self, error: BaseException | None) -> None:
        if not self._left.done():
            self._left.set_result(error)

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._scope.leave()
        current.leave(self._block._lease)
        if self._loop is not background.loop():
            if error is None:
                raise LeaseLostError("A turn stays with the process that took it. Start another.")
            return
        self._loop.post(partial(self._leave, error))
        try:
            self._task.result()
        except RedstoreError:
            # The body's own error stands, unless it only says that the turn had ended.
            if error is None or isinstance(error, LeaseLostError):
                raise
