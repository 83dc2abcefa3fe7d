"""Has one script do the work of several calls from one pass of the event loop, at half the cost."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from redstore.errors import RedstoreError
from redstore.keys import show
from redstore.transport.scripts import Argument, Script
from redstore.transport.transport import Transport

LARGEST_GROUP = 16


class Group:
    """For one partition: each call's future, and its arguments, which start with an id."""

    def __init__(self, transport: Transport, partition: int) -> None:
        self._transport = transport
        self.partition = partition
        self.calls: dict[asyncio.Future[Any], list[bytes]] = {}

    def run(
        self, script: Script, first: Sequence[Argument], then: Callable[["Group", Any], None]
    ) -> None:
        """The script gets `first`, and for each call the number of its arguments and those.

        `then` gets its reply. Or it gets an error, which each call has been given too.
        """
        arguments = list(first)
        for own in self.calls.values():
            arguments.append(len(own))
            arguments += own
        transport, self._then = self._transport, then
        # With many partitions the groups are small, and are better sent together.
        apart = transport.layout.partitions == 1 or len(self.calls) > LARGEST_GROUP // 2
        try:
            transport.run_in(self.partition, script, *arguments, apart=apart, then=self._on_done)
        except RedstoreError as error:  # The store is closed.
            asyncio.get_running_loop().call_soon(self._fail, error)

    def _on_done(self, call: asyncio.Future[Any]) -> None:
        if error := call.exception():
            self._fail(error)
        else:
            self._then(self, call.result())

    def _fail(self, error: BaseException) -> None:
        partition = show(self._transport.layout.prefixes[self.partition])
        for future, (id, *_) in self.calls.items():
            if not future.done():
                future.set_exception(type(error)(str(error).replace(partition, show(id), 1)))
        self._then(self, error)

    def answer(self, replies: Sequence[Any] | BaseException) -> None:
        """Give each call its reply."""
        if not isinstance(replies, BaseException):
            for future, reply in zip(self.calls, replies, strict=True):
                if not future.done():
                    future.set_result(reply)


class Groups:
    """Fills a group for each partition, and has `send` take it when it is ready."""

    def __init__(self, transport: Transport, send: Callable[[Group], None]) -> None:
        self._transport, self._send = transport, send
        self._loop = asyncio.get_running_loop()
        self._filling: dict[int, Group] = {}

    def add(self, arguments: list[bytes], most: int = 0) -> asyncio.Future[Any]:
        """Add a call. A group leaves at the end of the pass, or at once when it has `most`."""
        partition = self._transport.layout.partition(arguments[0])
        if (group := self._filling.get(partition)) is None:
            group = self._filling[partition] = Group(self._transport, partition)
            if most != 1:
                self._loop.call_soon(self._close, group)
        future: asyncio.Future[Any] = asyncio.Future(loop=self._loop)
        group.calls[future] = arguments
        if len(group.calls) in (LARGEST_GROUP, most):
            self._close(group)
        return future

    def _close(self, group: Group) -> None:
        if self._filling.get(group.partition) is group:
            del self._filling[group.partition]
            for cancelled in list(filter(asyncio.Future.done, group.calls)):
                del group.calls[cancelled]
            self._send(group)
