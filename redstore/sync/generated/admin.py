"""Written by `python -m tools.generate_sync` from redstore.admin. Do not edit."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import redstore.admin.admin
from redstore.admin.dead import DeadFilter, DeadGroup, Handled
from redstore.admin.health import Check
from redstore.admin.inspection import Inspection
from redstore.admin.mail import WaitingMail
from redstore.admin.scanning import Progress
from redstore.admin.space import Expired, SizedRecord
from redstore.admin.states import Renamed, States
from redstore.admin.stats import Stats
from redstore.admin.transfer import File
from redstore.admin.users import Erased
from redstore.admin.writing import Imported
from redstore.checkpoints.record import ListedThread
from redstore.keys import Id, Key
from redstore.limits import Duration
from redstore.mailboxes import DeadLetter
from redstore.mailboxes.backlog import Backlog
from redstore.memory.record import ListedMemory
from redstore.sessions.record import ListedSession
from redstore.slots.record import ListedSlot
from redstore.sync import callbacks
from redstore.sync.facade import Facade


class Admin(Facade):
    """See, check, steer, copy and erase what a namespace holds.

    A call that takes `progress` calls `progress(step, done, total)` now and then. A call that takes
    `dry_run` then changes nothing, and returns what it would have done.
    """

    _core: redstore.admin.admin.Admin

    def stored_partitions(self) -> int | None:
        """Read the namespace's number of partitions, whatever this store was told.

        Returns:
            The number, or None if nothing was ever written.
        """
        return self._run(self._core.stored_partitions())

    def inspect(self, key: Key, *, last: int = 10) -> Inspection:
        """Show all that is stored for a conversation, and why it is stuck if it is.

        Args:
            key: The conversation.
            last: How many of its last messages to read.

        Returns:
            What was found. Damage is reported in it, and not raised.
        """
        return self._run(self._core.inspect(key, last=last))

    def doctor(self, *, repair: bool = False, progress: Progress | None = None) -> Iterator[Check]:
        """Check each server, then every record and index.

        Args:
            repair: Also rebuild the indexes, and drop what a record deleted by hand has left.

        Yields:
            Each finding, as it is made.
        """
        return self._iterate(self._core.doctor(repair=repair, progress=progress))

    def slots(
        self, *, chat_id: Id | None = None, user_id: Id | None = None, state: str | None = None
    ) -> Iterator[ListedSlot]:
        """List the slots that pass every filter given, in no order.

        Args:
            chat_id: Their chat.
            user_id: Their user.
            state: The state that they are in.

        Yields:
            Each slot. A damaged one has `damage`, and no data.
        """
        return self._iterate(self._core.slots(chat_id=chat_id, user_id=user_id, state=state))

    def sessions(
        self, *, agent_id: str | None = None, user_id: Id | None = None
    ) -> Iterator[ListedSession]:
        """List the sessions that pass every filter given. With a filter, the newest come first.

        Args:
            agent_id: Their agent.
            user_id: Their user.

        Yields:
            Each session, with the number of its messages.
        """
        return self._iterate(self._core.sessions(agent_id=agent_id, user_id=user_id))

    def memories(
        self, *, user_id: Id | None = None, scope: Id | None = None
    ) -> Iterator[ListedMemory]:
        """List the entries of the long-term memories that pass every filter given.

        Args:
            user_id: Their user.
            scope: Their scope.

        Yields:
            Each entry, with the user and scope of its memory.
        """
        return self._iterate(self._core.memories(user_id=user_id, scope=scope))

    def threads(self, *, user_id: Id | None = None) -> Iterator[ListedThread]:
        """List LangGraph's threads, in no order.

        Args:
            user_id: Only this user's.

        Yields:
            Each thread, with the number of its checkpoints.
        """
        return self._iterate(self._core.threads(user_id=user_id))

    def backlog(self, *, within: Duration | None = None) -> Backlog:
        """Count the waiting mail and the dead letters.

        Args:
            within: Leave out the mailboxes that have nothing due in this time, which is faster.

        Returns:
            For each kind of worker, what is ready, paused and due later.
        """
        return self._run(self._core.backlog(within=within))

    def mail(
        self, key: Key | None = None, *, kind: str | None = None, limit: int | None = 50
    ) -> list[WaitingMail]:
        """List mailboxes. `store.mail` steers them.

        Args:
            key: One conversation. Without it, those that are due first, each with its first item.
                With a `limit`, mail that is due after 20,000 schedules is left out.
            kind: Only this kind of mail.
            limit: The most mailboxes, or with `key`, the most messages and timers of each.

        Returns:
            The mailboxes, with their keys.
        """
        return self._run(self._core.mail(key, kind=kind, limit=limit))

    def stats(self, *, progress: Progress | None = None) -> Stats:
        """Count and weigh every key of the namespace.

        Args:
            progress: Told now and then how far it is.

        Returns:
            The backlog, the exact slots per state, and the records and bytes of each type.
        """
        return self._run(self._core.stats(progress=progress))

    def states(self) -> States:
        """Count the slots in each state in one round trip, however many there are.

        Returns:
            Exact counts up to about 2,000 slots, and beyond that estimates from so many.
        """
        return self._run(self._core.states())

    def rename_state(
        self,
        old: str,
        new: str,
        *,
        wait: Duration = 60,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Renamed:
        """Move every slot that is in one state to another. Data and expiry stay as they are.

        A slot that a turn holds is renamed after that turn, if it is still in the old state.

        Args:
            old: The state to leave.
            new: The state to enter.
            wait: How long to wait for such a turn.

        Returns:
            How many slots moved, and which were held for longer than `wait`.

        Raises:
            InvalidValueError: The two states are the same, or not text.
        """
        return self._run(
            self._core.rename_state(old, new, wait=wait, dry_run=dry_run, progress=progress)
        )

    def dead_letters(
        self, where: DeadFilter | None = None, *, limit: int | None = None, newest: bool = False
    ) -> list[DeadLetter]:
        """Find dead letters by conversation, kind, error and time.

        Args:
            where: Which ones. By default, all.
            limit: The most to return.
            newest: Start with the newest instead of the oldest.

        Returns:
            The letters, in that order.

        Example:
            letters = store.admin.dead_letters(DeadFilter(error="TimeoutError"))
            store.admin.retry_dead(letters)
        """
        return self._run(self._core.dead_letters(where, limit=limit, newest=newest))

    def dead_groups(
        self, where: DeadFilter | None = None, *, per: Duration | None = None
    ) -> list[DeadGroup]:
        """Count dead letters by kind and type of error, without reading their payloads.

        Args:
            where: Which ones. By default, all.
            per: Also split them into periods of this length.

        Returns:
            The groups by period, and in each the largest first.
        """
        return self._run(self._core.dead_groups(where, per=per))

    def retry_dead(
        self, letters: Iterable[DeadLetter | str], *, progress: Progress | None = None
    ) -> Handled:
        """Put dead letters at the end of their mailboxes, in the order given, with fresh attempts.

        Args:
            letters: The letters, or their ids.

        Returns:
            How many were retried, and which were not found.
        """
        return self._run(self._core.retry_dead(callbacks.listed(letters), progress=progress))

    def drop_dead(
        self, letters: Iterable[DeadLetter | str], *, progress: Progress | None = None
    ) -> Handled:
        """Delete dead letters.

        Args:
            letters: The letters, or their ids.

        Returns:
            How many were deleted, and which were not found.
        """
        return self._run(self._core.drop_dead(callbacks.listed(letters), progress=progress))

    def largest(self, limit: int = 20, *, progress: Progress | None = None) -> list[SizedRecord]:
        """Find the records that take the most memory. It weighs every one.

        Args:
            limit: How many to return.

        Returns:
            The largest first, each with the name that `delete` takes.
        """
        return self._run(self._core.largest(limit, progress=progress))

    def delete(self, name: str, *, dry_run: bool = False) -> SizedRecord | None:
        """Delete one record with its index entries, even a damaged one or on a full server.

        A turn that is running on it stores nothing.

        Args:
            name: `<type>:<id>`, such as "session:42:7".

        Returns:
            What was deleted, or None if there is no such record.

        Raises:
            InvalidValueError: The name does not start with a type of record.
        """
        return self._run(self._core.delete(name, dry_run=dry_run))

    def expire(
        self,
        idle: Duration,
        *,
        only: Collection[str] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Expired:
        """Let each slot, session and thread go once it has not been written to for a time.

        A session that has been idle for longer is deleted at once. Slots and threads do not record
        their last write, so their time starts now. A write gives a record the store's own time to
        live again. A conversation that is held, or has mail or a timer, is left alone.

        Args:
            idle: That time.
            only: Some of "slots", "sessions" and "threads".

        Returns:
            How many records of each type were deleted, and how many got an expiry.

        Raises:
            InvalidValueError: `only` names something else.
        """
        return self._run(self._core.expire(idle, only=only, dry_run=dry_run, progress=progress))

    def export_file(self, file: File, *, progress: Progress | None = None) -> dict[str, int]:
        """Write every record as JSON Lines.

        Args:
            file: A path, which is compressed if it ends in .gz, or a binary file.

        Returns:
            The number of records of each type.

        Raises:
            ConfigurationError: The namespace does not exist, or has keys of an unknown type.
            CorruptDataError: A record is damaged.
        """
        return self._run(self._core.export_file(file, progress=progress))

    def import_file(
        self,
        file: File,
        *,
        overwrite: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Imported:
        """Check a whole export, then store it.

        Args:
            file: A path or a binary file, plain or gzip.
            overwrite: Replace the records that exist, instead of keeping them.

        Returns:
            What was written, kept and expired. In a dry run, `written` counts all the file holds.

        Raises:
            InvalidValueError: The file has a fault. Nothing was written.
        """
        return self._run(
            self._core.import_file(file, overwrite=overwrite, dry_run=dry_run, progress=progress)
        )

    def export_user(self, user_id: Id) -> dict[str, Any]:
        """Read all that a user owns.

        Args:
            user_id: The user.

        Returns:
            Their records by type, in values that `json.dump` takes.
        """
        return self._run(self._core.export_user(user_id))

    def erase_user(self, user_id: Id, *, dry_run: bool = False) -> Erased:
        """Delete all that a user owns, and make their running turns store nothing.

        Args:
            user_id: The user.

        Returns:
            A dict of counts, whose `kept` names the records that stay because others share them.
        """
        return self._run(self._core.erase_user(user_id, dry_run=dry_run))
