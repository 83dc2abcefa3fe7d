"""Loads the Lua files as scripts."""

import re
from collections.abc import Sequence
from functools import cache, partial
from hashlib import sha1
from pathlib import Path
from typing import TypeAlias

from redstore import limits
from redstore.transport import linker

Argument: TypeAlias = bytes | str | int | float
Arguments: TypeAlias = tuple[Argument, ...]

_PACKAGE = Path(__file__).parent.parent
# Where git cannot make links, redstore/lua of a checkout is a plain file.
_FOLDER = _PACKAGE / "lua" if (_PACKAGE / "lua").is_dir() else _PACKAGE.parent / "lua"
_LIMIT = re.compile(r"\blimits\.([A-Z][A-Z0-9_]*)")
# The script itself picks the fix, so it holds after a failover to another version. Every Valkey
# calls itself Redis 7.2.4.
_ON_SERVERS = """\
local redis = redis
do
  local version = redis.REDIS_VERSION_NUM or 0
  if version >= 0x070100 and version <= 0x070204 and (redis.VALKEY_VERSION_NUM or 0) < 0x080000 then
    redis = (function()\n{}end)()
  end
end"""


def _literal(limit: re.Match[str]) -> str:
    value = getattr(limits, limit[1])
    if isinstance(value, (int, float)):
        return f"({value})"
    text = value.encode() if isinstance(value, str) else value
    return '("{}")'.format("".join(f"\\{byte}" for byte in text))


@cache
def _read(name: str) -> str:
    """A file's text, with each `limits.NAME` replaced by its value in redstore/limits.py."""
    if name == "records/declared":  # No file: it lists each feature's record.lua.
        features = sorted(file.parent.name for file in _FOLDER.glob("*/record.lua"))
        return "return { " + ", ".join(f'require("{each}/record")' for each in features) + " }\n"
    return _LIMIT.sub(_literal, (_FOLDER / f"{name}.lua").read_text(encoding="utf-8"))


class Build:
    """A script as Redis takes it, or as memory:// does."""

    def __init__(self, name: str, in_memory: bool) -> None:
        self.name = name
        shebang, body = _read(name).split("\n", 1)
        modules = linker.required(body, _read)
        if in_memory:  # fakeredis rejects the shebang, and needs a clock that tests can move.
            head = f"local redis = (function()\n{_read('lib/fake_clock')}end)()"
        else:
            head = f"{shebang}\n{_ON_SERVERS.format(_read('lib/whole_numbers'))}"
        self.source = f"{head}\n{linker.link(body, modules)}".encode()
        self.sha = sha1(self.source, usedforsecurity=False).hexdigest().encode()
        self.writes = "no-writes" not in shebang
        self.receipted = "lib/receipt" in modules
        self.tail = (b"",) if self.receipted else ()  # Room for the writer's stamp.


class Script:
    """A file under lua/, named without its ending. It is read on first use."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Not cached_property: on Python 3.11 that takes a lock, which a fork could inherit held.
        self.build = cache(partial(Build, name))


def lists(*groups: Sequence[Argument]) -> list[Argument]:
    """Several lists as script arguments, for `base.lists` to take apart."""
    arguments: list[Argument] = []
    end = 0
    for group in groups:
        arguments.append(len(group))
        if group:
            arguments += group
            end = len(arguments)
    del arguments[end:]
    return arguments
