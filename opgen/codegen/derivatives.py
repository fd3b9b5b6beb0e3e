"""Reads an entry's `derivatives:` and `output_differentiability:`."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from opgen.codegen import declaration, expressions
from opgen.codegen.expressions import ExpressionError, FormulaScope, Typed
from opgen.runtime.derivatives import IDENTITY, Call, Formula, Gradient, Input, Output, outputs_of
from opgen.runtime.parameters import python_names, result_name
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import Span
from opgen.sources.yaml.entry import comma_separated
from opgen.sources.yaml.tree import Scalar, Table

_MARKS, _NO_GRADIENT = "output_differentiability", "non_differentiable"
_EXAMPLE = "as in `self: f_backward(grad, self)`"


class FormulaError(Exception):
    """A formula, a mark, or the table that holds them, is wrong at `span`."""

    def __init__(self, message: str, span: Span) -> None:
        super().__init__(message)
        self.message, self.span = message, span


@dataclass(frozen=True)
class Derivative:
    """One formula. Its calls are of the registry's `Op`s, where a `Formula`'s are of operators."""

    inputs: tuple[str, ...]
    call: Call

    @property
    def callees(self) -> list[Op]:
        return [call.op for call in self.call.walk() if isinstance(call.op, Op)]


@dataclass
class Derivatives:
    """All that an entry says of its gradients, and the faults in that."""

    formulas: list[Derivative] = field(default_factory=list)
    non_differentiable: list[Input | Output] = field(default_factory=list)
    errors: list[FormulaError] = field(default_factory=list)


def read_derivatives(op: Op, registry: Registry) -> Derivatives:
    if op.entry is None or op.entry.table.keys.keys().isdisjoint({"derivatives", _MARKS}):
        return Derivatives()
    try:
        return _Reader(op, registry).read()
    except FormulaError as error:
        return Derivatives(errors=[error])


class _Reader:
    def __init__(self, op: Op, registry: Registry) -> None:
        assert op.entry
        self.entry, self.ops = op.entry, _ops_by_name(registry)
        self.parameters = {p.name: p for p in declaration.parameters(op.schema)}
        self.results = declaration.results(op.schema)
        self.outputs = outputs_of([*self.parameters.values()], self.results)
        self.table = self._table()
        self.lines = {key: self._text(key) for key in self.table.keys if key != _MARKS}
        self.seen: set[str] = set()

    def read(self) -> Derivatives:
        no_gradient = self._named(with_formula=False)
        constants = self._marked() | {
            index for index, output in enumerate(self.outputs) if output.alias in no_gradient
        }
        found = Derivatives(non_differentiable=[*map(Output, sorted(constants))])
        scope = self._scope(constants)
        for key, text in self.lines.items():
            try:
                inputs = self._inputs(key)
                if text == _NO_GRADIENT:
                    found.non_differentiable += map(Input, inputs)
                else:
                    found.formulas.append(self._formula(inputs, text, scope, constants))
            except FormulaError as error:
                found.errors.append(error)
            except ExpressionError as error:
                found.errors.append(FormulaError(str(error), self._span(self.table, key)))
        return found

    def _table(self) -> Table:
        if "derivatives" not in self.entry.table.keys:
            return Table(0, 0, flow=False)
        table = self.entry.table.values["derivatives"]
        if not isinstance(table, Table) or not table.keys:
            span = self.entry.span(self.entry.table.keys["derivatives"])
            raise FormulaError(f"`derivatives` must map arguments to formulas, {_EXAMPLE}", span)
        return table

    def _text(self, key: str) -> str:
        node = self.table.values[key]
        return " ".join(node.value.split("\n")).strip() if isinstance(node, Scalar) else ""

    def _span(self, table: Table, key: str) -> Span:
        node = table.values[key]
        return self.entry.span(node if node.end > node.start else table.keys[key])

    def _named(self, *, with_formula: bool) -> set[str]:
        keys = (key for key, text in self.lines.items() if (text != _NO_GRADIENT) == with_formula)
        return {name for key in keys for name in comma_separated(key)}

    def _marked(self) -> set[int]:
        """The outputs that are marked false. derivatives.yaml has the marks among the formulas."""
        tables = [table for table in (self.entry.table, self.table) if _MARKS in table.keys]
        if not tables:
            return set()
        span, node = self._span(tables[-1], _MARKS), tables[-1].values[_MARKS]
        if len(tables) > 1:
            raise FormulaError(f"`{_MARKS}` is given twice", span)
        items = getattr(node, "items", [node])
        words = [item.value.lower() if isinstance(item, Scalar) else "" for item in items]
        counts = sorted({len(self.results), len(self.outputs)} - {0})
        if len(words) not in counts or not {"true", "false"}.issuperset(words):
            what = "each result" if len(counts) < 2 else "each result, then each written tensor"
            message = f"`{_MARKS}` must list true or false for {what}: {len(self.outputs)} in all"
            raise FormulaError(message, span)
        return {index for index, word in enumerate(words) if word == "false"}

    def _scope(self, constants: set[int]) -> FormulaScope:
        """The names that a formula may use. An argument hides a result, and that a gradient."""
        with_formula = self._named(with_formula=True)
        differentiable: list[Typed] = []
        grads: dict[str, Typed] = {}
        values: dict[str, Typed] = {}
        arguments = {name: Typed(Input(name), (p.type,)) for name, p in self.parameters.items()}
        for index, output in enumerate(self.outputs):
            value, gradient = (Typed(kind(index), (output.type,)) for kind in (Output, Gradient))
            if output.is_tensor and index not in constants:
                grads.setdefault("grad", gradient)
                differentiable.append(gradient)
            if index < len(self.results):
                name = output.name or result_name(index, len(self.results))
                values[name] = value
                if output.is_tensor:
                    grads[f"grad_{name}"] = gradient
            if output.alias and (written := self.parameters[output.alias]).written:
                values[f"{written.name}_out"], grads[f"grad_{written.name}"] = value, gradient
                # As in derivatives.yaml, the op's state or destination is read after the call.
                is_returned_input = index < len(self.results) and not written.destination
                if not (is_returned_input or written.name in with_formula):
                    arguments[written.name] = value
        names = grads | values | arguments
        spelled = {python: names[name] for name, python in python_names(names).items()}
        return FormulaScope(spelled, differentiable, self.ops)

    def _inputs(self, key: str) -> tuple[str, ...]:
        span, names = self.entry.span(self.table.keys[key]), comma_separated(key)
        if not names:
            raise FormulaError(f"a formula needs the argument that it is for, {_EXAMPLE}", span)
        for name in names:
            parameter = self.parameters.get(name)
            if parameter is None:
                hint = did_you_mean(name, [*self.parameters, _MARKS])
                raise FormulaError(f"the op has no argument `{name}`{hint}", span)
            is_out = parameter.destination and parameter.keyword_only
            if is_out or not parameter.is_tensor:
                why = "only receives a result" if is_out else "is not a tensor"
                raise FormulaError(f"`{name}` {why}, so it has no gradient", span)
            if name in self.seen:
                raise FormulaError(f"`{name}` has two formulas", span)
            self.seen.add(name)
        return names

    def _formula(
        self, inputs: tuple[str, ...], text: str, scope: FormulaScope, constants: set[int]
    ) -> Derivative:
        tree = expressions.parse(text)
        typed = scope.read(tree)
        if not isinstance(typed, Typed):
            raise ExpressionError(f"a formula must give a tensor; for none, write `{_NO_GRADIENT}`")
        if len(typed.types) != len(inputs):
            counts = f"{len(typed.types)} result(s), for {len(inputs)} gradient(s)"
            raise ExpressionError(f"the formula has {counts}")
        for name, type_ in zip(inputs, typed.types, strict=True):
            if not Typed(None, (type_,)).fits(self.parameters[name]):
                raise ExpressionError(f"the formula gives `{type_}` as the gradient of `{name}`")
        call = typed.value if isinstance(typed.value, Call) else Call(IDENTITY, [typed.value])
        terms = Formula(inputs, call.op, call.arguments).terms
        used = {term.index for term in terms if isinstance(term, Gradient)}
        if used & constants:
            raise ExpressionError("the formula uses the gradient of an output that has none")
        if not used and any(isinstance(n, ast.Name) and n.id == "grad" for n in ast.walk(tree)):
            others = [name for name, each in scope.names.items() if each in scope.grads]
            advice = f"; the incoming gradient is `{others[0]}`" if others else ""
            raise ExpressionError(f"`grad` is the op's own argument or result here{advice}")
        return Derivative(inputs, call)


@lru_cache(maxsize=1)
def _ops_by_name(registry: Registry) -> dict[str, list[Op]]:
    found = defaultdict(list)
    for op in (*registry.ops, *registry.derived):
        found[python_names([op.schema.name])[op.schema.name]].append(op)
    return dict(found)
