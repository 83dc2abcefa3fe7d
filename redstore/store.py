"""Puts the parts together."""

from typing import Any, Self

from redstore import limits
from redstore.actors import DeadLetters, Handler, Lock, Mailboxes, TurnContext, Turns, Worker
from redstore.admin import Admin, Inspection
from redstore.checkpoints import Checkpoints, Items
from redstore.conversation import Buffer, Conversation, Records, Strategy
from redstore.errors import ConfigurationError, InvalidValueError
from redstore.keys import Id, Key
from redstore.limits import Duration
from redstore.memory import (
    CACHE_BYTES,
    DEFAULT,
    Default,
    Embedder,
    LanguageModel,
    Memories,
    Memory,
    Reranker,
)
from redstore.sessions import Sessions
from redstore.slots import Slots
from redstore.wire import Settings, Wire


class Store:
    """One namespace on one Redis deployment. Make it with `Store.from_url`."""

    def __init__(
        self, wire: Wire, lease: float, slot_ttl: int, session_ttl: int, cache_bytes: int
    ) -> None:
        self._wire = wire
        self._turns = Turns(wire, lease, slot_ttl, session_ttl)
        self._mailboxes = Mailboxes(self._turns)
        self._memories = Memories(wire, self._mailboxes, cache_bytes)
        self.namespace = wire.layout.namespace
        self.slots = Slots(wire, slot_ttl)
        self.sessions = Sessions(wire, session_ttl)
        self._records = Records(wire, self.sessions)
        self.admin = Admin(wire)
        self.dead_letters = DeadLetters(wire)
        # What the LangGraph adapter stores in.
        self.checkpoints = Checkpoints(wire, session_ttl)
        self.graph_items = Items(wire)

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
        """A store that connects on first use.

        `lease` is how long a silent holder keeps its turn, and `deadline` how long a call is tried.
        A write is acknowledged once `replicas` replicas have it. `redis_options` go to redis-py.
        """
        try:
            settings = Settings(
                url,
                namespace=namespace,
                partitions=partitions,
                deadline=deadline,
                replicas=replicas,
                allow_eviction=allow_eviction,
                options=redis_options,
            )
            ttls = limits.millis(slot_ttl, "slot_ttl"), limits.millis(session_ttl, "session_ttl")
            return cls(Wire(settings), limits.seconds(lease, "lease"), *ttls, memory_cache_bytes)
        except InvalidValueError as error:
            raise ConfigurationError(*error.args) from None

    async def __aenter__(self) -> Self:
        self._wire.closed = False
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stop this store's workers, release its leases and close its connections."""
        await self._wire.aclose()

    def turn(
        self,
        key: Key,
        *,
        wait: Duration | None = 60,
        timeout: Duration | None = 600,
        agent_id: str = "default",
    ) -> TurnContext:
        """Hold one conversation. A clean exit commits state, data and history together.

        Waiters go in arrival order, and raise BusyError after `wait`. The body is cancelled after
        `timeout`. `agent_id` owns the session if this turn creates it.
        """
        return TurnContext(self._turns, key, wait, timeout, agent_id)

    def lock(self, key: Key, *, wait: Duration | None = 60, timeout: Duration | None = 600) -> Lock:
        """Hold one conversation like `turn`, but write through: each write stands at once."""
        return Lock(self._turns, key, wait, timeout)

    async def break_lease(self, key: Key) -> bool:
        """Free a key. Its holder will store nothing. Returns whether it was held."""
        return await self._turns.break_lease(key)

    async def send(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        delay: Duration | None = None,
        interrupt: bool = False,
        kind: str = "default",
    ) -> bool:
        """Put a JSON payload in an actor's mailbox. False if it saw `id` in the last 48 hours.

        `interrupt` cancels the running handler, drops its message and runs this one next.
        """
        return await self._mailboxes.send(
            key, payload, id=id, delay=delay, interrupt=interrupt, kind=kind
        )

    async def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
    ) -> Any:
        """Send, and return what the handler returns. The same `id` gives the same result.

        Raises HandlerError if it fails for good. After TimedOutError the work goes on.
        """
        return await self._mailboxes.ask(key, payload, id=id, timeout=timeout, kind=kind)

    def worker(
        self,
        handler: Handler,
        *,
        kind: str = "default",
        concurrency: int = 64,
        max_attempts: int = 5,
        timeout: Duration | None = 600,
        backoff: Duration = 0.5,
        agent_id: str = "default",
    ) -> Worker:
        """A worker that calls `await handler(turn, payload)` for each message of one kind.

        A failure is tried again after `backoff`, which doubles each time up to a minute.
        """
        return self._mailboxes.worker(
            handler,
            kind=kind,
            concurrency=concurrency,
            max_attempts=max_attempts,
            timeout=timeout,
            backoff=backoff,
            agent_id=agent_id,
        )

    def conversation(
        self,
        session_id: Key | None = None,
        *,
        strategy: Strategy = Buffer(),  # noqa: B008 (it is frozen)
        auto_load: bool = True,
        auto_save: bool = True,
        agent_id: str = "default",
        user_id: Id | None = None,
        input_key: str = "input",
        output_key: str = "output",
        memory_key: str = "history",
        return_messages: bool = False,
    ) -> Conversation:
        """The memory of one conversation, kept in a session and shown as `strategy` says.

        A session that it creates belongs to `agent_id`, and to the user of a StateKey or `user_id`.
        """
        return Conversation(
            self._records,
            session_id,
            strategy=strategy,
            auto_load=auto_load,
            auto_save=auto_save,
            agent_id=agent_id,
            user_id=user_id,
            input_key=input_key,
            output_key=output_key,
            memory_key=memory_key,
            return_messages=return_messages,
        )

    def memory(
        self,
        *,
        user_id: Id | None = None,
        scope: Id | None = None,
        embedder: Embedder | Default | None = DEFAULT,
        reranker: Reranker | Default | None = DEFAULT,
        llm: LanguageModel | None = None,
    ) -> Memory:
        """The long-term memory of a user, a scope, or a user within a scope.

        `embedder=None` means keywords only.
        """
        return self._memories.open(
            user_id=user_id, scope=scope, embedder=embedder, reranker=reranker, llm=llm
        )

    def maintenance_worker(
        self,
        *,
        embedder: Embedder | Default | None = DEFAULT,
        llm: LanguageModel | None = None,
        concurrency: int = 4,
        timeout: Duration | None = 3600,
    ) -> Worker:
        """A worker that consolidates and harmonises each memory that asked for it."""
        return self._memories.maintenance_worker(
            embedder=embedder, llm=llm, concurrency=concurrency, timeout=timeout
        )

    async def inspect(self, key: Key, *, last: int = 10) -> Inspection:
        """All that is stored for a key, with its `last` messages, and who holds or awaits it."""
        return await self.admin.inspect(key, last=last)

    async def export_user(self, user_id: Id) -> dict[str, Any]:
        """All that a user owns, by kind, in values that `json.dump` takes."""
        return await self.admin.export_user(user_id)

    async def erase_user(self, user_id: Id, *, dry_run: bool = False) -> dict[str, int]:
        """Delete all that a user owns and void their running turns. Returns counts by kind."""
        return await self.admin.erase_user(user_id, dry_run=dry_run)


class MemoryStorage(Slots):
    """Slots on a private memory:// store. A `copy.copy` of it shares its data."""

    def __init__(self) -> None:
        super().__init__(Store.from_url("memory://")._wire, 0)

    async def aclose(self) -> None:
        """End its background tasks now. Idle ones also end by themselves."""
        await self._wire.aclose()
