"""Turn what a Python statement registers into ops, each placed in the statement's file."""

import ast
import re
from dataclasses import dataclass
from typing import NamedTuple

from opgen.sources.contents import Contents, Extent, Problem
from opgen.sources.op import BuildSite, Decorator, Op, qualified
from opgen.sources.python.evaluator import function_of
from opgen.sources.python.hints import (
    UnknownHintError,
    inferred_schema,
    unstated_defaults,
    why_not_written,
)
from opgen.sources.python.modules import LexicalScope
from opgen.sources.python.registrations import Kernel, Registration
from opgen.sources.python.syntax import Function, name_of, parameters, placed
from opgen.sources.python.values import (
    UNKNOWN,
    Display,
    External,
    Inferred,
    LibraryValue,
    Value,
    sliced,
)
from opgen.sources.text import Literal, Span


class PythonKernel(NamedTuple):
    """A function that implements an op. The op is given itself, by name, or by another kernel."""

    op: Op | str | Function
    scope: LexicalScope
    function: Function


class Statement(NamedTuple):
    """A call or a decorator that may register ops. `block` names the statements round it."""

    node: ast.expr
    scope: LexicalScope
    block: str
    decorated: Function | None = None

    @property
    def span(self) -> Span:
        return self.scope.span(self.node)

    @property
    def extent(self) -> Span:
        """A waiver may stand anywhere in the header of a decorated function."""
        return _header(self.scope, self.decorated) if self.decorated else self.span


@dataclass
class Declarations:
    """Adds the ops and kernels that a file registers to its contents.

    `namespace` is for the ops whose library has no known one.
    """

    contents: Contents
    namespace: str

    def declare(self, found: Registration, statement: Statement, keyword: str) -> bool:
        """Add the op, and say whether its schema is known. `keyword` names the written list."""
        literal = found.schema
        if isinstance(literal, Inferred):
            found = found._replace(function=literal.function, mutates_args=literal.mutates_args)
            literal = self._infer(literal, statement, found.reaches_torch)
        if not isinstance(literal, Literal):
            return False
        namespace = found.library.namespace if isinstance(found.library, LibraryValue) else ""
        if (prefix := re.match(r"(\w+)::\w", literal.value)) and not _is_spelt(literal, prefix[0]):
            namespace, literal = prefix[1], sliced(literal, prefix.end() - 1)
        # An op whose library is unknown is compared only with those of the same variable.
        is_placed = namespace or "::" in literal.value.partition("(")[0]
        site = BuildSite("" if is_placed else f"{literal.file.path}:{found.owner}", statement.block)
        ops, function = self.contents.ops, function_of(found.function)
        count = len(ops)
        name = self.contents.declare(
            literal,
            namespace or self.namespace,
            statement.extent,
            tags=_tags(found.tags),
            site=site,
            decorator=self._decorator(found, statement, keyword),
        )
        if function and statement.decorated and not parameters(function[1]):
            function = statement.scope, statement.decorated  # The wrapper only passes calls on.
        if function and len(ops) > count:
            self.contents.python_kernels.append(PythonKernel(ops[-1], *function))
            if function[0].module.file is literal.file and not statement.decorated:
                self.contents.extents.append(Extent(name, _header(*function)))
        return True

    def implement(self, kernel: Kernel) -> None:
        function, custom_op = function_of(kernel.function), function_of(kernel.op)
        assert function
        if custom_op:
            self.contents.python_kernels.append(PythonKernel(custom_op[1], *function))
        elif isinstance(kernel.op, Literal):
            namespace = kernel.library.namespace if isinstance(kernel.library, LibraryValue) else ""
            name = kernel.op.value
            name = name if "::" in name else qualified(namespace or self.namespace, name)
            self.contents.python_kernels.append(PythonKernel(name, *function))

    def _infer(self, schema: Inferred, statement: Statement, reaches_torch: bool) -> Literal | None:
        """The schema that torch would infer from the type hints, or None if it is not known."""
        if not (found := function_of(schema.function)):
            return None
        (scope, function), name = found, schema.name
        if name is None:
            name = name_of(scope.module.file, function)
            name = name if name.file is self.contents.file else placed(name.value, statement.span)
        if not (isinstance(name, Literal) and name.value):
            return None
        try:
            written = _written(schema.mutates_args)
            for each in written or ():
                if objection := why_not_written(each.value, function, scope):
                    if not reaches_torch:
                        return None
                    message = f"mutates_args names `{each.value}`, which {objection}"
                    problem = Problem("invalid-schema", message, each.span(), name.value)
                    self.contents.problems.append(problem)
            names = None if written is None else [each.value for each in written]
            return inferred_schema(name, function, scope, names, _tags(schema.tags))
        except UnknownHintError:
            return None

    def _decorator(
        self, found: Registration, statement: Statement, keyword: str
    ) -> Decorator | None:
        if found.mutates_args is UNKNOWN:
            return None
        function = function_of(found.function)
        has_autograd = function is not None and function[1].name in self.contents.with_autograd
        span, insertion = _place_of_mutates_args(statement, found.mutates_args, keyword)
        is_inferred = isinstance(found.schema, Inferred)
        unstated = unstated_defaults(function[1], function[0]) if function and is_inferred else ()
        return Decorator(span, is_inferred, has_autograd, insertion, frozenset(unstated))


def _place_of_mutates_args(statement: Statement, value: Value, keyword: str) -> tuple[Span, str]:
    """Where the statement lists the written arguments.

    If it does not, the span is the empty one at which to add them, with the text to put there.
    """
    call, scope = statement.node, statement.scope
    while isinstance(call, ast.Call) and isinstance(call.func, ast.Call):
        call = call.func
    for given in call.keywords if isinstance(call, ast.Call) else ():
        if given.arg == keyword or "mutat" in (given.arg or ""):
            return scope.span(given.value), ""
    if isinstance(value, Display) and value.span and statement.span.holds(value.span):
        return value.span, ""
    if not isinstance(call, ast.Call):
        at, insertion = scope.span(call).end, f"({keyword}={{}})"
    elif arguments := [*call.args, *(given.value for given in call.keywords)]:
        at, insertion = max(scope.span(node).end for node in arguments), f", {keyword}={{}}"
    else:
        at, insertion = scope.span(call).end - 1, f"{keyword}={{}}"
    return Span(scope.module.file, at, at), insertion


def _written(mutates_args: Value) -> list[Literal] | None:
    """The names of the written arguments, or None for all of them."""
    if isinstance(mutates_args, Literal) and mutates_args.value == "unknown":
        return None
    items = Display() if mutates_args is None else mutates_args
    if not isinstance(items, Display):
        raise UnknownHintError
    names = [name for name in items.values if isinstance(name, Literal)]
    if len(names) < len(items.values):
        raise UnknownHintError
    return names


def _is_spelt(literal: Literal, prefix: str) -> bool:
    """Whether the prefix stands in one piece in the file, and so is where a finding belongs."""
    return literal.span(0, len(prefix)).text == prefix


def _header(scope: LexicalScope, function: Function) -> Span:
    """The span from a function's first decorator to the end of its parameters."""
    start = scope.span(next(iter(function.decorator_list), function)).start
    return Span(scope.module.file, start, scope.span(function.returns or function.body[0]).start)


def _tags(value: Value) -> frozenset[str]:
    values = value.values if isinstance(value, Display) else [value]
    names = (each.name.split(".") for each in values if isinstance(each, External))
    return frozenset(name[-1] for name in names if name[-2:-1] == ["Tag"])
