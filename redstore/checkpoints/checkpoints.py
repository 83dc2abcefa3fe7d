"""Loads, lists and deletes the checkpoints of threads."""

from collections.abc import AsyncIterator, Callable, Collection
from itertools import compress
from typing import Any

from redstore import codec
from redstore.checkpoints import copying, fields, pruning, stored
from redstore.checkpoints.fields import Blob, Write, escape, unescape
from redstore.checkpoints.lists import FORMAT, SplitList
from redstore.checkpoints.stored import Loaded, LoadedList, Value
from redstore.checkpoints.thread import Thread
from redstore.checkpoints.writing import CheckpointWriter
from redstore.errors import NotFoundError
from redstore.keys import Key, encode_id, identify, show
from redstore.paging import batches, call_each
from redstore.tasks import replies
from redstore.transport import Script, Transport

_READ = Script("checkpoints/read")
_ANCESTORS = Script("checkpoints/ancestors")
_DELETE = Script("checkpoints/delete")
_MOST_AT_ONCE = 32


class Checkpoints:
    """The storage behind the LangGraph checkpointer. A thread expires like a session."""

    def __init__(self, transport: Transport, ttl_millis: int) -> None:
        self._transport = transport
        self._ttl = b"%d" % ttl_millis
        self.writer = CheckpointWriter(transport, ttl_millis)

    def _thread(self, thread: Key) -> Thread:
        return Thread(self._transport, encode_id(thread, "thread_id"))

    async def load(self, thread: Key, ns: str, checkpoint_id: str | None = None) -> Loaded | None:
        """A checkpoint, by default the newest of its namespace, or None."""
        found, scope = self._thread(thread), escape(ns)
        if not ns:  # Each run begins so, and may save a subgraph before its own first checkpoint.
            self.writer.begin_run(found.id)
        position = fields.position_of(scope, checkpoint_id)
        while reply := await self._transport.run(_READ, found.id, scope, position):
            if whole := await _complete(found, [reply]):
                return whole[0]
        return None

    async def history(
        self,
        thread: Key,
        ns: str | None,
        *,
        only: str | None = None,
        before: str | None = None,
        where: Callable[[Blob], bool] | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[list[Loaded]]:
        """The checkpoints of one namespace or of all, in pages, the newest first.

        `only` and `before` are checkpoint ids, and `where` tests the metadata. `limit` only keeps
        the pages from being larger than the caller needs.
        """
        found, step = self._thread(thread), min(limit or _MOST_AT_ONCE, _MOST_AT_ONCE)
        below = escape(before) if before else None
        async for positions in found.positions(None if ns is None else escape(ns), below):
            if only:
                positions = [p for p in positions if p.partition(b":")[2] == escape(only)]
            if where:
                positions = [
                    field.removeprefix(b"checkpoint:")
                    async for page in found.pages([b"checkpoint:" + p for p in positions])
                    for field, raw in page.items()
                    if raw and where(fields.load_header(raw, found.key).metadata)
                ]
            for some in batches(positions, step):
                run = self._transport.run
                read = await replies([run(_READ, found.id, p.partition(b":")[0], p) for p in some])
                yield await _complete(found, [*filter(None, read)])

    async def replay(
        self, thread: Key, ns: str, checkpoint_id: str | None, channels: Collection[str]
    ) -> dict[str, tuple[Value | None, list[Write]]]:
        """For each channel, its value at the nearest ancestor with one, and the writes since."""
        found, scope = self._thread(thread), escape(ns)
        position = fields.position_of(scope, checkpoint_id)
        seeds: dict[str, Value] = {}
        writes: dict[str, list[Write]] = {channel: [] for channel in channels}
        while wanted := writes.keys() - seeds.keys():
            reply = await self._transport.run(
                _ANCESTORS, found.id, scope, position, *map(escape, wanted)
            )
            if reply is None:
                raise _pruned(found)
            position, *ancestors = reply
            for pending, values in ancestors:
                for write in reversed(fields.merge_writes(pending, found.key)):
                    if write.number != stored.OVERFLOW and write.channel in wanted:
                        writes[write.channel].append(write)
                for channel, value in codec.pairs(values).items():
                    seeds[unescape(channel)] = fields.unpack(value, 2, found.key)
                    wanted.discard(unescape(channel))
            if not position:
                break
        if not all(await _fill_lists(found, [seeds])):
            raise _pruned(found)
        return {channel: (seeds.get(channel), since[::-1]) for channel, since in writes.items()}

    async def transcript(
        self, thread: Key, ns: str, transcript: str, head: int
    ) -> tuple[list[tuple[str, Blob]], bool]:
        """The entries 1 to `head` of a transcript, and whether it has later ones."""
        found, scope = self._thread(thread), escape(ns)
        ranges, later = await found.ranges(scope, escape(transcript), head)
        names = [fields.entry_field(n, scope, name) for name, some in ranges for n in some]
        entries = (await found.get(names)).values()
        if None in entries:
            raise _pruned(found)
        return [fields.unpack(raw, 2, found.key) for raw in entries], later

    async def threads(self) -> AsyncIterator[str]:
        """The id of every thread, in no order. It scans the namespace's keys."""
        seen: set[bytes] = set()
        async for keys in self._transport.scan_keys():
            for key in keys:
                prefix, _, id = key.partition(b"}:")[2].partition(b":")
                if prefix == b"checkpoints" and id not in seen:
                    seen.add(id)
                    yield id.decode()

    async def delete(self, thread: Key) -> None:
        """Delete a thread. A run that is still going on it fails at its next checkpoint."""
        await self._transport.run(_DELETE, encode_id(thread, "thread_id"))

    async def copy(self, source: Key, target: Key) -> None:
        """Add all of one thread's checkpoints to another."""
        threads = self._thread(source), self._thread(target)
        await copying.copy(*threads, identify(target)[1], self._ttl)

    async def prune(self, thread: Key) -> None:
        """Keep only the newest checkpoint of each namespace, and the ancestors that it needs."""
        await pruning.prune(self._thread(thread), pruning.newest)

    async def drop(self, thread: Key, ns: str, checkpoint_id: str) -> None:
        """Delete one checkpoint, unless others need it."""
        position = fields.position_of(escape(ns), checkpoint_id)
        await pruning.prune(self._thread(thread), lambda nodes: nodes.keys() - {position})

    async def delete_runs(self, runs: set[str]) -> None:
        """Delete the checkpoints of some runs from every thread, except those that others need."""

        async def visit(thread: Thread) -> None:
            if any(await thread.read("HMGET", *map(fields.run_field, runs))):
                await pruning.prune(
                    thread, lambda nodes: {p for p in nodes if nodes[p].run not in runs}
                )

        threads = [self._thread(id) async for id in self.threads()] if runs else []
        await call_each(visit, threads, _MOST_AT_ONCE)


async def _complete(thread: Thread, read: list[Any]) -> list[Loaded]:
    """Checkpoints from replies of read.lua, except those pruned before their lists were read."""
    page = [stored.load(reply, thread.key) for reply in read]
    if all(filled := await _fill_lists(thread, [loaded.values for loaded in page])):
        return page
    for whole, (position, *_) in zip(filled, read, strict=True):
        if not whole and await thread.read("HEXISTS", b"links:" + position):
            raise codec.corrupt(thread.key, "lacks a part of a list")
    return list(compress(page, filled))


async def _fill_lists(thread: Thread, states: list[dict[str, Any]]) -> list[bool]:
    """Give the long lists among each state's values their parts. Says which states got them all."""
    split = [
        (index, channel, SplitList.load(value, thread.key))
        for index, values in enumerate(states)
        for channel, value in values.items()
        if value[0] == FORMAT
    ]
    filled = [True] * len(states)
    if not split:
        return filled
    parts = await thread.get(dict.fromkeys(name for *_, each in split for name in each.parts()))
    for index, channel, each in split:
        if None in (found := [parts[name] for name in each.parts()]):
            filled[index] = False
        else:
            blobs = [fields.unpack(raw, 2, thread.key) for raw in found]
            states[index][channel] = LoadedList(each, blobs)
    return filled


def _pruned(thread: Thread) -> NotFoundError:
    return NotFoundError(
        f"Thread {show(thread.id)} no longer has what this checkpoint names. Load its state again."
    )
