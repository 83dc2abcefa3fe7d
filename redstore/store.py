"""Puts the parts together."""

from typing import Any, Self

from redstore import limits
from redstore.admin import Admin, Erased, Inspection
from redstore.checkpoints import Checkpoints, Items
from redstore.conversation import Conversations
from redstore.errors import ConfigurationError, InvalidValueError
from redstore.events import Events
from redstore.keys import Id, Key
from redstore.limiters import Limiters
from redstore.limits import Duration
from redstore.mailboxes import DeadLetters, Mail, Mailboxes, Pausing
from redstore.memory import CACHE_BYTES, Memories
from redstore.sessions import Sessions
from redstore.slots import Slots
from redstore.transport import Settings, Transport
from redstore.turns import Turns
from redstore.workers import Workers


class Store(Memories, Workers, Events, Mailboxes, Pausing, Limiters, Conversations):
    """One namespace on one Redis deployment. Make it with `Store.from_url`.

    Any call that reaches Redis may raise `UnavailableError` if it was not applied, or
    `OutcomeUnknownError` if it may have been.

    Attributes:
        namespace: The prefix of its keys.
        slots: Each conversation's state and data, outside turns.
        sessions: Histories, their owners and resume tokens.
        mail: Steering for messages that wait or run.
        dead_letters: Messages that failed for good.
        admin: Listing, checking, exporting and importing.
    """

    def __init__(
        self, transport: Transport, lease: float, slot_ttl: int, session_ttl: int, cache_bytes: int
    ) -> None:
        Turns.__init__(self, transport, lease, slot_ttl, session_ttl)
        self._cache_bytes = limits.count(cache_bytes, "memory_cache_bytes", least=0)
        self.namespace = transport.layout.namespace
        self.slots = Slots(transport, slot_ttl)
        self.sessions = Sessions(transport, session_ttl)
        self.admin = Admin(transport)
        self.mail = Mail(transport)
        self.dead_letters = DeadLetters(transport)
        # What the LangGraph adapter stores in.
        self.checkpoints = Checkpoints(transport, session_ttl)
        self.graph_items = Items(transport)

    @classmethod
    def from_url(
        cls,
        url: str,
        *,
        namespace: str = "redstore",
        partitions: int | None = None,
        slot_ttl: Duration | None = None,
        session_ttl: Duration | None = None,
        lease: Duration = 10,
        deadline: Duration = 30,
        replicas: int = 0,
        allow_eviction: bool = False,
        memory_cache_bytes: int = CACHE_BYTES,
        **redis_options: Any,
    ) -> Self:
        """Make a store, which connects on first use. One serves a whole process.

        Args:
            url: `redis://`, `valkey://`, `unix://`, `redis+sentinel://`, `redis+cluster://`, a TLS
                form of these, or `memory://` for tests.
            namespace: The prefix of every key.
            partitions: Over how many cluster slots the data is spread: by default 64 on Cluster,
                and 1 elsewhere. It is fixed by the namespace's first write.
            slot_ttl: How long a slot is kept after its last write. None means for ever.
            session_ttl: The same for sessions and LangGraph's threads.
            lease: How long a silent holder keeps its conversation.
            deadline: How long a call is tried while Redis is away.
            replicas: A write is acknowledged once so many replicas have it.
            allow_eviction: Accept a server that evicts any key when it is full.
            memory_cache_bytes: The most that this process caches of long-term memories.
            **redis_options: For redis-py, such as `ssl_ca_certs`.

        Returns:
            The store. Close it with `async with` or `aclose()`.

        Raises:
            ConfigurationError: The URL or an option cannot work.

        Example:
            ```python
            async with Store.from_url("redis://localhost:6379", namespace="shop") as store:
                await store.slots.set_state("42:7", "menu")
            ```
        """
        try:
            settings = Settings(
                url,
                namespace=namespace,
                partitions=partitions,
                lease=lease,
                deadline=deadline,
                replicas=replicas,
                allow_eviction=allow_eviction,
                options=redis_options,
            )
            ttls = limits.millis(slot_ttl, "slot_ttl"), limits.millis(session_ttl, "session_ttl")
            return cls(
                Transport(settings), limits.seconds(lease, "lease"), *ttls, memory_cache_bytes
            )
        except InvalidValueError as error:
            raise ConfigurationError(*error.args) from None

    async def __aenter__(self) -> Self:
        self._transport.closed = False
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stop this store's workers, release its leases and close its connections."""
        await self._transport.aclose()

    async def ping(self, timeout: Duration = 1) -> bool:
        """Check that Redis answers, for a readiness probe. A failure is not raised.

        Args:
            timeout: How long to wait.

        Returns:
            Whether every primary answered in time.
        """
        return await self._transport.ping(limits.seconds(timeout, "timeout"))

    async def inspect(self, key: Key, *, last: int = 10) -> Inspection:
        """Show all that is stored for a conversation, who holds it, and why its mail waits.

        Args:
            key: The conversation.
            last: How many of its newest messages to read.

        Returns:
            What `redstore inspect` prints.
        """
        return await self.admin.inspect(key, last=last)

    async def export_user(self, user_id: Id) -> dict[str, Any]:
        """Read all that a user owns.

        Args:
            user_id: The user.

        Returns:
            Their records by type, in values that `json.dump` takes.
        """
        return await self.admin.export_user(user_id)

    async def erase_user(self, user_id: Id, *, dry_run: bool = False) -> Erased:
        """Delete all that a user owns. Their running turns store nothing.

        Args:
            user_id: The user.
            dry_run: Only count.

        Returns:
            Counts by type, and in `kept` the records that stay because others share them.
        """
        return await self.admin.erase_user(user_id, dry_run=dry_run)


class MemoryStorage(Slots):
    """Slots on a private memory:// store. A `copy.copy` of it shares its data."""

    def __init__(self) -> None:
        super().__init__(Store.from_url("memory://")._transport, 0)

    async def aclose(self) -> None:
        """End its background tasks now. Idle ones also end by themselves."""
        await self._transport.aclose()
