"""Reads of one thread that take several calls."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from redstore import codec
from redstore.checkpoints.fields import member_of, order_of, position_in
from redstore.transport import Script, Transport

_FIELDS = Script("checkpoints/fields")
_RANGES = Script("checkpoints/ranges")
_PAGE = 500


class Thread:
    """The two keys of a thread."""

    def __init__(self, transport: Transport, id: bytes) -> None:
        self.transport = transport
        self.id = id
        self._partition, self.key = transport.layout.locate(b"thread", id)

    async def read(self, command: str, *args: bytes) -> Any:
        """Run a read command on the hash."""
        return await self.transport.read(self._partition, command, self.key, *args)

    async def pages(
        self, fields: Sequence[bytes], prefix: bytes = b""
    ) -> AsyncIterator[dict[bytes, bytes | None]]:
        """Some fields with their values, in bounded pages. A value without `prefix` is None."""
        done, step = 0, _PAGE
        while asked := fields[done : done + step]:
            values = await self.transport.run(_FIELDS, self.id, prefix, *asked)
            yield dict(zip(asked, values, strict=False))
            done, step = done + len(values), min(2 * len(values), _PAGE)

    async def get(self, fields: Iterable[bytes], prefix: bytes = b"") -> dict[bytes, bytes | None]:
        """All the pages of some fields at once."""
        return {f: raw async for page in self.pages([*fields], prefix) for f, raw in page.items()}

    async def positions(self, ns: bytes | None, before: bytes | None) -> AsyncIterator[list[bytes]]:
        """Checkpoints of one namespace or of all, older than the id `before`, the newest first."""
        index = self.transport.layout.record(b"checkpoints", self.id)
        if ns is None:
            found = await self.transport.read(self._partition, "ZRANGE", index, 0, -1)
            found.sort(key=lambda member: (order_of(member), member), reverse=True)
            if before:
                end = next((order_of(m) for m in found if m.endswith(b":" + before)), before)
                found = [member for member in found if order_of(member) < end]
            yield [*map(position_in, found)]
            return
        above, least = ns + b";", b"[%b:" % ns
        if before:
            # A subgraph is replayed from before a checkpoint of a graph that contains it.
            path = ns.split(b"|")
            scopes = [b"|".join(path[:depth]) for depth in range(len(path), -1, -1)]
            eras = await self.read("HMGET", *[b"era:%b:%b" % (scope, before) for scope in scopes])
            above = member_of(b"%b:%b" % (ns, before), next(filter(None, eras), None))
        while page := await self.transport.read(
            self._partition, "ZREVRANGEBYLEX", index, b"(" + above, least, "LIMIT", 0, _PAGE
        ):
            yield [*map(position_in, page)]
            if len(page) < _PAGE:
                return
            above = page[-1]

    async def ranges(
        self, ns: bytes, transcript: bytes, head: int
    ) -> tuple[list[tuple[bytes, range]], bool]:
        """Which transcript holds which entries up to `head`, and whether later ones exist."""
        later, *found = await self.transport.run(_RANGES, self.id, ns, transcript, head)
        ranges = [(name, range(first, last + 1)) for name, first, last in reversed(found)]
        if sum(len(numbers) for _, numbers in ranges) != head:
            raise codec.corrupt(self.key, "has a transcript that forks off itself")
        return ranges, bool(later)
