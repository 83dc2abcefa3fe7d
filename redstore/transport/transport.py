"""What the rest of redstore calls to reach Redis."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar
from weakref import WeakSet

from redstore.errors import ConfigurationError, RedstoreError
from redstore.tasks import replies
from redstore.transport.calls import Call
from redstore.transport.client import Client
from redstore.transport.scripts import Argument, Script
from redstore.transport.settings import Settings

T = TypeVar("T")

_READ = Script("transport/read")
_TRANSPORTS: WeakSet["Transport"] = WeakSet()
# Clients that a fork inherited. Collecting one would close sockets that the parent still watches.
_INHERITED: list[Client] = []


def _after_fork() -> None:
    """A child needs its own connections and writers, or its calls would pass for the parent's."""
    for transport in _TRANSPORTS:
        _INHERITED.extend(transport._clients.values())
        transport._clients.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Transport:
    """Sends scripts and reads. A call is queued at once and answered through its future.

    Whatever the faults on the way, a script that keeps a receipt is applied at most once.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.layout = settings.layout
        self.closed = False
        self._clients: dict[asyncio.AbstractEventLoop, Client] = {}
        _TRANSPORTS.add(self)

    def client(self) -> Client:
        """The state for the running loop."""
        loop = asyncio.get_running_loop()
        return self._clients.get(loop) or self._new_client(loop)

    def _new_client(self, loop: asyncio.AbstractEventLoop) -> Client:
        if self.closed:
            raise ConfigurationError("This store is closed. Open another with Store.from_url.")
        for other in list(self._clients):
            if other.is_closed():
                self._clients.pop(other, None)
        self._clients[loop] = Client(self.settings, loop)
        return self._clients[loop]

    def run(self, script: Script, id: bytes, *args: Argument) -> asyncio.Future[Any]:
        """Run a script in the partition of `id`, which is its first argument."""
        client = self.client()
        return client.submit(client.script(self.layout.partition(id), script, id, (id, *args)))

    def run_urgent(self, script: Script, id: bytes, *args: Argument) -> asyncio.Future[Any]:
        """Like `run`, for lease renewals: on a connection that carries nothing large.

        If that is silent for an eighth of the lease, the call is sent again on a new one.
        """
        return self._submit_urgent(
            self.client().script(self.layout.partition(id), script, id, (id, *args))
        )

    def _submit_urgent(self, call: Call) -> asyncio.Future[Any]:
        call.urgent = True
        return self.client().submit(call)

    async def ping(self, timeout: float) -> bool:
        """Whether every primary answers within `timeout` seconds."""
        try:
            async with asyncio.timeout(timeout):
                client, asked = self.client(), None
                # On Cluster, the first answers may show more primaries.
                while asked != (asked := [group[0] for group in self.known_servers()]):
                    calls = [client.command(each, ("TIME",), b"the server") for each in asked]
                    await replies([self._submit_urgent(call) for call in calls])
        except (RedstoreError, TimeoutError):
            return False
        return True

    def run_in(
        self,
        partition: int,
        script: Script,
        *args: Argument,
        apart: bool = False,
        then: Callable[[asyncio.Future[Any]], None] | None = None,
    ) -> asyncio.Future[Any]:
        """Run a script in a given partition.

        One that goes `apart` leaves at once, and no call waits behind it, so Redis works on it
        while this process prepares the next. `then` is a done callback that skips a loop pass.
        """
        client = self.client()
        call = client.script(partition, script, self.layout.prefixes[partition], args)
        call.apart, call.then = apart, then
        return client.submit(call)

    async def run_everywhere(self, script: Script, *args: Argument) -> list[Any]:
        """Run a script in every partition, and return the replies in that order."""
        partitions = range(self.layout.partitions)
        return await replies([self.run_in(each, script, *args) for each in partitions])

    def read(self, partition: int, *command: Argument) -> asyncio.Future[Any]:
        """Send a command that changes nothing to the server of a partition."""
        client = self.client()
        subject = command[1] if len(command) > 1 and type(command[1]) is bytes else b"the server"
        if subject.count(b"}") > 1 and subject.startswith(self.layout.prefixes[partition]):
            # Redis Enterprise hashes up to the last brace, but the script that wrote this key ran
            # on its partition's shard.
            return client.submit(client.script(partition, _READ, subject, command))
        return client.submit(client.command(partition, command, subject))

    async def servers(self) -> list[list[int]]:
        """The partitions, grouped by the primary that holds them."""
        everywhere = range(self.layout.partitions)
        await replies([self.read(p, "EXISTS", self.layout.gates[p]) for p in everywhere])
        return self.known_servers()

    def known_servers(self) -> list[list[int]]:
        """Like `servers`, from what is known already."""
        return self.client().grouped_partitions()

    async def scan_keys(self) -> AsyncIterator[list[bytes]]:
        """The names of the namespace's keys, in pages. A name may come more than once."""
        for partition, *_ in await self.servers():
            cursor = None
            while cursor != b"0":
                cursor, names = await self.read(
                    partition, "SCAN", int(cursor or 0), "MATCH", self.layout.pattern, "COUNT", 1000
                )
                if names:
                    yield names

    def local(self, factory: Callable[["Transport"], T]) -> T:
        """The one `factory(transport)` of this process and event loop."""
        found: dict[Any, T] = self.client().locals
        if factory not in found:
            found[factory] = factory(self)
        return found[factory]

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a background task, which is cancelled when the store closes."""
        return self.client().spawn(work)

    async def aclose(self) -> None:
        """Close this loop's client, after each of its locals that has an `aclose`."""
        self.closed = True
        loop = asyncio.get_running_loop()
        client = self._clients.get(loop)
        if client is None or client.closed:
            return
        try:
            for local in reversed(list(client.locals.values())):
                if hasattr(local, "aclose"):
                    await local.aclose()
        finally:
            self._clients.pop(loop, None)
            await client.aclose()
