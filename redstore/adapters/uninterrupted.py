"""Holds a cancellation back until a write has ended."""

import asyncio
from collections.abc import Coroutine, Generator
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def _refuse(msg: object = None) -> bool:
    return False


@coroutine
def uninterrupted(call: Coroutine[Any, Any, T]) -> Generator[Any, None, T]:
    """Await a call of the store to its end, and only then raise a cancellation that came meanwhile.

    A task whose future refuses to be cancelled gets its CancelledError when that future is done.
    The store's deadline bounds the wait. A shielded task would add a fifth to the time of a write.
    """
    cancelled = None
    try:
        while True:
            reply = call.send(None)
            reply.cancel = _refuse
            try:
                yield reply
            except asyncio.CancelledError as error:
                cancelled = error
            except Exception:
                continue  # The reply's own error, which `call` reads from it.
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        if cancelled:
            raise cancelled from None
