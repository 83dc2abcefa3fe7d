"""Lists records a page at a time. A damaged one is listed as such."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TypeVar

from redstore.admin import scanning, users
from redstore.admin.reading import chain_reads, read_records
from redstore.checkpoints import record as threads_record
from redstore.checkpoints.record import ListedThread
from redstore.keys import Id, encode_id, escape_id, starting_with
from redstore.memory import record as memory_record
from redstore.memory.record import ListedMemory
from redstore.paging import call_each
from redstore.records import RecordType, scan_pages
from redstore.sessions import record as sessions_record
from redstore.sessions.record import ListedSession
from redstore.slots import record as slots_record
from redstore.slots.fields import dump_state
from redstore.slots.record import ListedSlot
from redstore.transport import Transport

T = TypeVar("T")


def _filter(id: Id | None, name: str) -> bytes:
    return b"" if id is None else encode_id(id, name)


async def _each(
    transport: Transport,
    wanted: RecordType,
    user: bytes,
    read: Callable[[int, list[bytes]], AsyncIterator[T]],
) -> AsyncIterator[T]:
    """What `read(partition, ids)` gives for the records of a type: a user's, or all."""
    if user:
        groups = users.group(await users.owned_records(transport, user, only=wanted.name))
        reads = (read(partition, ids) for (partition, _), ids in groups.items())
        async for each in chain_reads(reads):
            yield each
        return
    async for page in scanning.scan(transport):
        reads = (read(p, ids) for (p, key), ids in page.items() if key.main_of is wanted)
        async for each in chain_reads(reads):
            yield each


async def longer_keys(transport: Transport, id: bytes, most: int) -> list[str]:
    """Some keys that go on from this one, as "42:7" does from "42", and have mail or a slot."""
    key = transport.layout.key
    found: set[str] = set()

    async def search(partition: int) -> None:
        mail = await transport.read(partition, "SMEMBERS", key(partition, b"kinds"))
        indexes = {key(partition, b"due", kind): b"mail:" for kind in mail}
        for index, head in (indexes | {key(partition, b"slots"): b""}).items():
            options = "MATCH", starting_with(head + id + b":"), "COUNT", 1000
            async for page in scan_pages(transport, partition, "ZSCAN", index, *options):
                found.update(name.removeprefix(head).decode(errors="replace") for name in page)
                if len(found) >= most:
                    break

    await asyncio.gather(*map(search, range(transport.layout.partitions)))
    return sorted(found)[:most]


class Listings:
    """The part of `Admin` that lists records."""

    _transport: Transport

    def slots(
        self, *, chat_id: Id | None = None, user_id: Id | None = None, state: str | None = None
    ) -> AsyncIterator[ListedSlot]:
        """List the slots that pass every filter given, in no order.

        Args:
            chat_id: Their chat.
            user_id: Their user.
            state: The state that they are in.

        Yields:
            Each slot. A damaged one has `damage`, and no data.
        """
        transport, user = self._transport, _filter(user_id, "user_id")
        chat = b"" if chat_id is None else escape_id(chat_id, "chat_id").encode()
        stored_state = dump_state(state)

        async def read(partition: int, ids: list[bytes]) -> AsyncIterator[ListedSlot]:
            wanted = [id for id in ids if not chat or id.partition(b":")[0] == chat]
            async for record in read_records(transport, partition, slots_record.SLOT, wanted):
                slot = slots_record.listed(record)
                if state is None or slot.state == stored_state.decode():
                    yield slot

        async def walk(partition: int) -> AsyncIterator[ListedSlot]:
            async for ids in slots_record.find(transport, partition, chat, stored_state):
                async for slot in read(partition, ids):
                    yield slot

        if user:
            return _each(transport, slots_record.SLOT, user, read)
        return chain_reads(map(walk, range(transport.layout.partitions)))

    def sessions(
        self, *, agent_id: str | None = None, user_id: Id | None = None
    ) -> AsyncIterator[ListedSession]:
        """List the sessions that pass every filter given. With a filter, the newest come first.

        Args:
            agent_id: Their agent.
            user_id: Their user.

        Yields:
            Each session, with the number of its messages.
        """

        def read(_: int, ids: list[bytes]) -> AsyncIterator[ListedSession]:
            return sessions_record.listed(self._transport, ids, {})

        agent, user = _filter(agent_id, "agent_id"), _filter(user_id, "user_id")
        if agent or user:
            return sessions_record.listed_of(self._transport, agent, user)
        return _each(self._transport, sessions_record.SESSION, b"", read)

    def memories(
        self, *, user_id: Id | None = None, scope: Id | None = None
    ) -> AsyncIterator[ListedMemory]:
        """List the entries of the long-term memories that pass every filter given.

        Args:
            user_id: Their user.
            scope: Their scope.

        Yields:
            Each entry, with the user and scope of its memory.
        """
        name = _filter(scope, "scope").decode() or None

        def read(_: int, ids: list[bytes]) -> AsyncIterator[ListedMemory]:
            wanted = (id for id in ids if name in (None, memory_record.owners(id)[1]))
            return chain_reads(memory_record.listed(self._transport, id) for id in wanted)

        return _each(self._transport, memory_record.MEMORY, _filter(user_id, "user_id"), read)

    def threads(self, *, user_id: Id | None = None) -> AsyncIterator[ListedThread]:
        """List LangGraph's threads, in no order.

        Args:
            user_id: Only this user's.

        Yields:
            Each thread, with the number of its checkpoints.
        """

        async def read(_: int, ids: list[bytes]) -> AsyncIterator[ListedThread]:
            for each in await call_each(partial(threads_record.listed, self._transport), ids):
                yield each

        return _each(self._transport, threads_record.THREAD, _filter(user_id, "user_id"), read)
