"""Reads keys that are not ours."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from redstore import codec
from redstore.keys import starting_with
from redstore.transport import Settings, Transport

_GONE, _NO_EXPIRY = -2, -1


class ForeignKeys:
    """The keys under a prefix, on every primary."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        # The transport routes by partition, so each key has one that is on the key's server.
        self.keys: dict[bytes, int] = {}

    async def scan(self, prefix: str) -> None:
        """Find the keys that start with `prefix`."""
        pattern = starting_with(codec.dump_text(prefix, "`prefix`"))
        for partition, *_ in await self._transport.servers():
            cursor = None
            while cursor != b"0":
                cursor, names = await self._transport.read(
                    partition, "SCAN", int(cursor or 0), "MATCH", pattern, "COUNT", 1000
                )
                self.keys.update(dict.fromkeys(names, partition))

    async def read(self, command: str, key: bytes, *args: str | int) -> Any:
        """The reply to a read of a key, or None if the scan did not find it."""
        if key not in self.keys:
            return None
        return await self._transport.read(self.keys[key], command, key, *args)

    async def ttl(self, key: bytes) -> int | None:
        """The milliseconds that a key has left: 0 for no expiry, None if it is gone."""
        left = await self.read("PTTL", key)
        return None if left in (None, _GONE) else 0 if left == _NO_EXPIRY else max(left, 1)


@asynccontextmanager
async def open_source(url: str, prefix: str) -> AsyncIterator[ForeignKeys]:
    """Connect to the Redis at `url` and scan it. Nothing is written there."""
    settings = Settings(
        url,
        namespace="redstore-source",
        partitions=None,
        deadline=30,
        replicas=0,
        allow_eviction=True,
        options={},
    )
    transport = Transport(settings)
    try:
        source = ForeignKeys(transport)
        await source.scan(prefix)
        yield source
    finally:
        await transport.aclose()
