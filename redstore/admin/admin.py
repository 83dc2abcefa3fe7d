"""`store.admin`: what an operator does to a namespace. Nothing here blocks the server for long."""

from collections.abc import AsyncIterator
from typing import Any

from redstore import limits
from redstore.actors.letters import micros
from redstore.admin import census, consistency, health, inspection, listing, transfer, users
from redstore.admin.census import Backlog, Stats
from redstore.admin.health import Check
from redstore.admin.inspection import Inspection
from redstore.admin.listing import ListedMemory, ListedSession, ListedSlot
from redstore.admin.scanning import Progress
from redstore.admin.transfer import File
from redstore.admin.writing import Imported
from redstore.errors import ConfigurationError
from redstore.keys import Id, Key, encode_id, escape_id
from redstore.slots.fields import dump_state
from redstore.wire import Wire


def _filter(id: Id | None, name: str) -> bytes:
    return b"" if id is None else encode_id(id, name)


class Admin:
    """See, check, copy and erase. `progress(step, done, total)` is called during long work."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    async def stored_partitions(self) -> int | None:
        """The namespace's number of partitions, whatever this store was told; None if new."""
        link, layout = self._wire.link(), self._wire.layout
        key = layout.key(layout.home, b"layout")
        call = link.command(layout.home, ("GET", key), key)
        link.route(call)  # Past the handshake, which refuses any other layout than ours.
        found = await call.future
        count = (found or b"").rpartition(b" partitions=")[2]
        return int(count) if count.isdigit() else None

    async def inspect(self, key: Key, *, last: int = 10) -> Inspection:
        """All that is stored for a key, with its `last` messages, and who holds or awaits it."""
        id = encode_id(key, "key")
        return await inspection.inspect(self._wire, id, limits.count(last, "last", least=0))

    async def slots(
        self, *, chat_id: Id | None = None, user_id: Id | None = None, state: str | None = None
    ) -> AsyncIterator[ListedSlot]:
        """The slots that pass every filter given, in no order."""
        chat = b"" if chat_id is None else escape_id(chat_id, "chat_id").encode()
        user = _filter(user_id, "user_id")
        async for slot in listing.slots(self._wire, chat, user, dump_state(state)):
            yield slot

    async def sessions(
        self, *, agent_id: str | None = None, user_id: Id | None = None
    ) -> AsyncIterator[ListedSession]:
        """The sessions that pass every filter given. With a filter, the newest come first."""
        owners = _filter(agent_id, "agent_id"), _filter(user_id, "user_id")
        async for session in listing.sessions(self._wire, *owners):
            yield session

    async def memories(
        self, *, user_id: Id | None = None, scope: Id | None = None
    ) -> AsyncIterator[ListedMemory]:
        """The entries of the long-term memories that pass every filter given."""
        name = _filter(scope, "scope").decode() or None
        async for entry in listing.entries(self._wire, _filter(user_id, "user_id"), name):
            yield entry

    async def backlog(self, *, within: limits.Duration | None = None) -> Backlog:
        """The waiting work. `within` leaves out mailboxes that have none due in that time."""
        return await census.backlog(self._wire, b"" if within is None else micros(within, "within"))

    async def stats(self, *, progress: Progress | None = None) -> Stats:
        """Count and weigh every key of the namespace."""
        return await census.stats(self._wire, progress)

    async def doctor(
        self, *, repair: bool = False, progress: Progress | None = None
    ) -> AsyncIterator[Check]:
        """Check each server, then every record and index. `repair` also mends the indexes."""
        try:
            async for check in health.check_servers(self._wire):
                yield check
            for check in await consistency.check_data(self._wire, repair=repair, progress=progress):
                yield check
        except ConfigurationError as error:
            yield Check("access", "fail", "the checks could not go on", str(error))

    async def export_file(self, file: File, *, progress: Progress | None = None) -> dict[str, int]:
        """Write every record to a path or a binary file, as JSON Lines. Returns counts by kind."""
        return await transfer.export_file(self._wire, file, progress)

    async def import_file(
        self,
        file: File,
        *,
        overwrite: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Imported:
        """Check a whole export, then store it. Records that exist stay, unless `overwrite`.

        A fault in the file raises InvalidValueError before anything is written. With `dry_run`
        the file is only checked, and `written` counts what it holds.
        """
        return await transfer.import_file(
            self._wire, file, overwrite=overwrite, dry_run=dry_run, progress=progress
        )

    async def export_user(self, user_id: Id) -> dict[str, Any]:
        """All that a user owns, by kind, in values that `json.dump` takes."""
        return await users.export_user(self._wire, encode_id(user_id, "user_id"))

    async def erase_user(self, user_id: Id, *, dry_run: bool = False) -> dict[str, int]:
        """Delete all that a user owns and void their running turns. Returns counts by kind."""
        return await users.erase_user(self._wire, encode_id(user_id, "user_id"), dry_run=dry_run)
