"""Spell a case as Python source."""

import re
from collections.abc import Iterable
from keyword import iskeyword
from math import isfinite, prod
from textwrap import indent

import numpy as np

from opgen.backends.base import Dialect
from opgen.probe import fills, layouts
from opgen.probe.build import fill_seed
from opgen.probe.case import SOURCE, Case, Place, TensorSpec, Token, Value, is_list
from opgen.schema.model import Schema
from opgen.targets.binding import Callee

_MODULES = ("mmap", "multiprocessing", "resource", "tempfile")

# Names that scripts use for themselves, besides those of their helpers and imports.
_TAKEN = frozenset(
    {"result", "before", "expected", "actual", "first", "arguments", "buffer", "part", "call"}
    | {"np", "shared", "private", "image", "fake", "returned", "mappings", "watched", *_MODULES}
    | {"float", "map", "complex", "list", "bytes", "len", "any", "all", "range", "getattr"}
    | {"outcomes", "set"}
)
_LONGEST_NESTED = 128


class Script:
    """A stand-alone script, written statement by statement."""

    def __init__(self, dialect: Dialect, seed: int, callees: Iterable[Callee]) -> None:
        self.dialect, self.seed = dialect, seed
        self.lines: list[str] = []
        self._imports = list(dialect.imports)
        self._definitions: list[str] = []
        self._names: dict[Callee, str] = {}
        for callee in dict.fromkeys(callees):
            self._declare(callee)
        imported = (re.split(r"[ .]", line.rpartition("import ")[2]) for line in self._imports)
        self._taken = _TAKEN.union(dialect.helpers, self._names.values(), *imported)

    def _declare(self, callee: Callee) -> None:
        self._imports += [source for source in callee.imports if not _defines(source)]
        definitions = [source.rstrip() for source in callee.imports if _defines(source)]
        self._names[callee] = callee.expression
        if definitions and not callee.expression.isidentifier():
            # The next callee's definitions may take the same names.
            self._names[callee] = f"form_{len(self._names)}"
            definitions.append(f"{self._names[callee]} = {callee.expression}")
        self._definitions += definitions

    def add(self, *lines: str) -> None:
        self.lines += lines

    def variable(self, name: str) -> str:
        return f"{name}_" if name in self._taken or iskeyword(name) else name

    def at(self, place: Place, result: str = "result") -> str:
        root = self.variable(place.name) if place.name else result
        return root + "".join(f"[{index}]" for index in place.path)

    def assignments(self, case: Case, dialect: Dialect | None = None) -> list[str]:
        return [
            f"{self.variable(name)} = {self._value(value, name, (), dialect or self.dialect)}"
            for name, value in case.items()
        ]

    def call(self, callee: Callee, schema: Schema, case: Case) -> str:
        def passed(name: str) -> str:
            return self.variable(name) if name in case else "None"

        parts = [passed(a.name) for a in schema.arguments if not a.keyword_only]
        for name in (a.name for a in schema.arguments if a.keyword_only):
            parts.append(
                f"**{{{name!r}: {passed(name)}}}" if iskeyword(name) else f"{name}={passed(name)}"
            )
        return f"{self._names[callee]}({', '.join(parts)})"

    def text(self, title: str, context: str | None = None) -> str:
        body = "\n".join(self.lines)
        if context:
            body = f"with {context}:\n{indent(body, '    ')}"
        helpers = [
            s for name, s in self.dialect.helpers.items() if re.search(rf"\b{name}[(,]", body)
        ]
        if any("whole_buffer(" in source for source in helpers):
            helpers.insert(0, self.dialect.helpers["whole_buffer"])
        imports = [f"import {name}" for name in _MODULES if re.search(rf"\b{name}\.", body)]
        imports += ["import numpy as np"] * bool(re.search(r"\bnp\.", body))
        imports += self._imports
        head = f"# {' '.join(title.split())}\n" + "\n".join(dict.fromkeys(imports))
        return (
            "\n\n\n".join(
                [head, *map(str.rstrip, dict.fromkeys(helpers)), *self._definitions, body]
            )
            + "\n"
        )

    def _value(self, value: Value, name: str, path: tuple[int, ...], dialect: Dialect) -> str:
        if isinstance(value, TensorSpec):
            tensor = self._tensor(value, fill_seed(self.seed, name, path), dialect)
            return dialect.forms.get(value.form, "{}").format(tensor)
        if isinstance(value, Token):
            return (
                value.name
                if value.kind == SOURCE
                else dialect.constants[value.kind].format(value.name)
            )
        if is_list(value):
            items = (self._value(item, name, (*path, i), dialect) for i, item in enumerate(value))
            return f"[{', '.join(items)}]"
        return _literal(value)

    def _tensor(self, spec: TensorSpec, seed: int, dialect: Dialect) -> str:
        stored, strides, offset, size = layouts.place(spec.shape, spec.layout)
        period, count = fills.period(spec.fill, stored, spec.dtype, seed), prod(stored)
        if 0 < count <= _LONGEST_NESTED:
            values, reshape = _literal(np.resize(period, stored).tolist()), ""
        else:
            values, reshape = _literal(period[:count].tolist()), f".reshape({list(stored)})"
            if count > len(period):
                values = f"({values} * {count // len(period) + 1})[:{count}]"
        source = dialect.tensor.format(values=values, dtype=spec.dtype) + reshape
        if spec.layout not in layouts.UNGUARDED:
            source = f"strided({source}, {list(strides)}, {offset}, {size})"
        if stored != spec.shape:
            source = dialect.expand.format(tensor=source, shape=list(spec.shape))
        return source


def _defines(source: str) -> bool:
    return bool(re.search(r"^(def|class) ", source, re.MULTILINE))


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    return f'float("{value}")' if isinstance(value, float) and not isfinite(value) else repr(value)
