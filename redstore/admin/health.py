"""Checks each primary for what loses data or slows a turn, and names the remedy."""

import shlex
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from redstore import codec
from redstore.admin.redis_cli import server_name
from redstore.errors import ConfigurationError
from redstore.limits import MIB
from redstore.transport import Script, Transport, acl
from redstore.transport.checks import parse_info

Status: TypeAlias = Literal["ok", "warn", "fail"]
Verdict: TypeAlias = tuple[Status, str, str]

_PERMISSIONS = Script("admin/permissions")
_PINGS = 20
_SLOW_MILLIS = 5
_FULL = 0.9
_LAG_SECONDS = 5


@dataclass(frozen=True)
class Check:
    """One finding. "fail" is a fault, and "warn" a risk that you may have chosen."""

    name: str
    status: Status
    detail: str
    remedy: str = ""
    server: str | None = None


def _version(info: dict[str, str]) -> Verdict:
    if "valkey_version" in info:
        return "ok", f"Valkey {info['valkey_version']}", ""
    return "ok", f"Redis {info['redis_version']}", ""


def _eviction(info: dict[str, str]) -> Verdict:
    if "maxmemory_policy" not in info:  # Some managed services hide it, and evict by default.
        detail = "the server does not tell its policy, so it counts as one that evicts"
        return "warn", detail, "Set the eviction policy to noeviction in your provider's console."
    policy, limit = info["maxmemory_policy"], int(info.get("maxmemory", 0))
    limited = limit or "maxmemory" not in info
    used, evicted = int(info.get("used_memory", 0)), int(info.get("evicted_keys", 0))
    detail = f"{policy}, {used / MIB:,.0f} MiB used" + (
        f" of {limit / MIB:,.0f}" if limit else "" if limited else ", no limit"
    )
    detail += f", {evicted:,} keys evicted" if evicted else ""
    remedy = "Set maxmemory-policy to noeviction."
    if limited and policy.startswith("allkeys"):
        return "fail", f"{detail}: a full server drops conversations", remedy
    if limited and policy != "noeviction":
        return "warn", f"{detail}: a full server drops leases and records with a TTL", remedy
    if limit and used > _FULL * limit:
        status: Status = "fail" if used >= limit else "warn"
        return status, f"{detail}: a full server takes no writes", "Raise maxmemory, or set TTLs."
    return "ok", detail, ""


def _persistence(info: dict[str, str], config: dict[str, str]) -> Verdict:
    if "err" in (info.get("rdb_last_bgsave_status"), info.get("aof_last_write_status")):
        return (
            "fail",
            "the last write to disk failed",
            "Free disk space, and read the server's log.",
        )
    if info.get("aof_enabled") != "1":
        loss = "everything" if config.get("save") == "" else "all since the last snapshot"
        return "warn", f"no append-only file: a restart loses {loss}", "Set appendonly to yes."
    if config.get("appendfsync") == "no":
        detail = "append-only file, never synced: a power cut loses the last writes"
        return "warn", detail, "Set appendfsync to everysec."
    synced = f", synced {config['appendfsync']}" if "appendfsync" in config else ""
    return "ok", f"append-only file{synced}", ""


def _replication(info: dict[str, str]) -> Verdict:
    replicas = [
        dict(pair.partition("=")[::2] for pair in value.split(","))
        for name, value in info.items()
        if name.removeprefix("slave").isdigit()
    ]
    if not replicas:
        return "warn", "no replica can take over", "Add one, under Sentinel or in a Cluster."
    behind = sum(
        each.get("state") != "online" or int(each.get("lag", 0)) > _LAG_SECONDS for each in replicas
    )
    if behind:
        detail = f"{behind} of {len(replicas)} replicas are behind: a failover loses writes"
        return "warn", detail, "Check their link and load, and open the store with replicas=1."
    return "ok", f"replicas in step: {len(replicas)}", ""


async def _acl(transport: Transport, partition: int) -> Verdict:
    user = transport.settings.address.options.get("username") or "default"
    rules = acl.rules(transport.layout)
    try:
        found = await transport.run_in(partition, _PERMISSIONS, *acl.NEEDED, *acl.OPTIONAL)
    except ConfigurationError:
        remedy = shlex.join(["ACL", "SETUSER", user, *rules])
        return "fail", f"user {user} may not run scripts on this namespace", remedy
    denied = [name.decode() for name in found]
    if not denied:
        return "ok", f"user {user} may run every command that redstore uses", ""
    status: Status = "fail" if set(denied) & set(acl.names(acl.NEEDED)) else "warn"
    patterns = [rule for rule in rules if not rule.startswith("+")]
    remedy = shlex.join(["ACL", "SETUSER", user, *patterns, *[f"+{name}" for name in denied]])
    return status, f"user {user} may not run {', '.join(denied)}", remedy


async def _latency(transport: Transport, partition: int) -> Verdict:
    times = []
    for _ in range(_PINGS):
        started = time.perf_counter()
        await transport.read(partition, "EXISTS", transport.layout.gates[partition])
        times.append((time.perf_counter() - started) * 1000)
    usual = sorted(times)[_PINGS // 2]
    detail = f"{usual:.2f} ms a round trip from here, {max(times):.2f} ms at worst"
    if usual > _SLOW_MILLIS:
        return "warn", f"{detail}; a turn takes two", "Run workers near Redis; see SLOWLOG GET."
    return "ok", detail, ""


async def _config(transport: Transport, partition: int) -> dict[str, str]:
    try:
        found = await transport.read(partition, "CONFIG", "GET", "save", "appendfsync")
    except ConfigurationError:  # Managed services remove it, and INFO tells nearly as much.
        return {}
    return {name.decode(): value.decode() for name, value in codec.pairs(found).items()}


async def check_servers(transport: Transport) -> AsyncIterator[Check]:
    if transport.settings.memory:
        detail = "memory:// keeps nothing past this process"
        yield Check("persistence", "warn", detail, "Use a redis:// URL.", "memory://")
        return
    for partition, *_ in await transport.servers():
        verdicts: dict[str, Verdict] = {}
        try:
            info = parse_info(await transport.read(partition, "INFO"))
        except ConfigurationError:
            detail = "INFO is refused, so eviction, persistence and replication are unchecked"
            verdicts["version"] = "warn", detail, "Grant +info."
        else:
            verdicts["version"] = _version(info)
            verdicts["eviction"] = _eviction(info)
            verdicts["persistence"] = _persistence(info, await _config(transport, partition))
            verdicts["replication"] = _replication(info)
        verdicts["acl"] = await _acl(transport, partition)
        verdicts["latency"] = await _latency(transport, partition)
        for name, verdict in verdicts.items():
            yield Check(name, *verdict, server_name(transport, partition))
