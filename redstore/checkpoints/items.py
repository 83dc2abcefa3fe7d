"""JSON documents under a path of labels and a key, listed by any prefix of that path."""

from asyncio import Future
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

from redstore import codec
from redstore.checkpoints.fields import escape, unescape
from redstore.keys import Id, encode_id
from redstore.paging import merged
from redstore.tasks import replies
from redstore.transport import Script, Transport, lists

Namespace: TypeAlias = tuple[str, ...]

_PUT = Script("checkpoints/put_item")
_DELETE = Script("checkpoints/delete_item")
_NAMESPACES = Script("checkpoints/namespaces")


class StoredItem(NamedTuple):
    """A stored document."""

    namespace: Namespace
    key: str
    value: Any
    created_at: datetime
    updated_at: datetime


class ItemRow(NamedTuple):
    """What search needs of an item: its indexed paths as JSON, and what `model` made of them."""

    paths: bytes
    model: bytes
    row: bytes


class ItemUsers(NamedTuple):
    """Whose an item is. With no `owner`, it keeps the one that it has if that one is `named`.

    Erasing one of the `related` users leaves the item, and reports it.
    """

    owner: bytes
    named: list[bytes]
    related: list[bytes]

    @classmethod
    def of(cls, owner: Id | None, named: Iterable[str], related: Iterable[str]) -> Self:
        """Check the ids."""
        return cls(
            b"" if owner is None else encode_id(owner, "user_id"),
            [encode_id(name) for name in named if name],
            [encode_id(user, "user_id") for user in related],
        )


@lru_cache(1024)
def _path(namespace: Namespace) -> bytes:
    return b"".join([escape(label).replace(b".", b"%2E") + b"." for label in namespace])


@lru_cache(1024)
def _labels(path: bytes) -> Namespace:
    return tuple(map(unescape, path.split(b".")[:-1]))


def _bounds(prefix: Namespace) -> tuple[bytes, bytes]:
    path = _path(tuple(prefix))
    return b"[" + path, b"(%b\xff" % path


def item_id(namespace: Namespace, key: str) -> bytes:
    """Check an item's name and return its id."""
    id = b"%b:%b" % (_path(tuple(namespace)), codec.dump_text(key, "An item's key"))
    return encode_id(id.decode(), "namespace and key")


def listed_id(listed: bytes) -> bytes:
    """The id of the item that an entry of `Items.listed` stands for."""
    path, _, _, key = listed.split(b":", 3)
    return b"%b:%b" % (path, key)


class Items:
    """The storage behind the LangGraph store."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._layout = transport.layout

    async def put(self, id: bytes, value: bytes, users: ItemUsers, row: ItemRow | None) -> None:
        """Store JSON text."""
        search = (b"paths", row.paths, b"model", row.model, b"row", row.row) if row else ()
        fields = lists([b"value", value, *search], users.named, users.related)
        await self._transport.run(_PUT, id, users.owner, *fields)

    async def delete(self, id: bytes) -> None:
        """Delete an item, if there is one."""
        await self._transport.run(_DELETE, id)

    async def _read(self, ids: Sequence[bytes], *fields: str) -> list[Any]:
        keys = [self._layout.locate(b"item", id) for id in ids]
        return await replies([self._transport.read(p, "HMGET", key, *fields) for p, key in keys])

    async def load(self, ids: Sequence[bytes]) -> list[StoredItem | None]:
        """Each item, or None."""
        found = await self._read(ids, "value", "created", "updated")
        return [self._item(id, *f) if any(f) else None for id, f in zip(ids, found, strict=True)]

    def _item(self, id: bytes, value: bytes, created: bytes, updated: bytes) -> StoredItem:
        name = self._layout.record(b"item", id)
        path, _, key = id.partition(b":")
        try:
            times = codec.load_time(created), codec.load_time(updated)
            return StoredItem(_labels(path), key.decode(), codec.load_json(value, name), *times)
        except (TypeError, ValueError, OverflowError):
            raise codec.corrupt(name, "lacks a field, or has one that cannot be read") from None

    async def rows(self, ids: Sequence[bytes]) -> list[ItemRow | None]:
        """Each item's row, or None if it is gone or not indexed."""
        return [ItemRow(*f) if all(f) else None for f in await self._read(ids, *ItemRow._fields)]

    async def listed(self, prefix: Namespace, most: int | None = None) -> list[bytes]:
        """An entry for each item under a prefix, by namespace and then the oldest first.

        An item's entry changes whenever the item does. Pass it to `listed_id`.
        """
        first, end = _bounds(prefix)

        def ask(partition: int, last: bytes | None, size: int) -> Future[list[bytes]]:
            key, start = self._layout.key(partition, b"items"), b"(" + last if last else first
            return self._transport.read(partition, "ZRANGEBYLEX", key, start, end, "LIMIT", 0, size)

        return await merged(self._layout.partitions, ask, most, largest=5000)

    async def namespaces(self, prefix: Namespace) -> set[Namespace]:
        """The namespaces under a prefix that hold an item."""
        first, end = _bounds(prefix)

        def ask(partition: int, last: bytes | None, size: int) -> Future[list[bytes]]:
            start = first if last is None else b"[%b;" % last
            return self._transport.run_in(partition, _NAMESPACES, start, end, size)

        return set(map(_labels, set(await merged(self._layout.partitions, ask))))
