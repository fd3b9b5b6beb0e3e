"""Reads an entry's `derivatives:`. A formula is parsed and matched to an op, never evaluated."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from opgen.codegen import declaration
from opgen.runtime.arrays import leaves, map_leaves
from opgen.runtime.derivatives import Gradient, Input, Output, Term, outputs_of
from opgen.runtime.operator import is_selectable
from opgen.runtime.parameters import MISMATCH, Parameter, Result, python_names, result_name
from opgen.runtime.signature import Misfit, Signature
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import Span
from opgen.sources.yaml.entry import comma_separated
from opgen.sources.yaml.tree import Node, Scalar, Table

MAX_FORMULA_LENGTH = 4096
_MAX_QUOTED_LENGTH = 200

_EXAMPLE = "as in `self: f_backward(grad, self)`"
# The types, other than its own, that a number may be passed as.
_WIDENINGS = {
    "int": {"SymInt", "float", "Scalar"},
    "SymInt": {"int", "float", "Scalar"},
    "bool": {"SymBool", "Scalar"},
    "SymBool": {"bool", "Scalar"},
    "float": {"Scalar"},
    "complex": {"Scalar"},
}


class FormulaError(Exception):
    """A formula, or the table that holds it, is wrong at `span`."""

    def __init__(self, message: str, span: Span) -> None:
        super().__init__(message)
        self.message, self.span = message, span


@dataclass(frozen=True)
class Derivative:
    """One line of `derivatives:`. Its first three fields are those of the runtime's `Formula`."""

    inputs: tuple[str, ...]
    callee: Op
    arguments: dict[str, Any]
    span: Span


def derivatives(op: Op, registry: Registry) -> list[Derivative]:
    """The formulas of a declared op. It raises the first fault."""
    found = []
    for item in read_derivatives(op, registry):
        if isinstance(item, FormulaError):
            raise item
        found.append(item)
    return found


def read_derivatives(op: Op, registry: Registry) -> Iterator[Derivative | FormulaError]:
    entry = op.entry
    if entry is None or "derivatives" not in entry.table.keys:
        return
    table = entry.table.values["derivatives"]
    if not isinstance(table, Table) or not table.keys:
        span = entry.span(entry.table.keys["derivatives"])
        yield FormulaError(f"`derivatives` must map arguments to formulas, {_EXAMPLE}", span)
        return
    reader = _Reader(op, registry, table)
    for key in table.keys:
        try:
            yield reader.read(key)
        except FormulaError as error:
            yield error


@dataclass(frozen=True)
class _Name:
    """What a name in a formula stands for, and its type."""

    term: Term
    value: Parameter | Result


class _Reader:
    def __init__(self, op: Op, registry: Registry, table: Table) -> None:
        assert op.entry
        self.op, self.entry, self.table = op, op.entry, table
        self.ops = _ops_by_name(registry)
        self.parameters = {p.name: p for p in declaration.parameters(op.schema)}
        self.names = self._scope()
        self.seen: set[str] = set()

    def _scope(self) -> dict[str, _Name]:
        """The names that a formula may use. An argument hides a result, and that a gradient."""
        results = declaration.results(self.op.schema)
        outputs = outputs_of([*self.parameters.values()], results)
        with_formula = {name for key in self.table.keys for name in comma_separated(key)}
        grads: dict[str, _Name] = {}
        values: dict[str, _Name] = {}
        arguments = {name: _Name(Input(name), p) for name, p in self.parameters.items()}
        for index, output in enumerate(outputs):
            value, gradient = _Name(Output(index), output), _Name(Gradient(index), output)
            if output.is_tensor:
                grads.setdefault("grad", gradient)
            if index < len(results):
                name = output.name or result_name(index, len(results))
                values[name] = value
                if output.is_tensor:
                    grads[f"grad_{name}"] = gradient
            if output.alias and (written := self.parameters[output.alias]).written:
                values[f"{written.name}_out"], grads[f"grad_{written.name}"] = value, gradient
                # As in derivatives.yaml, the op's state or destination is read after the call.
                is_input = index < len(results) or written.name in with_formula
                if written.destination or not is_input:
                    arguments[written.name] = value
        names = grads | values | arguments
        return {spelled: names[name] for name, spelled in python_names(names).items()}

    def read(self, key: str) -> Derivative:
        inputs = self._inputs(key)
        node = self.table.values[key]
        span = self.entry.span(node if node.end > node.start else self.table.keys[key])
        call = _parse(node, span)
        args = [self._argument(item, span) for item in call.args]
        kwargs = {str(item.arg): self._argument(item.value, span) for item in call.keywords}
        misfits = []
        for callee in self._candidates(ast.unparse(call.func), span):
            arguments = self._match(callee, inputs, args, kwargs)
            if not isinstance(arguments, Misfit):
                self._refuse_hidden_grad(call, arguments, span)
                return Derivative(inputs, callee, arguments, span)
            misfits.append((arguments.progress, f"`{callee.schema.full_name}` {arguments.reason}"))
        raise FormulaError(max(misfits, key=lambda misfit: misfit[0])[1], span)

    def _inputs(self, key: str) -> tuple[str, ...]:
        span, names = self.entry.span(self.table.keys[key]), comma_separated(key)
        if not names:
            raise FormulaError(f"a formula needs the argument that it is for, {_EXAMPLE}", span)
        for name in names:
            parameter = self.parameters.get(name)
            if parameter is None:
                hint = did_you_mean(name, self.parameters)
                raise FormulaError(f"the op has no argument `{name}`{hint}", span)
            if not parameter.is_tensor or parameter.destination:
                why = "only receives a result" if parameter.destination else "is not a tensor"
                raise FormulaError(f"`{name}` {why}, so it has no gradient", span)
            if name in self.seen:
                raise FormulaError(f"`{name}` has two formulas", span)
            self.seen.add(name)
        return names

    def _argument(self, node: ast.expr, span: Span, *, nested: bool = False) -> Any:
        match node:
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Name(id=name):
                hint = did_you_mean(name, self.names) or f"; it has {', '.join(self.names)}"
                raise FormulaError(f"the op has no `{name}`{hint}", span)
            case ast.List(elts=items) | ast.Tuple(elts=items) if not nested:
                return [self._argument(item, span, nested=True) for item in items]
            case ast.Constant(value=None | int() | float() | complex() | str() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex() as number)):
                return -number
        text = "an expression" if len(span.text) > _MAX_QUOTED_LENGTH else f"`{ast.unparse(node)}`"
        raise FormulaError(f"{text} is neither a name nor a literal: compute it in the op", span)

    def _candidates(self, called: str, span: Span) -> list[Op]:
        name, _, overload = called.partition(".")
        family = self.ops.get(name, [])
        if not family:
            raise FormulaError(
                f"the registry has no op `{name}`{did_you_mean(name, self.ops)}", span
            )
        if overload:
            found = [op for op in family if (op.schema.overload or "default") == overload]
        else:
            found = [op for op in family if is_selectable(op.schema.overload)]
        if not found:
            known = ", ".join(op.schema.overload or "default" for op in family)
            raise FormulaError(f"`{called}` names no overload; `{name}` has {known}", span)
        return found

    def _match(
        self, callee: Op, inputs: tuple[str, ...], args: list[Any], kwargs: dict[str, Any]
    ) -> dict[str, Any] | Misfit:
        """The arguments by name, if the call fits this overload and it returns the gradients."""
        parameters = declaration.parameters(callee.schema)
        given = Signature(parameters).assign(args, kwargs)
        if isinstance(given, Misfit):
            return given
        arguments = {}
        for position, p in enumerate(parameters):
            if p.name in given:
                arguments[p.name] = _as_argument(given[p.name], p)
                if arguments[p.name] is MISMATCH:
                    return Misfit(f"takes `{p.type} {p.name}`, and is given another type", position)
        results, last = declaration.results(callee.schema), len(parameters)
        if callee.schema.written:
            return Misfit(
                f"writes `{callee.schema.written[0].name}`, which a formula may not", last
            )
        if len(results) != len(inputs):
            return Misfit(f"has {len(results)} result(s), for {len(inputs)} gradient(s)", last)
        for name, result in zip(inputs, results, strict=True):
            if not _fits(result, self.parameters[name]):
                return Misfit(f"returns `{result.type}` as the gradient of `{name}`", last)
        return arguments

    def _refuse_hidden_grad(self, call: ast.Call, arguments: dict[str, Any], span: Span) -> None:
        used = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
        has_gradient = any(isinstance(term, Gradient) for term in leaves([*arguments.values()]))
        if "grad" in used and not has_gradient:
            others = [n for n, name in self.names.items() if isinstance(name.term, Gradient)]
            advice = f"; the incoming gradient is `{others[0]}`" if others else ""
            raise FormulaError(f"`grad` is the op's own argument or result here{advice}", span)


def _parse(node: Node, span: Span) -> ast.Call:
    text = " ".join(node.value.split("\n")).strip() if isinstance(node, Scalar) else ""
    if len(text) > MAX_FORMULA_LENGTH:
        raise FormulaError(f"a formula is limited to {MAX_FORMULA_LENGTH} characters", span)
    try:
        call = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        call = None
    match call:
        case ast.Call(func=ast.Name() | ast.Attribute(value=ast.Name()), keywords=keywords):
            names = [keyword.arg for keyword in keywords]
            if None not in names and len(set(names)) == len(names):
                return call
    raise FormulaError(f"a formula must be one call of an op of the registry, {_EXAMPLE}", span)


def _as_argument(given: Any, parameter: Parameter) -> Any:
    """The term or literal to pass for a parameter, or MISMATCH."""
    if isinstance(given, _Name):
        return given.term if _fits(given.value, parameter) else MISMATCH
    if not any(isinstance(leaf, _Name) for leaf in leaves(given)):
        return parameter.convert(given, True)
    item = Parameter(parameter.name, parameter.type.partition("[")[0])
    items = map_leaves(lambda leaf: _as_argument(leaf, item), given)
    return items if parameter.is_list and all(i is not MISMATCH for i in items) else MISMATCH


def _fits(value: Parameter | Result, parameter: Parameter) -> bool:
    """Whether a value of this type may be passed for the parameter.

    An optional fits where none is allowed, since a formula may be for that optional alone.
    """
    given = Parameter("", value.type)
    elements = {given.element, *_WIDENINGS.get(given.element, ())}
    return given.is_list == parameter.is_list and parameter.element in elements


@lru_cache(maxsize=1)
def _ops_by_name(registry: Registry) -> dict[str, list[Op]]:
    found = defaultdict(list)
    for op in (*registry.ops, *registry.derived):
        found[python_names([op.schema.name])[op.schema.name]].append(op)
    return dict(found)
