"""LangGraph's checkpointer on `store.checkpoints`."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, Final, ParamSpec, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from redstore import InvalidValueError, Key, TooLargeError, limits
from redstore.adapters.langgraph import private, values
from redstore.adapters.langgraph.configs import AnyStore, as_key, core_of, thread_of, user_of
from redstore.adapters.langgraph.private import RUNTIME, TranscriptRef, TranscriptWrite
from redstore.background import run
from redstore.checkpoints import Append, Blob, Loaded, LoadedList, NewCheckpoint, Write, stored
from redstore.checkpoints.lists import KnownList
from redstore.lru import Lru

P = ParamSpec("P")
T = TypeVar("T")
_DELTA_CHANNELS: Final = "counters_since_delta_snapshot"


def _config(thread: Key, ns: str, checkpoint_id: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    }


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return run(getattr(self, method.__name__)(*args, **kwargs))  # A subclass may override it.

    return call


class RedstoreSaver(BaseCheckpointSaver[str]):
    """A LangGraph checkpointer for sync and async graphs.

    Inside a turn, a lock or a handler of `store`, a run can store nothing once its lease is lost.
    A thread expires by the store's `session_ttl`.

    Args:
        store: A `redstore.Store` or a `redstore.sync.Store`.
        keep_last: Prune each thread to its last so many checkpoints as it goes. None keeps all.
        serde: LangGraph's serializer, such as an `EncryptedSerializer`.

    Raises:
        InvalidValueError: `store` is no store, or `keep_last` is not a positive integer.

    Example:
        ```python
        graph = builder.compile(checkpointer=RedstoreSaver(store, keep_last=20))
        async with store.turn("table-4"):
            await graph.ainvoke(question, {"configurable": {"thread_id": "table-4"}})
        ```
    """

    def __init__(
        self,
        store: AnyStore,
        keep_last: int | None = None,
        *,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._checkpoints = core_of(store).checkpoints
        self._writer = self._checkpoints.writer
        self._keep_last = None if keep_last is None else limits.count(keep_last, "keep_last")
        # The long lists of the checkpoints that were last loaded or stored, without their text. A
        # list whose parent is no longer here is stored whole, which costs room and nothing else.
        self._lists = Lru[Mapping[str, KnownList]](16 * limits.MIB)

    def get_next_version(self, current: str | int | None, channel: None) -> str:
        # The random part keeps apart the values that two forks give one channel at the same step.
        number = int(str(current or 0).partition(".")[0])
        return f"{number + 1:010}.{os.urandom(6).hex()}"

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, ns = thread_of(config)
        serde, dump = self.serde, self.serde.dumps_typed
        body: dict[str, Any] = dict(checkpoint)
        state, appends = dict(body.pop("channel_values")), []
        for channel, value in state.items():
            if isinstance(value, (TranscriptWrite, TranscriptRef)):
                appends.append(self._append(value))
                state[channel] = TranscriptRef(value.transcript_id, value.head)
        parent = get_checkpoint_id(config)
        bases = self._lists.get((thread, ns, parent)) or {}
        metadata = get_checkpoint_metadata(config, metadata)
        run_id, running = metadata.get("run_id"), RUNTIME in config["configurable"]
        packed = NewCheckpoint(
            id=checkpoint["id"],
            parent=parent,
            running=running,
            continues=running and metadata.get("step", 0) >= 0,
            body=dump(body),
            metadata=dump(metadata),
            versions=checkpoint["channel_versions"],
            changed={
                name: values.dump(serde, state[name], bases.get(name)) if name in state else None
                for name in new_versions
            },
            filled=state,
            run=str(run_id) if run_id else None,
            replayed=list(metadata.get(_DELTA_CHANNELS) or ()),
            appends=appends,
        )
        try:
            changed = await self._writer.put(thread, ns, packed, user_of(config), self._keep_last)
        except TooLargeError:
            if parent and packed.changed and metadata.get("source") != "input":
                await self._undo_step(thread, ns, parent, packed)
            raise
        if changed is None:
            raise private.TranscriptConflictError("Another run appended to this transcript first.")
        if bases or changed:
            lists = {name: it for name, it in bases.items() if name not in new_versions} | changed
            self._lists.put((thread, ns, parent), {}, 0)
            self._lists.put((thread, ns, checkpoint["id"]), lists, values.weight(lists))
        return _config(thread, ns, checkpoint["id"])

    async def _undo_step(self, thread: Key, ns: str, parent: str, refused: NewCheckpoint) -> None:
        """Keep the state from showing the writes of a step that the next run would not see."""
        channel = max(refused.changed, key=lambda name: stored.size_of(refused.changed[name]))
        mark = Write("", channel, stored.OVERFLOW, channel, ("", b""))
        await self._writer.add_writes(thread, ns, parent, [mark], None)
        # If the input itself does not fit, its checkpoint goes too. That takes an earlier one to go
        # back to, on which no delta channel has left this input.
        start = await self._checkpoints.load(thread, ns, parent)
        if start and start.parent and await self._checkpoints.load(thread, ns, start.parent):
            metadata = self.serde.loads_typed(start.header.metadata)
            if metadata.get("source") == "input" and not metadata.get(_DELTA_CHANNELS):
                await self._checkpoints.drop(thread, ns, parent)

    def _append(self, write: TranscriptWrite | TranscriptRef) -> Append:
        if isinstance(write, TranscriptRef):
            return Append(write.transcript_id, write.head, (), None, 0)
        if [entry.seq for entry in write.entries] != [*range(write.base + 1, write.head + 1)]:
            raise InvalidValueError("A transcript's entries must run from its base to its head.")
        return Append(
            write.transcript_id,
            write.head,
            [(entry.message_id, self.serde.dumps_typed(entry.value)) for entry in write.entries],
            write.parent_transcript_id,
            write.fork_seq or 0,
        )

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        dump = self.serde.dumps_typed
        packed = [
            Write(task_path, task_id, WRITES_IDX_MAP.get(channel, index), channel, dump(value))
            for index, (channel, value) in enumerate(writes)
        ]
        if RUNTIME in config["configurable"]:
            # The step's checkpoint follows two passes of the loop later. So both leave together.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        checkpoint_id = config["configurable"]["checkpoint_id"]
        await self._writer.add_writes(*thread_of(config), checkpoint_id, packed, user_of(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, ns = thread_of(config)
        loaded = await self._checkpoints.load(thread, ns, get_checkpoint_id(config))
        if loaded is None:
            return None
        found = self._tuple(thread, loaded)
        lists = {
            name: values.known(self.serde, value, found.checkpoint["channel_values"][name])
            for name, value in loaded.values.items()
            if isinstance(value, LoadedList)
        }
        if lists:
            self._lists.put((thread, ns, loaded.id), lists, values.weight(lists))
        return found

    def _tuple(self, thread: Key, loaded: Loaded) -> CheckpointTuple:
        load = self.serde.loads_typed
        checkpoint = load(loaded.header.body)
        checkpoint["channel_values"] = {
            name: values.load(self.serde, value) if isinstance(value, LoadedList) else load(value)
            for name, value in loaded.values.items()
        }
        return CheckpointTuple(
            _config(thread, loaded.ns, loaded.id),
            checkpoint,
            load(loaded.header.metadata),
            _config(thread, loaded.ns, loaded.parent) if loaded.parent else None,
            [*map(self._pending, loaded.writes)],
        )

    def _pending(self, write: Write) -> PendingWrite:
        return write.task, write.channel, self.serde.loads_typed(write.value)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        async for thread, page in self._pages(config, filter, before, limit):
            for loaded in page:
                yield self._tuple(thread, loaded)

    async def _pages(
        self,
        config: RunnableConfig | None,
        filter: dict[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> AsyncIterator[tuple[Key, Sequence[Loaded]]]:
        def matches(packed: Blob) -> bool:
            metadata = self.serde.loads_typed(packed)
            return all(metadata.get(name) == value for name, value in (filter or {}).items())

        if limit is not None and limit <= 0:
            return
        named = (config or {}).get("configurable") or {}
        if named.get("thread_id") is None:
            threads: list[Key] = [thread async for thread in self._checkpoints.threads()]
        else:
            threads = [as_key(named["thread_id"])]
        for thread in threads:
            async for page in self._checkpoints.history(
                thread,
                named.get("checkpoint_ns"),
                only=named.get("checkpoint_id"),
                before=get_checkpoint_id(before) if before else None,
                where=matches if filter else None,
                limit=limit,
            ):
                yield thread, page[:limit]
                if limit is not None and (limit := limit - len(page)) <= 0:
                    return

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        found = await self._checkpoints.replay(
            *thread_of(config), get_checkpoint_id(config), channels
        )
        histories: dict[str, DeltaChannelHistory] = {}
        for channel, (seed, writes) in found.items():
            histories[channel] = {"writes": [*map(self._pending, writes)]}
            if seed:
                histories[channel]["seed"] = values.load(self.serde, seed)
        return histories

    async def aget_transcript(
        self, *, config: RunnableConfig, ref: TranscriptRef
    ) -> private.Transcript:
        found, later = await self._checkpoints.transcript(*thread_of(config), *ref)
        entries = [
            private.TranscriptEntry(number, message_id, self.serde.loads_typed(value))
            for number, (message_id, value) in enumerate(found, 1)
        ]
        return private.Transcript(ref.transcript_id, entries, later)

    async def adelete_thread(self, thread_id: Key) -> None:
        await self._checkpoints.delete(as_key(thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._checkpoints.delete_runs({*map(str, _several(run_ids, "run_ids"))})

    async def acopy_thread(self, source_thread_id: Key, target_thread_id: Key) -> None:
        await self._checkpoints.copy(as_key(source_thread_id), as_key(target_thread_id))

    async def aprune(self, thread_ids: Sequence[Key], *, strategy: str = "keep_latest") -> None:
        actions = {"keep_latest": self._checkpoints.prune, "delete": self._checkpoints.delete}
        if strategy not in actions:
            raise InvalidValueError('`strategy` must be "keep_latest" or "delete".')
        for thread in [*map(as_key, _several(thread_ids, "thread_ids"))]:
            await actions[strategy](thread)

    put = _blocking(aput)
    put_writes = _blocking(aput_writes)
    get_tuple = _blocking(aget_tuple)
    get_delta_channel_history = _blocking(aget_delta_channel_history)
    get_transcript = _blocking(aget_transcript)
    delete_thread = _blocking(adelete_thread)
    delete_for_runs = _blocking(adelete_for_runs)
    copy_thread = _blocking(acopy_thread)
    prune = _blocking(aprune)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        pages = self._pages(config, filter, before, limit)

        async def step() -> tuple[Key, Sequence[Loaded]] | None:
            return await anext(pages, None)

        while found := run(step()):
            thread, page = found
            for loaded in page:
                yield self._tuple(thread, loaded)


def _several(ids: Sequence[Any], name: str) -> Sequence[Any]:
    if isinstance(ids, str):  # Each of its characters would be taken for an id, and deleted.
        raise InvalidValueError(f"`{name}` must be a list of ids, not one id.")
    return ids
