"""Stores the commits of one pass of the event loop with one script, which halves their cost."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

from redstore.errors import CorruptDataError, RedstoreError
from redstore.keys import show
from redstore.transport import Script, Transport
from redstore.transport.scripts import Argument

LARGEST_GROUP = 16
_LARGEST_COMMIT = 64_000
_COMMIT_EACH = Script("turns/commit_each")
_STORED, _FAILED = b"1x"

# Tries to store a commit together with others. If it gives False, the commit is sent alone.
Shared: TypeAlias = Callable[[list[bytes]], Awaitable[bool]]


class Group:
    """Commits for one partition, each with the future that says whether it was stored."""

    def __init__(self, partition: int) -> None:
        self.partition = partition
        self.commits: list[tuple[asyncio.Future[bool], list[bytes], Any]] = []

    def arguments(self) -> list[Argument]:
        """For `store_each` of lua/turns/sections.lua."""
        arguments: list[Argument] = []
        for _, commit, _ in self.commits:
            arguments.append(len(commit))
            arguments += commit
        return arguments

    def answer(self, outcomes: bytes) -> list[Any]:
        """Take in what `store_each` returned. Returns the owners of those that were stored."""
        owners = []
        for (stored, commit, owner), outcome in zip(self.commits, outcomes, strict=True):
            if outcome == _STORED:
                owners.append(owner)
            if stored.done():
                continue
            if outcome == _FAILED:
                text = f"A commit failed on the data of {show(commit[0])}. Run `redstore doctor`."
                stored.set_exception(CorruptDataError(text))
            else:
                stored.set_result(outcome == _STORED)
        return owners

    def fail(self, error: BaseException) -> None:
        """The whole call failed."""
        for stored, *_ in self.commits:
            if not stored.done():
                stored.set_exception(type(error)(*error.args))


class Groups:
    """Fills a group for each partition, and has `send` take it when it is ready."""

    def __init__(self, transport: Transport, send: Callable[[Group], None]) -> None:
        self._partition_of = transport.layout.partition
        self._loop = asyncio.get_running_loop()
        self._send = send
        self._filling: dict[int, Group] = {}

    def add(self, commit: list[bytes], owner: Any = None, most: int = 0) -> asyncio.Future[bool]:
        """This is `Shared`. A group of `most` leaves at once."""
        stored: asyncio.Future[bool] = asyncio.Future(loop=self._loop)
        if sum(map(len, commit)) > _LARGEST_COMMIT:
            stored.set_result(False)
            return stored
        partition = self._partition_of(commit[0])
        group = self._filling[partition] = self._filling.get(partition) or Group(partition)
        group.commits.append((stored, commit, owner))
        if len(group.commits) in (LARGEST_GROUP, most):
            self._close(group)
        elif len(group.commits) == 1:
            self._loop.call_soon(self._close, group)
        return stored

    def _close(self, group: Group) -> None:
        if self._filling.get(group.partition) is group:
            del self._filling[group.partition]
            group.commits = [each for each in group.commits if not each[0].done()]
            self._send(group)


def send_group(transport: Transport, group: Group) -> None:
    """Store the commits of plain turns. A worker sends its own with its claims."""
    try:
        then = partial(_on_answered, group)
        transport.run_in(group.partition, _COMMIT_EACH, *group.arguments(), apart=True, then=then)
    except RedstoreError as error:  # The store is closed.
        group.fail(error)


def _on_answered(group: Group, call: asyncio.Future[Any]) -> None:
    if error := call.exception():
        group.fail(error)
    else:
        group.answer(call.result())
