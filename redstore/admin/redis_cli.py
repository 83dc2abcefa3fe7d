"""Where a partition's server is, and how redis-cli reaches its keys."""

import shlex
from functools import cache
from typing import Any

from redstore.records import KEY, Read
from redstore.transport import Transport

_joined = cache(shlex.join)  # Only for reads, of which there are few.


def _connection(transport: Transport, partition: int) -> dict[str, Any]:
    pool = transport.client().server(partition).pool
    found = dict(pool.connection_kwargs)
    if primary := getattr(pool, "master_address", None):
        found["host"], found["port"] = primary
    return found


def server_name(transport: Transport, partition: int) -> str:
    """The address of the primary that last answered for a partition."""
    if transport.settings.memory:
        return "memory://"
    found = _connection(transport, partition)
    return str(found.get("path") or f"{found['host']}:{found['port']}")


def commands(transport: Transport, partition: int, reads: dict[bytes, Read]) -> list[str]:
    """A shell command for each key and its read. It leaves the password to REDISCLI_AUTH."""
    address, words = transport.settings.address, ["redis-cli"]
    found = {} if transport.settings.memory else _connection(transport, partition)
    if found.get("path"):
        words += "-s", found["path"]
    elif found:
        words += "-h", found["host"], "-p", str(found["port"])
    for option, name in (("-n", "db"), ("--user", "username"), ("--cacert", "ssl_ca_certs")):
        if value := address.options.get(name):
            words += option, str(value)
    words += ["--tls"] * bool(address.options.get("ssl")) + ["-c"] * (address.topology == "cluster")
    if "--user" in words:  # The documented ACL grants EVAL, and not its read-only form.
        reads = {key: (read[0].removesuffix("_RO"), *read[1:]) for key, read in reads.items()}
    start = shlex.join(words)
    return [f"{start} {_arguments(key, read)}" for key, read in reads.items()]


def _arguments(key: bytes, read: Read) -> str:
    if (name := key.decode()).isprintable():
        return _joined(read).replace(_joined((KEY,)), shlex.quote(name))
    return shlex.join(["--quoted-input", *[_quoted(key if w == KEY else w.encode()) for w in read]])


def _quoted(word: bytes) -> str:
    text = "".join(chr(b) if 31 < b < 127 and b not in b'"\\' else f"\\x{b:02x}" for b in word)
    return text if word.isalnum() else f'"{text}"'
