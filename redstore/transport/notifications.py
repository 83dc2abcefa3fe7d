"""Pub/sub wake-ups. A notification may be lost, so whoever listens for one also polls."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import hiredis
from redis.exceptions import NoPermissionError, RedisClusterException, RedisError

from redstore.errors import ConfigurationError
from redstore.transport.protocol import PipelineProtocol
from redstore.transport.transport import Transport

Listener: TypeAlias = Callable[[bytes], object]

EVERYONE = b"all"
_PING_SECONDS = 5.0
_RECONNECT_SECONDS = 0.25
# The documented ACL has no UNSUBSCRIBE, so a new connection sheds the channels that were left.
_SPARE_CHANNELS = 500

log = logging.getLogger("redstore")


class Notifications:
    """One subscription per event loop. A message is a topic, a space and a detail.

    Listeners are called with an empty detail whenever notifications may have been missed.
    """

    endless = True

    def __init__(self, transport: Transport) -> None:
        self._client = transport.client()
        self._channel = self._client.settings.layout.channel
        # For each channel that was joined, the message that stands for what was missed before.
        self._joined: dict[bytes, bytes] = {}
        self._protocol: PipelineProtocol | None = None
        self._left = 0
        self._listeners: dict[bytes, list[Listener]] = {}
        self._task: asyncio.Task[None] | None = None
        self._heard = self.subscribed = False

    def listen(self, topic: bytes, listener: Listener, audience: bytes | None = None) -> None:
        """Call `listener` for notifications on a topic, sent to this process or to `audience`."""
        self._listeners.setdefault(topic, []).append(listener)
        if audience:
            self.join(audience, topic)
        if self._task is None:
            self._task = self._client.spawn(self._run())

    def join(self, audience: bytes, message: bytes) -> None:
        """Also hear what is sent to `audience`. Listeners get `message` once that has begun."""
        if (channel := self._channel(audience)) not in self._joined:
            self._joined[channel] = message
            self._send(b"SUBSCRIBE", channel)

    def leave(self, audience: bytes) -> None:
        """Undo `join`. Its notifications may still come for a while."""
        del self._joined[self._channel(audience)]
        self._left += 1
        if self._task and self._protocol and self._left > len(self._joined) + _SPARE_CHANNELS:
            self._protocol = None
            self._task.cancel()
            self._task = self._client.spawn(self._run())

    def forget(self, topic: bytes, listener: Listener) -> None:
        """Undo `listen`."""
        self._listeners[topic].remove(listener)
        if not self._listeners[topic]:
            del self._listeners[topic]

    async def _run(self) -> None:
        layout = self._client.settings.layout
        partition = 0
        while not self._client.closed:
            try:
                await self._subscribe(partition)
            except NoPermissionError:
                log.warning("Pub/sub is not allowed, so waiters and workers poll, which is slower.")
                return
            except (RedisError, RedisClusterException, OSError, ConfigurationError):
                # On Cluster every node hears every message, so any other will do.
                partition = (partition + 1 + layout.partitions // 3) % layout.partitions
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _subscribe(self, partition: int) -> None:
        server = self._client.server(partition)
        pool = server.pool
        async with asyncio.timeout(_PING_SECONDS):
            connection = await pool.get_connection()  # type: ignore[no-untyped-call]
        protocol, broken = None, self._client.loop.create_future()
        try:
            async with asyncio.timeout(_PING_SECONDS):
                protocol = await server.prepare(connection)
            protocol.listen(broken.set_result)
            self._protocol, self._left = protocol, 0
            own = self._channel(self._client.id), self._channel(EVERYONE)
            self._send(b"SUBSCRIBE", *own, *self._joined)
            await self._watch(broken)
        finally:
            self._protocol, self.subscribed = None, False
            if protocol:
                protocol.discard()
            with suppress(RedisError):
                await connection.disconnect(nowait=True)
                await pool.release(connection)

    async def _watch(self, broken: asyncio.Future[Exception]) -> None:
        """Raise when the connection breaks, or does not answer a ping."""
        pinged = False
        while True:
            self._heard = False
            await asyncio.wait([broken], timeout=_PING_SECONDS)
            if broken.done():
                raise broken.result()
            if pinged and not self._heard:
                raise TimeoutError
            if pinged := not self._heard:
                self._send(b"PING")

    def _send(self, *command: bytes) -> None:
        if self._protocol and self._protocol.is_usable():
            self._protocol.exchange(hiredis.pack_command(command), self)  # type: ignore[arg-type]

    def take(self, reply: Any) -> bool:
        """Act on what the subscription has received."""
        self._heard = True
        if isinstance(reply, Exception):
            raise reply
        if reply[0] == b"message" and reply[2] != EVERYONE:
            self._deliver(reply[2])
        elif reply[0] == b"message" or (reply[0] == b"subscribe" and reply[2] == 1):
            self.subscribed = True
            for listeners in list(self._listeners.values()):
                for listener in listeners:
                    listener(b"")
        elif reply[0] == b"subscribe" and reply[1] in self._joined:
            self._deliver(self._joined[reply[1]])
        return False

    def _deliver(self, message: bytes) -> None:
        topic, _, detail = message.partition(b" ")
        for listener in self._listeners.get(topic, ()):
            listener(detail)
