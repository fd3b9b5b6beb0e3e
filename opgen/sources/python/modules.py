"""What a name in a Python file stands for, across the files that are read. Nothing is imported."""

from __future__ import annotations

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from opgen.sources.python.syntax import Function, Placed, dotted, parameters, parse, span_of
from opgen.sources.text import SourceFile, Span

# Their names keep their usual meaning, even in a tree that holds their source.
_LIBRARIES = ("torch", "triton", "typing", "functools")
_MAX_STEPS = 16
# `--fix` reads the files again after each repair, and only those that it edited are new.
_PARSED = WeakKeyDictionary[SourceFile, tuple[ast.Module, str | None]]()


class DottedName(NamedTuple):
    """A dotted name, and how many leading dots it has."""

    name: str
    level: int = 0


class Defined(NamedTuple):
    """A function, a class or an assigned expression, and the scope in which it stands.

    `node` is None for a name whose value is not spelt out, such as a loop's variable.
    """

    scope: LexicalScope
    node: ast.AST | None


# A string is the dotted name of a module, or of something that is not in the files.
Meaning = Defined | str


@dataclass(eq=False)
class LexicalScope:
    """The names that a module, a class or a function binds."""

    module: SourceModule
    node: ast.Module | ast.ClassDef | Function
    parent: LexicalScope | None = None
    _inner: dict[ast.AST, LexicalScope] = field(default_factory=dict)

    def inner(self, node: ast.ClassDef | Function) -> LexicalScope:
        if node not in self._inner:
            self._inner[node] = LexicalScope(self.module, node, self)
        return self._inner[node]

    def span(self, node: Placed) -> Span:
        return span_of(self.module.file, node)

    @cached_property
    def bindings(self) -> dict[str, list[ast.AST | DottedName | None]]:
        bindings = defaultdict(list)
        for name, value in _bindings(self.node, self.module.file):
            bindings[name].append(value)
        return dict(bindings)

    def resolve(self, node: ast.AST | None) -> Meaning | None:
        """What an expression stands for, if it is only one thing."""
        meanings = self.meanings(node)
        return meanings[0] if len(meanings) == 1 else None

    def meanings(self, node: ast.AST | None) -> list[Meaning]:
        """All that a dotted name may stand for. Any other expression stands for itself."""
        name = dotted(node)
        if not name:
            return [Defined(self, node)]
        return list(dict.fromkeys(self._look_up(name.split("."), iter(range(_MAX_STEPS)))))

    def _look_up(self, names: list[str], steps: Iterator[int]) -> Iterator[Meaning]:
        """Follow a dotted name.

        `steps` runs out, which ends a cycle of imports or of assignments.
        """
        scope = self
        while names[0] not in scope.bindings and scope.parent:
            scope = scope.parent
            while isinstance(scope.node, ast.ClassDef) and scope.parent:
                scope = scope.parent
        bindings = scope.bindings.get(names[0])
        if bindings is None:
            yield from scope._from_star_imports(names, steps) or [".".join(names)]
        for value in bindings or ():
            if next(steps, None) is None:
                yield Defined(scope, None)
                return
            if isinstance(value, DottedName):
                yield from scope._imported([*value.name.split("."), *names[1:]], value.level, steps)
            elif (alias := dotted(value)) and not (alias.endswith(".apply") and len(names) == 1):
                yield from scope._look_up([*alias.split("."), *names[1:]], steps)
            elif len(names) == 1:
                yield Defined(scope, value)
            elif isinstance(value, ast.ClassDef) and names[1] in scope.inner(value).bindings:
                yield from scope.inner(value)._look_up(names[1:], steps)
            else:
                yield Defined(scope, value if isinstance(value, ast.arg) else None)

    def _from_star_imports(self, names: list[str], steps: Iterator[int]) -> list[Meaning]:
        for star in self.bindings.get("*", ()):
            if isinstance(star, DottedName) and next(steps, None) is not None:
                found = self._imported([*star.name.split(".")[:-1], *names], star.level, steps)
                unbound = ".".join(names)
                if bound := [m for m in found if not (isinstance(m, str) and m.endswith(unbound))]:
                    return bound
        return []

    def _imported(self, names: list[str], level: int, steps: Iterator[int]) -> Iterator[Meaning]:
        if level or names[0] not in _LIBRARIES:
            for length in range(len(names) - 1, -1 if level else 0, -1):
                if module := self.module.imported(names[:length], level):
                    if module is not self.module or length < len(names) - 1:
                        yield from module.scope._look_up(names[length:], steps)
                        return
                    break
        yield ".".join(names)


class SourceModule:
    """One file, which is parsed when it is first needed."""

    def __init__(self, file: SourceFile, modules: Modules) -> None:
        self.file, self.modules, self.path = file, modules, os.path.abspath(file.path)

    @cached_property
    def parsed(self) -> tuple[ast.Module, str | None]:
        if self.file not in _PARSED:
            _PARSED[self.file] = parse(self.file)
        return _PARSED[self.file]

    @property
    def is_parsed(self) -> bool:
        return self.file in _PARSED

    @cached_property
    def scope(self) -> LexicalScope:
        return LexicalScope(self, self.parsed[0])

    @property
    def name(self) -> str:
        """The dotted name, from the outermost package round the file, whichever files are read."""
        path, count = Path(self.path), 0
        # A folder with no `__init__.py` counts if it lies in a package.
        for index, folder in enumerate(path.parents):
            if not folder.name.isidentifier():
                break
            if os.path.exists(folder / "__init__.py"):
                count = index + 1
            elif count:
                break
        names = [*path.parent.parts[len(path.parent.parts) - count :], path.stem]
        return ".".join(names).removesuffix(".__init__")

    def imported(self, names: list[str], level: int) -> SourceModule | None:
        """The module that this one gets by that name. Of several, it is the nearest."""
        if level:
            folder = os.path.normpath(os.path.join(self.path, *[os.pardir] * level))
            return self.modules.by_path.get(os.path.join(folder, *names))
        suffix, by_path = os.path.join(os.sep, *names), self.modules.by_path
        paths = [
            path
            for path in self.modules.by_name.get(names[-1], ())
            if path.endswith(suffix) and path.removesuffix(suffix) not in self.modules.packages
        ]
        nearest = max(paths, key=lambda p: len(os.path.commonpath([p, self.path])), default="")
        return by_path.get(nearest)


class Modules:
    """The Python files that are read together, by their paths without `.py` and `__init__`."""

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.all = [SourceModule(file, self) for file in files]
        self.by_path: dict[str, SourceModule] = {}
        self.by_name: defaultdict[str, list[str]] = defaultdict(list)
        self.packages: set[str] = set()
        for module in self.all:
            path = module.path[: -len(".py")]
            if os.path.basename(path) == "__init__":
                path = os.path.dirname(path)
                self.packages.add(path)
            self.by_path[path] = module
            self.by_name[os.path.basename(path)].append(path)


def _bindings(
    node: ast.Module | ast.ClassDef | Function, file: SourceFile
) -> Iterator[tuple[str, ast.AST | DottedName | None]]:
    if isinstance(node, Function):
        starred = filter(None, (node.args.vararg, node.args.kwarg))
        yield from ((arg.arg, arg) for arg in (*(arg for arg, _ in parameters(node)), *starred))
    elif isinstance(node, ast.Module) and "global " in file.text:
        for names in re.findall(r"global (\w+(?:, *\w+)*) *[\r\n#]", file.text):
            yield from ((name.strip(), None) for name in names.split(","))
    pending: list[ast.AST] = list(reversed(node.body))
    while pending:
        match statement := pending.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                if not any(dotted(d).endswith("overload") for d in statement.decorator_list):
                    yield statement.name, statement
                continue
            case ast.Import(aliases):
                for alias in aliases:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield alias.asname or name, DottedName(name)
            case ast.ImportFrom(module, aliases, level):
                prefix = f"{module}." if module else ""
                yield from (
                    (a.asname or a.name, DottedName(prefix + a.name, level)) for a in aliases
                )
            case ast.Assign(targets, value):
                for target in targets:
                    yield from _targets(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                yield from _targets(target, value)
            case ast.AugAssign(target) | ast.For(target) | ast.AsyncFor(target):
                yield from _targets(target, None)
            case ast.With(items):
                for item in items:
                    yield from _targets(item.optional_vars, item.context_expr)
        for block in ("finalbody", "orelse", "handlers", "cases", "body"):
            pending += reversed(getattr(statement, block, ()))


def _targets(
    target: ast.expr | None, value: ast.expr | None
) -> Iterator[tuple[str, ast.expr | None]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _targets(item.value if isinstance(item, ast.Starred) else item, None)
