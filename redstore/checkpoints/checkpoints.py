"""Stores, loads, lists and deletes the checkpoints of threads."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence

from redstore import codec
from redstore.checkpoints import copying, pruning, records
from redstore.checkpoints.records import Blob, Checkpoint, Loaded, Write, escape, unescape
from redstore.checkpoints.thread import Thread
from redstore.errors import ConflictError, NotFoundError
from redstore.keys import Id, Key, encode_id, show, user_of
from redstore.wire import Script, Wire, lists

_PUT = Script("checkpoints/put")
_ADD_WRITES = Script("checkpoints/add_writes")
_READ = Script("checkpoints/read")
_ANCESTORS = Script("checkpoints/ancestors")
_DELETE = Script("checkpoints/delete")
_SWEEP = Script("checkpoints/sweep")
_MOST_AT_ONCE = 32
_MOST_GONE = 1024


class Checkpoints:
    """The storage behind the LangGraph checkpointer. A thread expires like a session."""

    def __init__(self, wire: Wire, ttl_millis: int) -> None:
        self._wire = wire
        self._ttl = b"%d" % ttl_millis
        # Threads that were deleted under a run of ours. A graph saves in the background, so it goes
        # on writing for a step after the refusal, which would bring erased text back.
        self._gone: dict[bytes, None] = {}

    def _thread(self, thread: Key) -> Thread:
        return Thread(self._wire, encode_id(thread, "thread_id"))

    async def put(
        self, thread: Key, ns: str, checkpoint: Checkpoint, *, user_id: Id | None = None
    ) -> bool:
        """Store a checkpoint. False, storing nothing, if a transcript has its entries' numbers.

        A thread that has no user yet gets `user_id`, or the user whom its id names.
        """
        id, scope = encode_id(thread, "thread_id"), escape(ns)
        place = records.place_of(scope, checkpoint.id)
        parent = records.place_of(scope, checkpoint.parent)
        fields, carried = _dump(checkpoint, scope, place)
        builds = checkpoint.continues or not checkpoint.versions.keys() <= checkpoint.changed.keys()
        if not ns:
            self._gone.pop(id, None)
        outcome = await self._write(
            _PUT,
            *(id, _owner(thread, user_id), self._ttl, scope, place, parent, int(builds)),
            *lists(fields, _dump_entries(checkpoint, scope), carried),
        )
        if outcome == b"pruned":
            raise _overtaken(id)
        return not outcome

    async def _write(self, script: Script, id: bytes, *args: bytes | str | float) -> bytes:
        if id in self._gone:
            raise _overtaken(id)
        outcome: bytes = await self._wire.run(script, id, *args)
        if outcome == b"gone":
            self._gone = dict.fromkeys([*self._gone, id][-_MOST_GONE:])
        if id in self._gone:
            await self._wire.run(_SWEEP, id)
            raise _overtaken(id)
        return outcome

    async def add_writes(
        self,
        thread: Key,
        ns: str,
        checkpoint_id: str,
        writes: Sequence[Write],
        *,
        user_id: Id | None = None,
    ) -> None:
        """Add pending writes to a checkpoint, which may still be on its way."""
        for write in writes:
            _check_size(write.channel, write.value)
        await self._write(
            _ADD_WRITES,
            encode_id(thread, "thread_id"),
            _owner(thread, user_id),
            self._ttl,
            records.place_of(escape(ns), checkpoint_id),
            records.pack(writes),
        )

    async def load(self, thread: Key, ns: str, checkpoint_id: str | None = None) -> Loaded | None:
        """A checkpoint, by default the newest of its namespace, or None."""
        found, scope = self._thread(thread), escape(ns)
        if not ns:  # Each run begins so, and may save a subgraph before its own first checkpoint.
            self._gone.pop(found.id, None)
        return await self._load(found, scope, records.place_of(scope, checkpoint_id))

    async def _load(self, thread: Thread, ns: bytes, place: bytes) -> Loaded | None:
        reply = await self._wire.run(_READ, thread.id, ns, place)
        if reply is None:
            return None
        place, raw, links, values, batches = reply
        record = records.load_record(raw, thread.key)
        parent, *versions = links.split(b"\n")
        return Loaded(
            unescape(place[len(ns) + 1 :]),
            unescape(parent) or None,
            record.body,
            record.metadata,
            {
                unescape(version.partition(b":")[0]): records.unpack(value, 2, thread.key)
                for version, value in zip(filter(None, versions), values, strict=True)
                if value is not None
            },
            records.merge_writes(batches, thread.key),
        )

    async def history(
        self,
        thread: Key,
        ns: str | None,
        *,
        only: str | None = None,
        before: str | None = None,
        where: Callable[[Blob], bool] | None = None,
    ) -> AsyncIterator[tuple[str, Loaded]]:
        """The checkpoints of one namespace or of all, each with its namespace, the newest first.

        `only` and `before` are checkpoint ids, and `where` tests the metadata.
        """
        found, step = self._thread(thread), 1
        below = escape(before) if before else None
        async for places in found.places(None if ns is None else escape(ns), below):
            if only:
                places = [place for place in places if place.partition(b":")[2] == escape(only)]
            if where:
                places = [
                    field.removeprefix(b"checkpoint:")
                    async for page in found.pages([b"checkpoint:" + place for place in places])
                    for field, raw in page.items()
                    if raw and where(records.load_record(raw, found.key).metadata)
                ]
            done = 0
            # Most callers want the first few, so the steps start small.
            while some := [(p.partition(b":")[0], p) for p in places[done : done + step]]:
                loaded = await asyncio.gather(*[self._load(found, *each) for each in some])
                for (scope, _), checkpoint in zip(some, loaded, strict=True):
                    if checkpoint:
                        yield unescape(scope), checkpoint
                done, step = done + step, min(2 * step, _MOST_AT_ONCE)

    async def replay(
        self, thread: Key, ns: str, checkpoint_id: str | None, channels: Collection[str]
    ) -> dict[str, tuple[Blob | None, list[Write]]]:
        """For each channel, its value at the nearest ancestor with one, and the writes since."""
        found, scope = self._thread(thread), escape(ns)
        place = records.place_of(scope, checkpoint_id)
        seeds: dict[str, Blob] = {}
        writes: dict[str, list[Write]] = {channel: [] for channel in channels}
        while wanted := writes.keys() - seeds.keys():
            place, *ancestors = await self._wire.run(
                _ANCESTORS, found.id, scope, place, *map(escape, wanted)
            )
            for batches, values in ancestors:
                for write in reversed(records.merge_writes(batches, found.key)):
                    if write.channel in writes and write.channel not in seeds:
                        writes[write.channel].append(write)
                for channel, value in codec.pairs(values).items():
                    seeds[unescape(channel)] = records.unpack(value, 2, found.key)
            if not place:
                break
        return {channel: (seeds.get(channel), since[::-1]) for channel, since in writes.items()}

    async def transcript(
        self, thread: Key, ns: str, transcript: str, head: int
    ) -> tuple[list[tuple[str, Blob]], bool]:
        """The entries 1 to `head` of a transcript, and whether it has later ones."""
        found, scope = self._thread(thread), escape(ns)
        stretches, later = await found.stretches(scope, escape(transcript), head)
        fields = [records.entry_field(n, scope, name) for name, some in stretches for n in some]
        entries = [raw async for page in found.pages(fields) for raw in page.values()]
        if None in entries:
            raise NotFoundError(
                f"Thread {show(found.id)} has no transcript of {head} entries under this id. "
                "Load its checkpoint again."
            )
        return [records.unpack(raw, 2, found.key) for raw in entries], later

    async def threads(self) -> AsyncIterator[str]:
        """The id of every thread, in no order. It scans the namespace's keys."""
        seen: set[bytes] = set()
        async for keys in self._wire.scan_keys():
            for key in keys:
                kind, _, id = key.partition(b"}:")[2].partition(b":")
                if kind == b"checkpoints" and id not in seen:
                    seen.add(id)
                    yield id.decode()

    async def delete(self, thread: Key) -> None:
        """Delete a thread. A run that is still going on it fails at its next checkpoint."""
        await self._wire.run(_DELETE, encode_id(thread, "thread_id"))

    async def copy(self, source: Key, target: Key) -> None:
        """Add all of one thread's checkpoints to another."""
        threads = self._thread(source), self._thread(target)
        await copying.copy(*threads, _owner(target, None), self._ttl)

    async def prune(self, thread: Key) -> None:
        """Keep only the newest checkpoint of each namespace, and the ancestors that it needs."""
        await pruning.prune(self._thread(thread), None)

    async def delete_runs(self, runs: Collection[str]) -> None:
        """Delete the checkpoints of some runs from every thread, except those that others need."""

        async def visit(thread: Thread) -> None:
            if any(await thread.read("HMGET", *map(pruning.run_field, runs))):
                await pruning.prune(thread, set(runs))

        threads = [self._thread(id) async for id in self.threads()] if runs else []
        for start in range(0, len(threads), _MOST_AT_ONCE):
            await asyncio.gather(*map(visit, threads[start : start + _MOST_AT_ONCE]))


def _overtaken(id: bytes) -> ConflictError:
    return ConflictError(
        f"Thread {show(id)} was deleted, pruned or expired under this run, so its progress was "
        "not stored. Run the graph again."
    )


def _owner(thread: Key, user_id: Id | None) -> bytes:
    if user_id is None:
        user_id = user_of(thread)
    return b"" if user_id is None else encode_id(user_id, "user_id")


def _check_size(channel: str, value: Blob) -> None:
    codec.sized(value[1], f"The channel {channel!r}")


def _dump(checkpoint: Checkpoint, ns: bytes, place: bytes) -> tuple[list[bytes], list[bytes]]:
    """A checkpoint's fields with their values, and the fields of the values that it carries."""
    links, carried = [escape(checkpoint.parent or "")], []
    fields: list[bytes] = []
    for channel, version in checkpoint.versions.items():
        line = records.link(channel, version)
        if channel not in checkpoint.changed:
            links.append(line)
            if channel in checkpoint.filled:
                carried.append(b"value:%b:%b" % (ns, line))
        elif value := checkpoint.changed[channel]:
            _check_size(channel, value)
            links.append(line)
            fields += b"value:%b:%b" % (ns, line), records.pack(value)
    heads = [(append.transcript, append.head) for append in checkpoint.appends]
    record = checkpoint.body, checkpoint.metadata, checkpoint.run, checkpoint.replayed, heads
    fields += b"checkpoint:" + place, records.pack(record), b"links:" + place, b"\n".join(links)
    if checkpoint.run:
        fields += pruning.run_field(checkpoint.run), b"1"
    for append in checkpoint.appends:
        if append.parent and append.shared:
            fork = b"%d %b" % (append.shared, escape(append.parent))
            fields += b"transcript:%b:%b" % (ns, escape(append.transcript)), fork
    return fields, carried


def _dump_entries(checkpoint: Checkpoint, ns: bytes) -> list[bytes]:
    fields: list[bytes] = []
    for append in checkpoint.appends:
        name = escape(append.transcript)
        for number, entry in enumerate(append.entries, append.head - len(append.entries) + 1):
            packed = codec.sized(records.pack(entry), "A message")
            fields += records.entry_field(number, ns, name), packed
    return fields
