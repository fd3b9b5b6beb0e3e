"""A stand-alone script that ends in an `assert`, which fails while the kernel is at fault."""

import ast
import builtins
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from keyword import iskeyword
from textwrap import indent
from typing import NamedTuple

from opgen.backends.dialects import Dialect
from opgen.inputs.case import Case, Place
from opgen.repro.source import source_of
from opgen.schema.model import Schema
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee

# The variables that assertions may use. An argument of such a name gets a trailing underscore.
_VARIABLES = frozenset(
    {"result", "before", "expected", "actual", "first", "buffer", "part", "call", "error", "byte"}
    | {"shared", "private", "memory", "returned", "mappings", "outcomes", "child", "processes"}
    | {"forward", "backward", "nudge", "leaves", "incoming", "produced"}
)
_MODULES = {name: f"import {name}" for name in ("copy", "multiprocessing", "resource", "warnings")}
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")


class Script:
    """A reproducer in the making, for one case of an op. Detectors add its statements.

    With `takes_withheld`, its calls give the result that a `custom_op` raises in place of.
    """

    def __init__(self, op: LoadedOp, case: Case, seed: int, takes_withheld: bool = False) -> None:
        self.op, self.case, self.seed, self.dialect = op, case, seed, op.backend.dialect
        self._takes_withheld = takes_withheld
        self._lines: list[str] = []
        self._imports = list(self.dialect.imports)
        self._definitions: list[str] = []
        self._names: dict[Callee, str] = {}
        self._library = _library(self.dialect.helpers)
        sources = (*self._imports, *(line for callee in op.callees for line in callee.imports))
        bound = re.findall(r"(?:import|as|def|class) (\w+)", "\n".join(sources))
        used = set(dir(builtins)) - {"input"}
        self._taken = _VARIABLES.union(used, bound, *self._library)

    def add(self, *lines: str) -> None:
        self._lines += lines

    def block(self, head: str, *body: str) -> None:
        self.add(head, *(indent(line, "    ") for line in body))

    def claim(self, condition: str, complaint: str) -> None:
        self.add(f"assert {condition}, {complaint!r}")

    def variable(self, name: str) -> str:
        return f"{name}_" if name in self._taken or iskeyword(name) else name

    def at(self, place: Place, result: str = "result") -> str:
        root = self.variable(place.name) if place.name else result
        return root + "".join(f"[{index}]" for index in place.path)

    def inputs(
        self, case: Case | None = None, dialect: Dialect | None = None, zeroed: Iterable[str] = ()
    ) -> list[str]:
        """Statements that make the arguments anew. Those `zeroed` have zeros in their guards."""
        dialect = dialect or self.dialect
        return [
            f"{self.variable(name)} = {source_of(value, name, self.seed, dialect, name in zeroed)}"
            for name, value in (self.case if case is None else case).items()
        ]

    def arguments(self, schema: Schema | None = None) -> str:
        """The arguments of a call, as they stand between its brackets."""

        def passed(name: str) -> str:
            return self.variable(name) if name in self.case else "None"

        arguments = (schema or self.op.schema).arguments
        parts = [passed(a.name) for a in arguments if not a.keyword_only]
        for name in (a.name for a in arguments if a.keyword_only):
            is_reserved = iskeyword(name)
            parts += [
                f"**{{{name!r}: {passed(name)}}}" if is_reserved else f"{name}={passed(name)}"
            ]
        return ", ".join(parts)

    def call(self, callee: Callee | None = None, schema: Schema | None = None) -> str:
        """An expression that calls the op, or another callee, on the script's arguments."""
        call = f"{self.function(callee)}({self.arguments(schema)})"
        is_withheld = self._takes_withheld and (callee or self.op.callee).withholds
        return f"returned_by(lambda: {call})" if is_withheld else call

    def function(self, callee: Callee | None = None) -> str:
        callee = callee or self.op.callee
        if callee not in self._names:
            self._imports += [source for source in callee.imports if not _defines(source)]
            definitions = [source.rstrip() for source in callee.imports if _defines(source)]
            self._names[callee] = callee.expression
            if definitions and not callee.expression.isidentifier():
                # The next callee's definitions may take the same names.
                self._names[callee] = f"form_{len(self._names)}"
                definitions.append(f"{self._names[callee]} = {callee.expression}")
            self._definitions += definitions
        return self._names[callee]

    def text(self, title: str, context: str | None = None) -> str:
        body = "\n".join(self._lines)
        if context:
            body = f"with {context}:\n{indent(body, '    ')}"
        functions, modules = (
            self._library.functions,
            {**self._library.modules, **self.dialect.needs},
        )
        names = list(dict.fromkeys(_NAME.findall("\n".join((*self._definitions, body)))))
        for name in names:  # It grows by what each helper names in turn.
            names += (
                n for n in dict.fromkeys(_NAME.findall(functions.get(name, ""))) if n not in names
            )
        imports = (*sorted(modules[name] for name in names if name in modules), *self._imports)
        head = f"# {' '.join(title.split())}\n" + "\n".join(dict.fromkeys(imports))
        helpers = (source for name, source in functions.items() if name in names)
        return "\n\n\n".join([head, *helpers, *self._definitions, body]) + "\n"


class _Library(NamedTuple):
    """The source of each helper, and the statement that imports each module that one may name."""

    functions: dict[str, str]
    modules: dict[str, str]


@cache
def _library(helpers: tuple[str, ...]) -> _Library:
    library = _Library({}, dict(_MODULES))
    for module in helpers:
        text = files("opgen.repro.helpers").joinpath(f"{module}.py").read_text("utf-8")
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import):
                library.modules[node.names[0].asname or node.names[0].name] = ast.unparse(node)
            elif isinstance(node, ast.FunctionDef):
                library.functions[node.name] = ast.unparse(_without_annotations(node))
    return library


def _without_annotations(function: ast.FunctionDef) -> ast.FunctionDef:
    for node in ast.walk(function):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Name("object")
    return function


def _defines(source: str) -> bool:
    return bool(re.search(r"^(def|class) ", source, re.MULTILINE))
