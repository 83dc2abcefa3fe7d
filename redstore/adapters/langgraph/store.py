"""LangGraph's store on `store.graph_items`."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    ensure_embeddings,
    validate_op_namespace,
)

from redstore import InvalidValueError, codec, limits
from redstore.adapters.langgraph import configs, filters, owners
from redstore.background import run
from redstore.checkpoints.items import ItemUsers, Namespace, item_id, listed_id
from redstore.errors import missing_extra
from redstore.keys import Id
from redstore.memory import DEFAULT, Default, Embedder, chosen_embedder
from redstore.paging import batches, call_each

if TYPE_CHECKING:
    from redstore.adapters.langgraph.search import Searcher

_AT_ONCE = 200
_WIDENING = 8


class _LangChainEmbedder:
    def __init__(self, embed: Any) -> None:
        self._embeddings = ensure_embeddings(embed)
        model = getattr(embed, "model", None) or getattr(embed, "model_name", None)
        named = embed if isinstance(embed, str) else getattr(embed, "__name__", None)
        self.name = f"{named or type(embed).__name__}:{model if isinstance(model, str) else ''}"

    async def embed(self, texts: list[str], *, query: bool) -> Any:
        if query:
            return [await self._embeddings.aembed_query(text) for text in texts]
        return await self._embeddings.aembed_documents(texts)


class RedstoreStore(BaseStore):
    """A LangGraph store for sync and async graphs, which searches by meaning and keywords together.

    An item is a user's if its namespace or key names that user, as `("users", "7")` does. Erasing
    a user deletes their items, and reports the shared ones that their runs wrote.

    Args:
        store: A `redstore.Store` or a `redstore.sync.Store`.
        embedder: As for `store.memory`. None searches by keywords alone.
        index: LangGraph's own option. Its `fields` are what is searched, and its `embed` replaces
            `embedder`.
        user_of: Gives the user whose items a namespace holds, or None, in place of the rule above.

    Raises:
        InvalidValueError: `store` is no store.

    Example:
        ```python
        items = RedstoreStore(store)
        await items.aput(("users", "7"), "drink", {"text": "Likes oolong"})
        found = await items.asearch(("users", "7"), query="Which tea?")
        ```
    """

    def __init__(
        self,
        store: configs.AnyStore,
        *,
        embedder: Embedder | Default | None = DEFAULT,
        index: IndexConfig | None = None,
        user_of: Callable[[Namespace], Id | None] | None = None,
    ) -> None:
        core = configs.core_of(store)
        self._items = core.graph_items
        self._fields = (index or {}).get("fields") or ["$"]
        self._user_of = user_of
        if index and index.get("embed"):
            embedder = _LangChainEmbedder(index["embed"])
        self._embedder = chosen_embedder(embedder)

    @cached_property
    def _searcher(self) -> "Searcher":
        try:
            from redstore.adapters.langgraph.search import Searcher
        except ImportError as error:
            raise missing_extra("memory", "Storing and searching items") from error
        return Searcher(self._items, self._embedder)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run(self.abatch(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, a batch's reads come before its writes."""
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
        reads = [op for op in ops if not isinstance(op, PutOp)]
        found = iter(await call_each(self._read, reads) if reads else ())
        if len(reads) < len(ops):
            puts = {item_id(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
            await self._write(puts)
        return [None if isinstance(op, PutOp) else next(found) for op in ops]

    async def _read(self, op: GetOp | SearchOp | ListNamespacesOp) -> Result:
        if isinstance(op, GetOp):
            (item,) = await self._items.load([item_id(op.namespace, op.key)])
            return Item(**item._asdict()) if item else None
        end = limits.count(op.offset, "offset", least=0) + limits.count(op.limit, "limit", least=0)
        if isinstance(op, SearchOp):
            return (await self._search(op, end))[op.offset : end] if op.limit else []
        conditions = op.match_conditions or ()
        path = next((each.path for each in conditions if each.match_type == "prefix"), ())
        found = await self._items.namespaces(tuple(takewhile("*".__ne__, path)))
        fitting = (ns for ns in found if all(filters.fits(ns, each) for each in conditions))
        return sorted({namespace[: op.max_depth] for namespace in fitting})[op.offset : end]

    async def _search(self, op: SearchOp, wanted: int) -> list[SearchItem]:
        """At least the first `wanted` results. A filter makes it look further and further."""
        prefix = tuple(op.namespace_prefix)
        query = await self._searcher.parse(op.query) if op.query and op.query.strip() else None
        found: list[SearchItem] = []
        seen: set[bytes] = set()
        depth = wanted
        while True:
            if query:
                scores = await self._searcher.rank(prefix, query, depth)
            else:
                scores = [(listed_id(e), None) for e in await self._items.listed(prefix, depth)]
            new = {id: score for id, score in scores if id not in seen}
            seen.update(new)
            for some in batches(list(new), _AT_ONCE):
                for id, item in zip(some, await self._items.load(some), strict=True):
                    if item and filters.has_fields(item.value, op.filter or {}):
                        found.append(SearchItem(**item._asdict(), score=new[id]))
                if len(found) >= wanted:
                    return found
            if len(scores) < depth:
                return found
            depth *= _WIDENING

    async def _write(self, puts: dict[bytes, PutOp]) -> None:
        """Everything is checked and embedded before the first write."""
        writes: dict[bytes, tuple[bytes, ItemUsers]] = {}
        documents = {}
        for id, op in puts.items():
            if op.value is None:
                continue
            if not isinstance(op.value, Mapping):
                raise InvalidValueError("An item's value must be a dict.")
            value = codec.plain(dict(op.value), "An item")
            writes[id] = codec.dump_plain(value, "An item"), self._users(op)
            if op.index is not False:
                documents[id] = value, self._fields if op.index is None else op.index, None
        made = await self._searcher.rows([*documents.values()]) if documents else []
        rows = dict(zip(documents, made, strict=True))

        def write(id: bytes) -> Awaitable[None]:
            if id in writes:
                return self._items.put(id, *writes[id], rows.get(id))
            return self._items.delete(id)

        await call_each(write, list(puts))

    def _users(self, op: PutOp) -> ItemUsers:
        config = var_child_runnable_config.get()
        user = configs.user_of(config) if config else None
        writer = None if user is None else str(user)
        writers = [writer] if writer else []
        if self._user_of:
            return ItemUsers.of(self._user_of(op.namespace), (), writers)
        if owner := owners.owner(tuple(op.namespace), op.key, writer):
            return ItemUsers.of(owner, (), writers)
        named = owners.named((*op.namespace, op.key))
        return ItemUsers.of(None, named, owners.related(tuple(op.namespace), writer))
