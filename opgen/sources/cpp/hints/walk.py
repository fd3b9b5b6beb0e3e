"""Walks once through a kernel's statements, with each variable as a term over the arguments."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.hints import calls
from opgen.sources.cpp.hints.literals import Globals, dtype_named, literal
from opgen.sources.cpp.hints.symbols import (
    Counter,
    Pointer,
    Symbol,
    Tensor,
    as_term,
    counter,
    elements,
    item_of,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment
from opgen.sources.hints.model import Aspect, CompoundTerm, Indexing, Quantity, Term, quantities
from opgen.sources.hints.notes import NEGATIONS, Notes, operation

_MAX_DEPTH = 130
_MAX_STEPS = 150_000
_REFUSAL = re.compile(
    r"(?:\{ )?(?:throw|\w*(?:ERROR|THROW)\w*|\w*(?:CHECK|ASSERT)\w* \( (?:false|0)) "
)
_WORD = re.compile(r"\w{1,24}")


@dataclass
class Shared:
    """What the walks through one op's functions have in common. `path` has the open branches."""

    analysis: Analysis
    globals: Globals
    device: str
    notes: Notes
    walked: dict[tuple[Routine, str], Symbol]
    steps: int = 0
    depth: int = 0
    path: list[Term] = field(default_factory=list)


class Walk:
    """One pass through a function, which adds what it finds to the shared notes."""

    def __init__(self, shared: Shared, routine: Routine, variables: dict[str, Symbol]) -> None:
        self.shared, self.notes, self.routine = shared, shared.notes, routine
        self.variables = variables
        self.result: Symbol = None
        self.subject: Term = None  # Of the `switch` or the dispatch macro that this is inside.

    def run(self, fragment: Fragment) -> Symbol:
        if fragment.first == "using" and len(fragment) > 3:
            self.variables[fragment.texts[1]] = self.dtype(fragment.after(fragment.start + 2))
            return None
        return self._visit(statement(fragment))

    def value(self, node: nodes.Expression) -> Symbol:
        return self._visit(expression(node))

    def term(self, node: nodes.Expression) -> Term:
        return as_term(self.value(node))

    def demand(self, condition: Term) -> None:
        """Note a condition that the kernel checks, on the path that is being walked."""
        self.notes.demand(condition, self.shared.path)

    def dtype(self, type_: Fragment) -> Term:
        """A C++ type as a dtype, or as that of the tensor which a dispatch macro took it from."""
        name = parse_type(type_).name
        return (as_term(self.variables.get(name)) or dtype_named(name)) if name else None

    def _visit(self, node: nodes.Node) -> Symbol:
        shared = self.shared
        shared.steps += 1
        if shared.steps > _MAX_STEPS or shared.depth > _MAX_DEPTH:
            return None
        shared.depth += 1
        value = self._statement(node) if isinstance(node, nodes.Statement) else self._value(node)
        shared.depth -= 1
        return value

    def _statement(self, node: nodes.Statement) -> Symbol:
        match node:
            case nodes.Compound(statements):
                for each in statements:
                    self.run(each)
            case nodes.Declaration(variables, unpacks):
                for position, variable in enumerate(variables):
                    value = self._initial(variable)
                    value = item_of(value, position, self.notes) if unpacks else value
                    self.variables[variable.name] = value
                return value
            case nodes.If(arms):
                self._branch(arms)
            case nodes.Loop(head, body):
                self._loop(head)
                self.run(body)
            case nodes.RangeLoop(variables, range_, body):
                over = self.value(range_)
                item = over if isinstance(over, Counter) else item_of(over, None, self.notes)
                self.variables |= {variable.name: item for variable in variables}
                self.run(body)
            case nodes.Switch(subject, statements):
                outer, self.subject = self.subject, self.term(subject)
                self._conditionally([None], *statements)
                self.subject = outer
            case nodes.Case(label):
                value = self.term(label)
                self.notes.compare(self.subject, value)
                on_dtype = (
                    isinstance(self.subject, Quantity) and self.subject.aspect is Aspect.DTYPE
                )
                if on_dtype and isinstance(value, str):
                    self.notes.accept_dtypes(self.subject, [value])
            case nodes.Return(returned):
                value = self.value(returned)
                if value is not None and not any(quantities(self.result)):
                    self.result = value
        return None

    def _initial(self, variable: nodes.VarDecl) -> Symbol:
        if variable.value and variable.is_constructed:
            return calls.construct(
                self, variable.type.name, variable.type.arguments, variable.value.split()
            )
        if not variable.value:
            return {} if variable.type.name in self.shared.analysis.program.classes else None
        value = self.value(variable.value)
        # A counter or a flag does not keep the constant that it starts with.
        is_fixed = variable.type.is_const or not isinstance(value, int | float)
        return value if is_fixed else None

    def _branch(self, arms: list[tuple[Fragment | None, Fragment]]) -> None:
        passed: list[Term] = []
        for head, body in arms:
            condition: Term = None
            for clause in head.split(";") if head else ():
                condition = as_term(self.run(clause))
            if _REFUSAL.match(" ".join(body.texts[:5]) + " "):
                self.notes.demand(operation("!", condition), [*self.shared.path, *passed])
            elif any(quantities(condition)):
                self.notes.branches[condition] = None
            self._conditionally([*passed, condition] if head else passed, body)
            passed.append(operation("!", condition))

    def _conditionally(self, conditions: list[Term], *statements: Fragment) -> None:
        outer = self.shared.path
        self.shared.path = [*outer, *conditions]
        for each in statements:
            self.run(each)
        self.shared.path = outer

    def _loop(self, head: list[Fragment]) -> None:
        start = self.run(head[0]) if head else None
        match expression(head[1]) if len(head) > 1 else None:
            case nodes.Binary("<" | "<=" | "!=", nodes.Name(name), end):
                self.variables[name] = counter(start, self.value(end))

    def _value(self, node: nodes.Expression) -> Symbol:
        match node:
            case nodes.LiteralExpr(text):
                value = literal(text)
                if value is not None and (not isinstance(value, str) or _WORD.fullmatch(value)):
                    self.notes.constants[value] = None
                return value
            case nodes.Name():
                return self._named(node)
            case nodes.CallExpr():
                return calls.call(self, node)
            case nodes.MemberExpr(owner, name):
                fields = self.value(owner)
                return fields.get(name.name) if isinstance(fields, dict) else None
            case nodes.Index(owner, index):
                container, position = self.value(owner), self.value(index)
                self.note_index(container, position)
                return item_of(container, position, self.notes)
            case nodes.Cast(type_, operand):
                return self.cast(self.value(operand), type_.name)
            case nodes.Unary():
                return self._unary(node)
            case nodes.Binary(operator, left, right):
                return self.binary(operator, self.value(left), self.value(right))
            case nodes.Assignment(operator, target, assigned):
                self._assign(operator, expression(target), self.value(assigned))
            case nodes.Ternary(condition, chosen, otherwise):
                test, arms = self.term(condition), (self.value(chosen), self.value(otherwise))
                if any(quantities(test)):
                    self.notes.branches[test] = None
                held = (arm for arm in arms if isinstance(arm, Tensor | Pointer))
                return next(held, None) or operation("?", test, *map(as_term, arms))
            case nodes.Braces(items):
                return {str(at): self.value(item) for at, item in enumerate(items)}
            case nodes.Series(parts) if parts:
                return [self.value(part) for part in parts][-1]
            case nodes.Lambda(parameters, body):
                outer = self.result
                self.variables |= dict.fromkeys(parameter.name for parameter in parameters)
                self.run(body)
                self.result = outer
        return None

    def _named(self, node: nodes.Name) -> Symbol:
        name = node.name
        if not node.scope and name in self.variables:
            return self.variables[name]
        if name in ("true", "false"):
            return name == "true"
        if (name.startswith("k") or "ScalarType" in node.scope) and (dtype := dtype_named(name)):
            return dtype
        known, source = self.shared.globals.values, self.routine.function.source
        values = known("::".join([*node.scope[-1:], name]), source) or known(name, source)
        return values[0] if len(values) == 1 else None

    def cast(self, value: Symbol, type_: str) -> Symbol:
        """The value after a cast. One to an enumeration is compared with each enumerator."""
        if isinstance(value, Quantity) and type_[:1].isupper():
            for each in self.shared.globals.values(type_, self.routine.function.source):
                self.notes.compare(value, each)
        return value

    def _unary(self, node: nodes.Unary) -> Symbol:
        operand = expression(node.operand)
        value = self.value(operand)
        if (
            node.operator == "&"
            and isinstance(operand, nodes.Index)
            and isinstance(value, Quantity)
        ):
            return Pointer(value.argument)
        if node.operator == "*" and isinstance(value, Pointer):
            return item_of(value, None, self.notes)
        if node.operator == "-":
            return operation("-", 0, as_term(value))
        return operation("!", as_term(value)) if node.operator == "!" else value

    def binary(self, operator: str, left: Symbol, right: Symbol) -> Symbol:
        for moved, offset in ((left, right), (right, left)):
            if isinstance(moved, Pointer | Counter) and operator in ("+", "-", "*"):
                self.note_index(moved, offset)
                if isinstance(moved, Pointer) or not isinstance(offset, Pointer):
                    return moved
        terms = [
            _shape(side) if isinstance(side, dict) else as_term(side) for side in (left, right)
        ]
        if operator in NEGATIONS:
            self.notes.compare(*terms)
        return operation(operator, *terms)

    def note_index(self, target: Symbol, index: Symbol) -> None:
        """Note each tensor whose values are used as an index into `target`."""
        if isinstance(target, Pointer):
            dimension = target.dimension if target.rank else None
        elif isinstance(target, Tensor):
            dimension = 0
        else:
            return
        for source in index.bounds if isinstance(index, Counter) else elements(index):
            if source != target.argument:
                indexing = Indexing(source, target.argument, dimension, isinstance(index, Counter))
                self.notes.indexings[indexing] = None

    def _assign(self, operator: str, target: nodes.Expression, value: Symbol) -> None:
        held = self.value(target)
        if operator != "=":
            self.note_index(held, value)
        elif value is None or isinstance(value, int | float) or isinstance(held, Tensor):
            return  # On one path or another, it keeps what it had.
        elif isinstance(target, nodes.Name):
            self.variables[target.name] = value
        elif isinstance(target, nodes.MemberExpr) and isinstance(target.owner, nodes.Name):
            fields = self.variables.get(target.owner.name)
            if isinstance(fields, dict) and not isinstance(value, dict):
                fields[target.name.name] = value


def _shape(items: dict[str, Symbol]) -> Term:
    return CompoundTerm("{}", tuple(map(as_term, items.values())))
