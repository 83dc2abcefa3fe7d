"""Finds the primary that serves a key, through redis-py's own discovery."""

import threading
from typing import Any, Protocol

from redis.asyncio import ConnectionPool, Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from redstore.wire.address import Address

_DISCOVERY_SECONDS = 2
_SHARED_MEMORY: dict[str, Any] = {}
_SHARED_MEMORY_LOCK = threading.Lock()


def _once(timeout: float | None = None) -> dict[str, Any]:
    # redis-py's retries apply a write again when its reply is lost, and its socket timeout
    # swallows task cancellation on Python 3.11.
    return {"protocol": 2, "retry": Retry(NoBackoff(), 0), "socket_timeout": timeout}


class Topology(Protocol):
    """The primaries of one deployment, as seen from one event loop."""

    def pool_for(self, key: bytes) -> ConnectionPool:
        """The connections to the primary that serves `key`."""

    async def refresh(self) -> None:
        """Learn the current primaries."""

    async def aclose(self) -> None:
        """Close every connection."""


class Single:
    """One pool: a standalone server, fakeredis, or whichever primary the Sentinels name."""

    def __init__(self, client: Redis, *helpers: Redis) -> None:
        self._clients = (client, *helpers)

    def pool_for(self, key: bytes) -> ConnectionPool:
        return self._clients[0].connection_pool

    async def refresh(self) -> None:
        """A connection finds its server each time that it connects."""

    async def aclose(self) -> None:
        for client in self._clients:
            await client.aclose(close_connection_pool=True)


class Cluster:
    """A pool for each primary. redis-py's cluster client only reads the map of slots."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._map = self._from_seeds()
        self._clients: dict[str, Redis] = {}

    def _from_seeds(self) -> RedisCluster:
        return RedisCluster(
            startup_nodes=[ClusterNode(host, port) for host, port in self._address.hosts],
            require_full_coverage=False,
            **{"socket_connect_timeout": _DISCOVERY_SECONDS, **self._address.options},
            **_once(_DISCOVERY_SECONDS),
        )

    def pool_for(self, key: bytes) -> ConnectionPool:
        node = self._map.get_node_from_key(key.decode())
        assert node is not None
        if node.name not in self._clients:
            options = {**self._address.options, **_once()}
            options.pop("address_remap", None)
            self._clients[node.name] = Redis(host=node.host, port=int(node.port), **options)
        return self._clients[node.name].connection_pool

    async def refresh(self) -> None:
        try:
            await self._map.nodes_manager.initialize()
        except Exception:
            # Every node that we knew may have been replaced; the URL's names outlive them.
            await self._close_map()
            self._map = self._from_seeds()
            raise
        # A connection that is left open would go stale, and fail the next refresh.
        await self._close_map()

    async def _close_map(self) -> None:
        await self._map.nodes_manager.aclose()
        await self._map.nodes_manager.aclose("startup_nodes")

    async def aclose(self) -> None:
        await self._close_map()
        for client in self._clients.values():
            await client.aclose()


def _sentinel(address: Address) -> Single:
    options = dict(address.options)
    asking = {name: value for name, value in options.items() if name.startswith("ssl")}
    for name in ("username", "password"):
        asking[name] = options.pop(f"sentinel_{name}", None)
    asking |= {"socket_connect_timeout": _DISCOVERY_SECONDS, **options.pop("sentinel_kwargs", {})}
    sentinel: Any = Sentinel(  # type: ignore[no-untyped-call]
        address.hosts, sentinel_kwargs=asking | _once(_DISCOVERY_SECONDS), **options, **_once()
    )
    pool = sentinel.master_for(address.name).connection_pool
    # A client given the provider renews the pool's credentials when the provider does.
    client = Redis(connection_pool=pool, credential_provider=options.get("credential_provider"))
    return Single(client, *sentinel.sentinels)


def memory_server(name: str) -> Any:
    """A fakeredis server: a new one, or the one that this process shares under `name`."""
    from fakeredis import FakeServer

    with _SHARED_MEMORY_LOCK:
        return _SHARED_MEMORY.setdefault(name, FakeServer()) if name else FakeServer()


def connect(address: Address, memory: Any) -> Topology:
    """Prepare a topology. Nothing is sent yet."""
    if address.kind == "memory":
        from fakeredis import FakeAsyncRedis

        return Single(FakeAsyncRedis(server=memory, **_once()))
    if address.kind == "cluster":
        return Cluster(address)
    if address.kind == "sentinel":
        return _sentinel(address)
    place: dict[str, Any] = {}
    if address.hosts:
        place["host"], place["port"] = address.hosts[0]
    return Single(Redis(**place, **address.options, **_once()))
