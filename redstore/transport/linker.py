"""Joins a script to the Lua modules that it requires.

Redis has no `require`, and runs a script's whole source at each call, so merely defining functions
takes a quarter of a short script's time. Hence a module is defined only on the paths that require
it, and without the functions that nothing leads to. So call `table.name`, never `table[name]`.
"""

import re
from collections import defaultdict
from collections.abc import Callable

_REQUIRE = re.compile(r'require\("([\w/]+)"\)')
# Lua would read a bracket at the start of a line as a call of the line before.
_REQUIRE_WITHIN_LINE = re.compile(rf"(?<=\S ){_REQUIRE.pattern}")
_COMMENT = re.compile(r"^ *--.*\n", re.MULTILINE)
_FUNCTION = re.compile(r"(?m)^(?:local function |function (\w+))(\.?\w+)\((?:.* end|(?s:.*?)^end)$")
_NAME = re.compile(r"\.?\w+")
_BRANCH = """\
if name == "{name}" then
  if not _loaded[{place}] then
{definitions}
    _loaded[{place}] = {result}
  end
  return _loaded[{place}]
end
"""


def required(source: str, read: Callable[[str], str]) -> dict[str, str]:
    """The text of each module that `source` leads to."""
    found: dict[str, str] = {}
    names = _REQUIRE.findall(source)
    for name in names:
        if name not in found:
            found[name] = _COMMENT.sub("", read(name))
            names += _REQUIRE.findall(found[name])
    return found


def _without_unused(body: str, modules: dict[str, str]) -> dict[str, str]:
    """Functions are told apart by name alone, which at worst keeps one too many."""
    text = "".join(modules.values())
    leads_to: defaultdict[str, list[str]] = defaultdict(list)
    for function in _FUNCTION.finditer(text):
        leads_to[function[2]] += _NAME.findall(function[0])
    named = _NAME.findall(body + _FUNCTION.sub("", text))
    for name in named:
        named += leads_to.pop(name, ())

    def used(function: re.Match[str]) -> str:
        return "" if function[2] in leads_to else function[0]

    kept = required(body, lambda name: _FUNCTION.sub(used, modules[name]))
    return kept if len(kept) == len(modules) else _without_unused(body, kept)


def _branch(name: str, place: int, text: str) -> str:
    definitions, _, result = f"\n{text}".rpartition("\nreturn ")
    for table, member in _FUNCTION.findall(text):  # A table made with its members need not grow.
        start = f"\nlocal {table} = {{"
        definitions = definitions.replace(start, f"{start} {member[1:]} = false,")
    return _BRANCH.format(name=name, place=place, definitions=definitions, result=result)


def link(body: str, modules: dict[str, str]) -> str:
    """One source, from a script and the modules that it leads to."""
    body = _COMMENT.sub("", body)
    modules = _without_unused(body, modules)
    places = {name: place for place, name in enumerate(modules, 1)}
    branches = "".join(_branch(name, places[name], text) for name, text in modules.items())
    source = f"local _loaded = {{ {'false, ' * len(places)}}}\n"
    source += f"local function require(name)\n{branches}end\n{body}"
    return _REQUIRE_WITHIN_LINE.sub(lambda use: f"(_loaded[{places[use[1]]}] or {use[0]})", source)
