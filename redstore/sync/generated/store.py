"""Written by `python -m tools.generate_sync` from redstore.store. Do not edit."""

# ruff: noqa: B008
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, Self, overload

import redstore.store
from redstore import background, limits
from redstore.admin import Erased, Inspection
from redstore.conversation.strategies import Buffer, Strategy
from redstore.events.entries import Event
from redstore.keys import Id, Key
from redstore.limits import Duration
from redstore.mailboxes.bulk import Sendable
from redstore.mailboxes.mailboxes import T
from redstore.memory import CACHE_BYTES
from redstore.memory.models import DEFAULT, Default, Embedder, LanguageModel, Reranker
from redstore.sync import callbacks, scopes
from redstore.sync.facade import Facade, closed_at_exit, core_of
from redstore.sync.generated.admin import Admin
from redstore.sync.generated.conversation import Conversation
from redstore.sync.generated.limiters import Limiter
from redstore.sync.generated.mailboxes import DeadLetters, Mail
from redstore.sync.generated.memory import Memory
from redstore.sync.generated.sessions import Sessions
from redstore.sync.generated.slots import SlotContext, Slots
from redstore.sync.generated.turns import Turn
from redstore.sync.generated.workers import Worker
from redstore.sync.held import Held
from redstore.workers.heartbeats import WorkerInfo
from redstore.workers.options import Batch


class Store(Facade):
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

    _core: redstore.store.Store

    @property
    def namespace(self) -> str:
        return self._core.namespace

    @namespace.setter
    def namespace(self, value: str) -> None:
        self._core.namespace = value

    @cached_property
    def slots(self) -> Slots:
        return Slots._of(self._core.slots)

    @cached_property
    def sessions(self) -> Sessions:
        return Sessions._of(self._core.sessions)

    @cached_property
    def admin(self) -> Admin:
        return Admin._of(self._core.admin)

    @cached_property
    def mail(self) -> Mail:
        return Mail._of(self._core.mail)

    @cached_property
    def dead_letters(self) -> DeadLetters:
        return DeadLetters._of(self._core.dead_letters)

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
            The store. Close it with `with` or `aclose()`.

        Raises:
            ConfigurationError: The URL or an option cannot work.

        Example:
            ```python
            with Store.from_url("redis://localhost:6379", namespace="shop") as store:
                store.slots.set_state("42:7", "menu")
            ```
        """
        return cls._of(
            closed_at_exit(
                redstore.store.Store.from_url(
                    url,
                    namespace=namespace,
                    partitions=partitions,
                    slot_ttl=slot_ttl,
                    session_ttl=session_ttl,
                    lease=lease,
                    deadline=deadline,
                    replicas=replicas,
                    allow_eviction=allow_eviction,
                    memory_cache_bytes=memory_cache_bytes,
                    **redis_options,
                )
            )
        )

    def __enter__(self) -> Self:
        background.run(self._core.__aenter__())
        return self

    def __exit__(self, *error: object) -> None:
        background.run(self._core.__aexit__(*error))

    def close(self) -> None:
        """Stop this store's workers, release its leases and close its connections."""
        background.run(self._core.aclose())

    def ping(self, timeout: Duration = 1) -> bool:
        """Check that Redis answers, for a readiness probe. A failure is not raised.

        Args:
            timeout: How long to wait.

        Returns:
            Whether every primary answered in time.
        """
        return self._run(self._core.ping(timeout))

    def inspect(self, key: Key, *, last: int = 10) -> Inspection:
        """Show all that is stored for a conversation, who holds it, and why its mail waits.

        Args:
            key: The conversation.
            last: How many of its newest messages to read.

        Returns:
            What `redstore inspect` prints.
        """
        return self._run(self._core.inspect(key, last=last))

    def export_user(self, user_id: Id) -> dict[str, Any]:
        """Read all that a user owns.

        Args:
            user_id: The user.

        Returns:
            Their records by type, in values that `json.dump` takes.
        """
        return self._run(self._core.export_user(user_id))

    def erase_user(self, user_id: Id, *, dry_run: bool = False) -> Erased:
        """Delete all that a user owns. Their running turns store nothing.

        Args:
            user_id: The user.
            dry_run: Only count.

        Returns:
            Counts by type, and in `kept` the records that stay because others share them.
        """
        return self._run(self._core.erase_user(user_id, dry_run=dry_run))

    def memory(
        self,
        *,
        user_id: Id | None = None,
        scope: Id | None = None,
        embedder: callbacks.Embedder | Embedder | Default | None = DEFAULT,
        reranker: callbacks.Reranker | Reranker | Default | None = DEFAULT,
        llm: Callable[[str], str] | LanguageModel | None = None,
    ) -> Memory:
        """Open the memory of a user, a scope, or both. It reads and loads nothing.

        Args:
            user_id: Whose memory it is. Erasing that user deletes it.
            scope: A name, such as a team's. Each pair of user and scope is a separate memory.
            embedder: The model for meaning, or None for keywords only. The default is a local
                model, English or multilingual as the memory needs.
            reranker: The model for `recall_with_rerank`.
            llm: A function from a prompt to its reply, for `add` and upkeep.

        Returns:
            The memory.

        Raises:
            InvalidValueError: Neither `user_id` nor `scope` is given.
            ConfigurationError: A model lacks its method.

        Example:
            memory = store.memory(user_id=7)
            memory.remember(MemoryEntry("I like green tea"))
        """
        return Memory._of(
            self._core.memory(
                user_id=user_id,
                scope=scope,
                embedder=callbacks.model(embedder, "embed"),
                reranker=callbacks.model(reranker, "score"),
                llm=callbacks.function(llm),
            )
        )

    def maintenance_worker(
        self,
        *,
        embedder: callbacks.Embedder | Embedder | Default | None = DEFAULT,
        llm: Callable[[str], str] | LanguageModel | None = None,
        concurrency: int = 4,
        timeout: limits.Duration | None = 3600,
    ) -> Worker:
        """Make a worker that consolidates and harmonises each memory that asked for it.

        Args:
            embedder: The embedder that the memories use.
            llm: A function from a prompt to its reply, which writes summaries and judges conflicts.
            concurrency: The most memories to work on at once.
            timeout: The seconds that one memory may take, or None for no limit.

        Returns:
            The worker, which has yet to be run.

        Raises:
            ConfigurationError: A model lacks its method.
        """
        return Worker._of(
            self._core.maintenance_worker(
                embedder=callbacks.model(embedder, "embed"),
                llm=callbacks.function(llm),
                concurrency=concurrency,
                timeout=timeout,
            )
        )

    def worker(
        self,
        handler: Callable[[Turn, Any], Any],
        *,
        kind: str = "default",
        concurrency: int = 64,
        max_attempts: int = 10,
        timeout: Duration | None = 600,
        backoff: Duration = 0.5,
        agent_id: str = "default",
        batch: Batch | None = None,
        limiter: Limiter | None = None,
    ) -> Worker:
        """Make a worker that calls `handler(turn, payload)` for each message of one kind.

        Args:
            handler: If its payload has an annotation, pydantic validates it, and a message that
                does not fit is a dead letter at once.
            kind: The mailboxes that it serves.
            concurrency: How many handlers run at once, each for a different conversation.
            max_attempts: After so many failures of its own, a message becomes a dead letter.
            timeout: After this a handler is cancelled, and has failed. None means no limit.
            backoff: The pause after a first failure. It doubles each time, up to a minute.
            agent_id: The owner of the sessions that its turns create.
            batch: Give the handler a list of a conversation's waiting payloads.
            limiter: Start handlers no faster than this allows.

        Returns:
            The worker, which does nothing until it is run.

        Raises:
            InvalidValueError: An option is malformed, or pydantic cannot use the annotation.

        Example:
            ```python
            async def handle(turn: Turn, order: Order) -> None:
                turn.data["teas"] = order.teas


            store.worker(handle).run()
            ```
        """
        return Worker._of(
            self._core.worker(
                callbacks.handler(handler, self._core, Turn),
                kind=kind,
                concurrency=concurrency,
                max_attempts=max_attempts,
                timeout=timeout,
                backoff=backoff,
                agent_id=agent_id,
                batch=batch,
                limiter=core_of(limiter),
            )
        )

    def workers(self) -> list[WorkerInfo]:
        """List the workers that are in `run()`, in any process.

        Returns:
            Those that have sent a heartbeat in the last seven seconds.
        """
        return self._run(self._core.workers())

    def turn(
        self,
        key: Key,
        *,
        wait: Duration | None = 60,
        timeout: Duration | None = 600,
        agent_id: str = "default",
    ) -> Held[Turn]:
        """Hold one conversation, in `with`. A clean exit commits all that the turn did.

        Waiters, in any process, go in the order in which they came.

        Args:
            key: The conversation.
            wait: How long to wait for it. 0 tries once, and None means no limit.
            timeout: After this the body is cancelled. None means no limit.
            agent_id: The owner of the session, if this turn's messages create it.

        Returns:
            A context manager that gives the `Turn`.

        Raises:
            BusyError: The wait is over, or this very task holds the key.
            TimedOutError: The body ran past `timeout`.
            LeaseLostError: Another holder took over, so the body was cancelled.
            ConflictError: A direct write changed the state, or a field that the turn changed.

        Example:
            ```python
            with store.turn(key) as turn:
                turn.data["teas"] = turn.data.get("teas", 0) + 1
            ```
        """
        return Held(
            self._core,
            key,
            self._core.turn(key, wait=wait, timeout=timeout, agent_id=agent_id),
            Turn,
        )

    def lock(
        self, key: Key, *, wait: Duration | None = 60, timeout: Duration | None = 600
    ) -> Held[SlotContext]:
        """Hold one conversation like `turn`, but write through: each write stands at once.

        Args:
            key: The conversation.
            wait: As for `turn`.
            timeout: As for `turn`.

        Returns:
            A context manager that gives the slot's `SlotContext`.

        Raises:
            BusyError: The wait is over, or this very task holds the key.
            TimedOutError: The body ran past `timeout`.
            LeaseLostError: Another holder took over, so the body was cancelled.
        """
        return Held(self._core, key, self._core.lock(key, wait=wait, timeout=timeout), SlotContext)

    def current_turn(self, key: Key) -> Turn | None:
        """The turn on `key` that the calling code runs inside, if any.

        Tasks and threads that the body starts are inside it too, until it ends.

        Args:
            key: The conversation.

        Returns:
            The turn, or None. A lock is no turn.
        """
        return Turn._of(core) if (core := self._core.current_turn(key)) else None

    def break_lease(self, key: Key) -> bool:
        """Free a conversation from whichever turn, lock or handler holds it.

        The holder is cancelled, and stores nothing more. A handler's message runs again.

        Args:
            key: The conversation.

        Returns:
            Whether it was held.
        """
        return self._run(self._core.break_lease(key))

    def events(self, key: Key, *, after: str | None = None) -> Iterator[Event]:
        """Follow a conversation's events: those that are still kept, then new ones without end.

        Events are kept for an hour, and up to 2 MiB for each conversation.

        Args:
            key: The conversation.
            after: The `id` of the last event that the reader has, such as a `Last-Event-ID`.

        Returns:
            Each event once and in order, with a "gap" in place of any that are no longer kept.

        Raises:
            InvalidValueError: `after` is not an event's id.
            UnavailableError: While iterating, Redis did not answer within the store's `deadline`.

        Example:
            ```python
            async for event in store.events(key, after=last_id):
                print(event.type, event.data)
            ```
        """
        return self._iterate(self._core.events(key, after=after))

    def ask_stream(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: limits.Duration = 60,
        kind: str = "default",
    ) -> Iterator[Event]:
        """Send a message when the iteration begins, and follow its events.

        Args:
            key: The conversation.
            payload: JSON, or a pydantic model.
            id: Asking again with the same one sends nothing, and joins the stream from its start.
            timeout: For the whole answer.
            kind: Which workers serve it.

        Yields:
            The message's events. The last is "done" or "failed".

        Raises:
            TimedOutError: The answer did not end in time. The work goes on.
            NotFoundError: The message was erased meanwhile.

        Example:
            ```python
            async for event in store.ask_stream(key, "Which tea?"):
                if event.type == "data":
                    print(event.data, end="")
            ```
        """
        scopes.refuse_reentry(self._core, key)
        return self._iterate(self._core.ask_stream(key, payload, id=id, timeout=timeout, kind=kind))

    def send(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        delay: Duration | None = None,
        interrupt: bool = False,
        kind: str = "default",
    ) -> bool:
        """Put a message in a conversation's mailbox, for any worker to handle.

        Args:
            key: The conversation.
            payload: JSON, or a pydantic model.
            id: Makes a repeat harmless: a mailbox takes an id once in 48 hours.
            delay: How long until it joins the queue. Others pass it meanwhile.
            interrupt: Cancel the running handler, drop its message, and run this one next.
            kind: Which workers serve it.

        Returns:
            False if the mailbox has had this `id`, and nothing was sent.

        Raises:
            InvalidValueError: The payload is not JSON, or an option is malformed.
            TooLargeError: The mailbox is full, or the payload is past 16 MiB.

        Example:
            ```python
            store.send(key, {"teas": 2}, id=update_id)
            ```
        """
        return self._run(
            self._core.send(key, payload, id=id, delay=delay, interrupt=interrupt, kind=kind)
        )

    def send_many(self, items: Iterable[Sendable], *, kind: str = "default") -> int:
        """Send any number of messages, in bounded memory. Order holds for each key.

        At least 40,000 short items are checked at a time before any of them is sent. An error says
        how many were queued; give the items ids, and the whole call is safe to repeat.

        Args:
            items: Each is `(key, payload)` or an `Outgoing`. A generator will do.
            kind: Which workers serve them.

        Returns:
            How many were new.

        Raises:
            InvalidValueError: An item is malformed.
            TooLargeError: A mailbox is full. The others have been given their messages.

        Example:
            ```python
            store.send_many(((chat, "Tea is half price") for chat in chats), kind="news")
            ```
        """
        parts = callbacks.in_parts(items)
        return sum(self._run(self._core.send_many(part, kind=kind)) for part in parts)

    @overload
    def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
        returns: type[T],
    ) -> T: ...

    @overload
    def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
        returns: Any = None,
    ) -> Any: ...

    def ask(
        self,
        key: Key,
        payload: Any,
        *,
        id: Id | None = None,
        timeout: Duration = 60,
        kind: str = "default",
        returns: Any = None,
    ) -> Any:
        """Send a message, and wait for what its handler returns.

        A handler that waits here leaves its place among the worker's `concurrency` to another.

        Args:
            key: The conversation.
            payload: JSON, or a pydantic model.
            id: Asking again with it, within 48 hours, gives the same result.
            timeout: How long to wait. The work goes on afterwards.
            kind: Which workers serve it.
            returns: A type that pydantic validates the result as. Without it, the result is JSON.

        Returns:
            The handler's result.

        Raises:
            HandlerError: The message failed for good, or was interrupted.
            TimedOutError: There was no answer in time.
            InvalidValueError: The payload is not JSON, or the result does not fit `returns`.
            NotFoundError: The message or its result was erased.
            BusyError: The caller holds this very conversation, and would wait for itself.

        Example:
            ```python
            receipt = store.ask(key, Order(teas=2), returns=Receipt)
            ```
        """
        core: Any = self._core
        scopes.refuse_reentry(self._core, key)
        return self._run(core.ask(key, payload, id=id, timeout=timeout, kind=kind, returns=returns))

    def set_timer(
        self,
        key: Key,
        name: str,
        delay: Duration | None = None,
        payload: Any = None,
        *,
        at: datetime | None = None,
        cron: str | None = None,
        tz: str = "UTC",
        kind: str = "default",
    ) -> None:
        """Have a conversation's handler called later, in place of any timer of that name.

        Args:
            key: The conversation.
            name: What the handler sees as `turn.timer`.
            delay: Fire once, after this long.
            payload: What the handler gets.
            at: Fire once, at this aware datetime. One in the past fires now.
            cron: Fire on this schedule until it is cancelled, such as "0 9 * * *".
            tz: The time zone of `cron`, such as "Europe/Berlin".
            kind: Which workers serve it.

        Raises:
            InvalidValueError: Not exactly one of `delay`, `at` and `cron` is given, or it is bad.

        Example:
            ```python
            store.set_timer(key, "digest", cron="0 9 * * *", tz="Europe/Berlin")
            ```
        """
        self._run(
            self._core.set_timer(key, name, delay, payload, at=at, cron=cron, tz=tz, kind=kind)
        )

    def cancel_timer(self, key: Key, name: str, *, kind: str = "default") -> None:
        """Cancel a timer or a schedule, with any tick that is already due.

        Args:
            key: The conversation.
            name: The timer. An unknown one is no error.
            kind: The kind that it was set for.
        """
        self._run(self._core.cancel_timer(key, name, kind=kind))

    def pause(self, key: Key | None = None, *, kind: str | None = None) -> None:
        """Have workers leave a conversation, or a kind, alone. Its mail is kept.

        Handlers that are running go on, and `store.turn` is not held back.

        Args:
            key: The conversation. Without it, all those of `kind`.
            kind: The kind of mail. Without it, every kind in `key`.

        Raises:
            InvalidValueError: Neither is given.
        """
        self._run(self._core.pause(key, kind=kind))

    def resume(self, key: Key | None = None, *, kind: str | None = None) -> None:
        """Undo the `pause` with the same arguments, and end any backoff or `Defer` there.

        Args:
            key: The conversation. Without it, all those of `kind`.
            kind: The kind of mail. Without it, every kind in `key`.

        Raises:
            InvalidValueError: Neither is given.
        """
        self._run(self._core.resume(key, kind=kind))

    def limiter(self, name: str, rate: int, per: limits.Duration = 1) -> Limiter:
        """Make a rate limit that all processes share. This does not call Redis.

        Args:
            name: Limiters with the same `name` and `per` count the same grants.
            rate: The most grants in any span of `per`, by the server's clock.
            per: Seconds, or a timedelta.

        Returns:
            The limiter.

        Raises:
            InvalidValueError: `rate` is not a positive integer, or `per` is not a positive time.

        Example:
            ```python
            quota = store.limiter("model", 500, per=60)
            quota.acquire()
            ```
        """
        return Limiter._of(self._core.limiter(name, rate, per))

    def conversation(
        self,
        session_id: Key | None = None,
        *,
        strategy: Strategy = Buffer(),
        auto_load: bool = True,
        auto_save: bool = True,
        agent_id: str = "default",
        user_id: Id | None = None,
        input_key: str = "input",
        output_key: str = "output",
        memory_key: str = "history",
        return_messages: bool = False,
    ) -> Conversation:
        """Open the memory of one conversation, which is kept in a session.

        Inside a turn on that session's id, its writes join the turn's commit.

        Args:
            session_id: The session. Without one, messages stay in the process until there is one.
            strategy: What a load shows: `Buffer`, `Window`, `Summary` or `SummaryBuffer`.
            auto_load: Read Redis at each `load_memory_variables`.
            auto_save: Write at each `save_context` and `add_messages`, not at `save_to_store`.
            agent_id: The agent of a session that it creates.
            user_id: The owner of such a session, unless a `StateKey` names one.
            input_key: Where `save_context` finds the user's message in its `inputs`.
            output_key: Where it finds the answer in its `outputs`.
            memory_key: The key of the history in what `load_memory_variables` returns.
            return_messages: Give the history as a list of `Message`, not as text.

        Returns:
            The memory. Nothing is read or written yet.

        Raises:
            InvalidValueError: An id or the strategy is malformed.

        Example:
            memory = store.conversation("42:7", strategy=Window(5))
            memory.save_context({"input": "Two teas"}, {"output": "Green or black?"})
        """
        return Conversation._of(
            self._core.conversation(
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
        )

    aclose = close


class MemoryStorage(Slots):
    """Slots on a private memory:// store. A `copy.copy` of it shares its data."""

    _core: redstore.store.MemoryStorage

    def __init__(self) -> None:
        self._core = closed_at_exit(redstore.store.MemoryStorage())

    def close(self) -> None:
        """End its background tasks now. Idle ones also end by themselves."""
        background.run(self._core.aclose())

    aclose = close
