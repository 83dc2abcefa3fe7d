"""Writes redstore/sync/generated/ from the async API: `python -m tools.generate_sync`.

Every class with async methods that the roots lead to gets a blocking twin, with the same
signatures and docstrings, whose methods only pass their arguments on.
"""

import ast
import builtins
import importlib
import inspect
import subprocess
import sys
import textwrap
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import get_overloads

import redstore

FOLDER = Path(redstore.__file__).parent / "sync" / "generated"
HEADER = '"""Written by `python -m tools.generate_sync` from redstore.{}. Do not edit."""'
ROOTS = ["Store", "MemoryStorage", "MemoryTools"]

# Parameters that take a user's callable: their blocking type, and how the core is given them.
CALLBACKS = {
    "Handler[Any]": ("Callable[[Turn, Any], Any]", "callbacks.handler({}, self._core, Turn)"),
    "Embedder": ("callbacks.Embedder | {}", "callbacks.model({}, 'embed')"),
    "Reranker": ("callbacks.Reranker | {}", "callbacks.model({}, 'score')"),
    "LanguageModel": ("Callable[[str], str] | {}", "callbacks.function({})"),
}
# Bodies that differ from the rule. {} is the call of the async method.
BODIES = {
    "Store.from_url": "return cls._of(closed_at_exit({}))",
    "Store.ask": "scopes.refuse_reentry(self._core, key)\nreturn self._run({})",
    "Store.ask_stream": "scopes.refuse_reentry(self._core, key)\nreturn self._iterate({})",
    "Store.send_many": "parts = callbacks.in_parts(items)\n"
    "return sum(self._run(self._core.send_many(part, kind=kind)) for part in parts)",
    "Worker.stop": "scopes.stop({})",
    "MemoryStorage.__init__": "self._core = closed_at_exit({})",
}
# They serve the adapters, which take an async store.
HIDDEN = {"checkpoints", "graph_items"}
RENAMED = {"aclose": "close", "__aenter__": "__enter__", "__aexit__": "__exit__"}
# Attributes whose type their assignment does not show.
ATTRIBUTES = {"Store.namespace": "str"}
ADDED = {
    "Turn": '''@property
def cancelled(self) -> bool:
    """Whether this turn can store nothing more, so that a long body should give up."""
    return bool(self._scope and self._scope.cancelled)'''
}
REWORDED = {"await ": "", "async with": "with"}
OWN_IMPORTS = {
    "Any": "from typing import Any",
    "Callable": "from collections.abc import Callable",
    "Iterator": "from collections.abc import Iterator",
    "cached_property": "from functools import cached_property",
    "builtins": "import builtins",
    "background": "from redstore import background",
    "callbacks": "from redstore.sync import callbacks",
    "scopes": "from redstore.sync import scopes",
    "Facade": "from redstore.sync.facade import Facade",
    "closed_at_exit": "from redstore.sync.facade import closed_at_exit",
    "core_of": "from redstore.sync.facade import core_of",
    "Held": "from redstore.sync.held import Held",
}


@cache
def tree(module):
    return ast.parse(inspect.getsource(importlib.import_module(module)))


@cache
def imports(module):
    """For each name that a module imports, the statement that does it and where it comes from."""
    found = {}
    for node in ast.walk(tree(module)):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            origin = getattr(node, "module", None)
            statement = f"{f'from {origin} ' if origin else ''}import {ast.unparse(alias)}"
            found[alias.asname or alias.name] = statement, origin
    return found


def resolve(module, name):
    origin = imports(module).get(name, (None, None))[1] or module
    return getattr(importlib.import_module(origin), name, None)


def definition(cls):
    return next(n for n in tree(cls.__module__).body if getattr(n, "name", "") == cls.__name__)


def part(cls):
    return cls.__module__.split(".")[1]


def is_async(member):
    return inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)


def needs_twin(cls):
    ours = isinstance(cls, type) and cls.__module__.startswith("redstore.")
    return ours and any(is_async(m) for name, m in inspect.getmembers(cls) if is_public(name))


def is_public(name):
    return name in RENAMED or not (name.startswith("_") or name in HIDDEN)


def names_in(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def alternatives(annotation):
    if isinstance(annotation, ast.BinOp):
        return [*alternatives(annotation.left), annotation.right]
    return [annotation]


def indent(text):
    return textwrap.indent(text, "    ")


def docstring(node):
    text = ast.get_docstring(node)
    for old, new in REWORDED.items():
        text = text and text.replace(old, new)
    return [f'"""{text}{chr(10) * (chr(10) in text)}"""'] if text else []


class Twin:
    """The source of one blocking class, the imports that it needs and the twins that it uses."""

    def __init__(self, cls):
        self.cls, self.name = cls, cls.__name__
        self.uses, self.imports = {}, {f"import {cls.__module__}"}
        self.core = f"{cls.__module__}.{self.name}"
        self.module = cls.__module__
        # Store and Admin are put together from parts, and their twins have all the parts' calls.
        parts = cls.__mro__[:-1] if cls in (redstore.Store, redstore.Admin) else [cls]
        bases = [base for base in cls.__mro__ if needs_twin(base) and base not in parts]
        members = [*docstring(definition(cls)), f"_core: {self.core}", *self.attributes()]
        for each in parts:
            self.module = each.__module__
            members += [
                self.method(node)
                for node in definition(each).body
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                and self.shows(node.name)
            ]
        members += ["aclose = close"] * ("aclose" in vars(cls))
        members += filter(None, [ADDED.get(self.name)])
        base = self.twin(bases[0]) if bases else "Facade"
        self.source = f"class {self.name}({base}):\n" + indent("\n\n".join(members))
        for name in names_in(ast.parse(self.source)) & OWN_IMPORTS.keys():
            self.imports.add(OWN_IMPORTS[name])

    def shows(self, name):
        made_by_users = self.name in ROOTS and "from_url" not in vars(self.cls)
        return is_public(name) or (name == "__init__" and made_by_users)

    def twin(self, cls):
        self.uses[cls] = None
        if part(cls) != part(self.cls):
            self.imports.add(f"from redstore.sync.generated.{part(cls)} import {cls.__name__}")
        return cls.__name__

    def copy(self, node):
        """An annotation or a default, with the imports that it needs."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node = ast.parse(node.value, mode="eval").body
        for each in ast.walk(node):
            if not isinstance(each, ast.Name) or each.id in OWN_IMPORTS:
                continue
            if hasattr(builtins, each.id):
                each.id = f"builtins.{each.id}" if hasattr(self.cls, each.id) else each.id
            else:
                fallback = f"from {self.module} import {each.id}"
                self.imports.add(imports(self.module).get(each.id, [fallback])[0])
        return ast.unparse(node)

    def result(self, annotation, value):
        """The blocking type of a value of the core, and the expression that converts it."""
        name = ast.unparse(annotation).strip("'")
        cls = resolve(self.module, name)
        if name.startswith(("AsyncIterator[", "AsyncGenerator[")):
            item = getattr(annotation.slice, "elts", [annotation.slice])[0]
            return f"Iterator[{self.copy(item)}]", f"self._iterate({value})"
        if needs_twin(cls) and hasattr(cls, "__aenter__"):
            inside = self.twin(inspect.signature(cls.__aenter__).return_annotation)
            return f"Held[{inside}]", f"Held(self._core, key, {value}, {inside})"
        if needs_twin(cls):
            return self.twin(cls), f"{name}._of({value})"
        if needs_twin(cls := resolve(self.module, name.removesuffix(" | None"))):
            twin = self.twin(cls)
            return name, f"{twin}._of(core) if (core := {value}) else None"
        if any(needs_twin(resolve(self.module, each)) for each in names_in(annotation)):
            raise TypeError(f"No rule makes {name} of {self.name} a blocking type.")
        return self.copy(annotation), value

    def attributes(self):
        init = next(
            (n for n in definition(self.cls).body if getattr(n, "name", "") == "__init__"), 0
        )
        for node in ast.walk(init) if init else ():
            if not isinstance(node, ast.Assign | ast.AnnAssign):
                continue
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            for name in [each.attr for each in ast.walk(target) if isinstance(each, ast.Attribute)]:
                if not is_public(name) or names_in(target) != {"self"}:
                    continue
                kind, value = self.result(self.type_of(name, node, init), f"self._core.{name}")
                plain = value == f"self._core.{name}"
                decorator = "property" if plain else "cached_property"
                yield f"@{decorator}\ndef {name}(self) -> {kind}:\n    return {value}"
                if plain:
                    signature = f"def {name}(self, value: {kind}) -> None"
                    yield f"@{name}.setter\n{signature}:\n    {value} = value"

    def type_of(self, name, assignment, init):
        if kind := ATTRIBUTES.get(f"{self.name}.{name}"):
            return ast.Name(kind)
        parameters = {each.arg: each for each in ast.walk(init.args) if isinstance(each, ast.arg)}
        match assignment:
            case ast.AnnAssign(annotation=annotation):
                return annotation
            case ast.Assign(value=ast.Constant(value=value)):
                return ast.Name(type(value).__name__)
            case ast.Assign(value=ast.Name(id=id)) if id in parameters:
                return parameters[id].annotation
            case ast.Assign(value=ast.Call(func=ast.Name(id=id))) if id[0].isupper():
                return ast.Name(id)
        raise TypeError(f"Annotate {self.name}.{name}, or add it to ATTRIBUTES.")

    def argument(self, parameter):
        """Give a parameter its blocking type. Returns what is passed to the core for it."""
        value, kinds = parameter.arg, []
        for choice in alternatives(parameter.annotation):
            name = ast.unparse(choice)
            if name.startswith("AsyncIterable["):
                continue
            if name in CALLBACKS:
                blocking, wrap = CALLBACKS[name]
                kinds.append(blocking.format(self.copy(choice)) if "{}" in blocking else blocking)
                value = wrap.format(value)
            elif needs_twin(cls := resolve(self.module, name)):
                kinds.append(self.twin(cls))
                value = f"core_of({value})"
            elif name == f"Sequence[{self.name}]":
                kinds.append(f"Sequence[{self.name!r}]")
                self.imports.add("from collections.abc import Sequence")
                listed = f"isinstance({value}, list | tuple)"
                value = f"[core_of(each) for each in {value}] if {listed} else core_of({value})"
            else:
                kinds.append(self.copy(choice))
                value = f"callbacks.listed({value})" if name.startswith("Iterable[") else value
        parameter.annotation = ast.Name(" | ".join(kinds))
        return value

    def method(self, original):
        node = ast.parse(ast.unparse(original)).body[0]
        args, name = node.args, node.name
        decorators = [self.copy(each) for each in node.decorator_list]
        passed = [self.argument(each) for each in (*args.posonlyargs, *args.args)[1:]]
        passed += [f"*{self.argument(args.vararg)}"] if args.vararg else []
        passed += [f"{each.arg}={self.argument(each)}" for each in args.kwonlyargs]
        passed += [f"**{self.argument(args.kwarg)}"] if args.kwarg else []
        for default in (*args.defaults, *args.kw_defaults):
            if default and not isinstance(default, ast.Constant):
                self.copy(default)
            if isinstance(default, ast.Call) and "timedelta" not in names_in(default):
                self.imports.add("# ruff: noqa: B008")

        # The arguments of an overloaded method fit no single overload, so its call is untyped.
        untyped = "property" not in decorators and get_overloads(getattr(self.cls, name))
        owner = self.core if "classmethod" in decorators else "core" if untyped else "self._core"
        call = self.core if name == "__init__" else f"{owner}.{name}"
        call += "" if "property" in decorators else f"({', '.join(passed)})"
        waits = inspect.iscoroutinefunction(getattr(self.cls, name)) or (
            isinstance(node, ast.AsyncFunctionDef) and "overload" in decorators
        )
        kind, value = self.result(node.returns, f"self._run({call})" if waits else call)
        if special := BODIES.get(f"{self.name}.{name}"):
            body = special.format(call)
        elif name in RENAMED:  # Closing must go on when it cancels the handler that asked for it.
            body = f"background.run({call})" + "\nreturn self" * (kind == "Self")
        elif untyped:
            body = f"result: {kind} = {value}\nreturn result"
        elif name == "__init__":
            body = f"self._core = {call}"
        else:
            body = value if kind == "None" else f"return {value}"
        if untyped:
            body = "..." if "overload" in decorators else f"core: Any = self._core\n{body}"
        head = [f"@{each}" for each in decorators]
        head.append(f"def {RENAMED.get(name, name)}({ast.unparse(args)}) -> {kind}:")
        return "\n".join([*head, indent("\n".join([*docstring(original), body]))])


def generate():
    """The source of each generated file, by its name."""
    twins = {}

    def visit(cls):
        if cls not in twins:
            twin = Twin(cls)
            for used in twin.uses:
                visit(used)
            twins[cls] = twin

    for root in ROOTS:
        visit(getattr(redstore, root))
    parts = defaultdict(list)
    for twin in twins.values():
        parts[part(twin.cls)].append(twin)
    files = {"__init__.py": '"""Blocking twins of the async classes."""\n'}
    for name, members in parts.items():
        needed = sorted(set().union(*(twin.imports for twin in members)))
        sources = [HEADER.format(name), "\n".join(needed), *(twin.source for twin in members)]
        files[f"{name}.py"] = "\n\n".join(sources) + "\n"
    return files


def main():
    files = generate()
    for stale in FOLDER.glob("*.py"):
        if stale.name not in files:
            stale.unlink()
    for name, source in files.items():
        (FOLDER / name).write_text(source, encoding="utf-8")
    for command in (["check", "--select=I", "--fix"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", *command, "-q", FOLDER], check=True)


if __name__ == "__main__":
    main()
