"""Walks once through a Python function, with each variable as a term over the arguments."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opgen.sources.hints.model import Aspect, CompoundTerm, Indexing, Quantity, Term, quantities
from opgen.sources.hints.notes import Notes, all_of, operation
from opgen.targets.launchers import calls, kernels, operators
from opgen.targets.launchers.symbols import (
    CONTEXT,
    NONE,
    LocalFunction,
    Symbol,
    Varying,
    as_term,
    is_shape,
    merged,
    rank_of,
    size_at,
    symbol_of,
    varying,
)
from opgen.targets.launchers.usage import Certainty, ParameterUsage

_MOST_STEPS, _DEEPEST = 60_000, 100


@dataclass
class Gathered:
    """What the walks from one function add to. `path` has the conditions of the open branches.

    `reals` are the tensors with which a kernel computes in floating point, and `saved` the
    attributes of the context of the Function that is being read.
    """

    notes: Notes = field(default_factory=Notes)
    usage: ParameterUsage = field(default_factory=ParameterUsage)
    reaches: dict[str, dict[kernels.KernelAccess, None]] = field(default_factory=dict)
    reals: dict[str, None] = field(default_factory=dict)
    saved: dict[str, Symbol] = field(default_factory=dict)
    path: list[Term] = field(default_factory=list)
    applied: list[Any] = field(default_factory=list)
    entered: list[ast.AST] = field(default_factory=list)
    steps: int = 0
    depth: int = 0


class FunctionWalk:
    """One pass through a function's body. In a Triton kernel, `grid` is that of the launch."""

    def __init__(
        self,
        found: Gathered,
        scope: Mapping[str, Any],
        variables: dict[str, Symbol],
        grid: tuple[Symbol, ...] | None = None,
    ) -> None:
        self.found, self.notes, self.usage = found, found.notes, found.usage
        self.scope, self.variables, self.grid = scope, variables, grid
        self._returns: list[tuple[Term, Symbol]] = []
        self._outer = len(found.path)

    def run(self, body: Sequence[ast.stmt]) -> Symbol:
        """Walk through the statements, and return the function's result."""
        self._block(body)
        del self.found.path[self._outer :]
        result = self._returns[-1][1] if self._returns else NONE
        for condition, value in reversed(self._returns[:-1]):
            result = merged(condition, value, result)
        return result

    def demand(self, condition: Term) -> None:
        self.notes.demand(condition, self.found.path)

    def indexes(self, source: str, target: str, is_bound: bool = False) -> None:
        """Note that the elements of one argument are positions in another."""
        if source and source != target:
            self.notes.accept_dtypes(Quantity(source, Aspect.DTYPE), ("int64", "int32"))
            if target:
                self.notes.indexings[Indexing(source, target, None, is_bound)] = None

    def value(self, node: ast.expr) -> Symbol:
        found = self.found
        found.steps += 1
        if found.steps > _MOST_STEPS or found.depth > _DEEPEST:
            return None
        found.depth += 1
        value = self._value(node)
        found.depth -= 1
        return value

    def values(self, nodes: Sequence[ast.expr]) -> tuple[tuple[Symbol, ...], bool]:
        """The items up to the first `*` that cannot be spread, and whether those are all."""
        items: list[Symbol] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.value(node))
            elif isinstance(spread := self.value(node.value), tuple):
                items += spread
            elif isinstance(spread, CompoundTerm) and spread.operator == "{}":
                items += spread.operands
            else:
                return tuple(items), False
        return tuple(items), True

    def _block(self, statements: Sequence[ast.stmt]) -> bool:
        """Whether it is left before its end."""
        return any(map(self._statement, statements))

    def _statement(self, node: ast.stmt) -> bool:
        path = self.found.path
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                assigned = self.value(value)
                for target in targets:
                    self._assign(target, assigned)
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, self.value(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self.value(ast.BinOp(target, operator, value)))
            case ast.Assert(test):
                self.demand(operators.truth(self, self.value(test)))
            case ast.If():
                return self._branch(node)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.With(_, body):
                return self._block(body)
            case ast.Try(body, _, orelse):
                self._block([*body, *orelse])
            case ast.FunctionDef(name):
                self.variables[name] = LocalFunction(node, self.variables)
            case ast.Import() | ast.ImportFrom():
                self.variables |= calls.imported(node, self.scope)
            case ast.Return(value):
                result = self.value(value) if value else NONE
                self._returns.append((all_of(path[self._outer :]), result))
            case ast.Raise() if path:
                self.notes.demand(operation("!", path[-1]), path[:-1])
        return isinstance(node, ast.Return | ast.Raise | ast.Continue | ast.Break)

    def _branch(self, node: ast.If) -> bool:
        test = operators.truth(self, self.value(node.test))
        if isinstance(test, bool):
            return self._block(node.body if test else node.orelse)
        path, before, returns = self.found.path, self.variables, len(self._returns)
        outer, goes_on = len(path), []
        for condition, body in ((test, node.body), (operation("!", test), node.orelse)):
            self.variables = dict(before)
            path.append(condition)
            if not self._block(body):
                goes_on.append((condition, self.variables))
            del path[outer:]
        if any(quantities(test)) and not isinstance(node.body[-1], ast.Raise):
            self.notes.branches[test] = None
        self.variables = before
        if len(goes_on) == 2:
            (_, chosen), (_, otherwise) = goes_on
            before |= chosen | otherwise
            for name in chosen.keys() & otherwise.keys():
                before[name] = merged(test, chosen[name], otherwise[name])
        elif goes_on:
            condition, variables = goes_on[0]
            before |= variables
            if len(self._returns) > returns and condition is not None:
                path.append(condition)
        return not goes_on

    def _loop(self, node: ast.For | ast.While) -> None:
        item = operators.item(self, self.value(node.iter)) if isinstance(node, ast.For) else None
        for inner in ast.walk(node):
            if isinstance(inner, ast.AugAssign) and isinstance(name := inner.target, ast.Name):
                # It has moved by some amount. A pointer is still one into the same tensor.
                moved = varying("+", self.variables.get(name.id), None)
                self.variables[name.id] = None if self.grid is None else moved
        if isinstance(node, ast.For):
            self._assign(node.target, item)
        outer = len(self.found.path)
        self._block(node.body)
        del self.found.path[outer:]

    def _assign(self, target: ast.expr, value: Symbol) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(targets) | ast.List(targets):
                for each, item in zip(targets, self._unpacked(value, targets), strict=True):
                    self._assign(each.value if isinstance(each, ast.Starred) else each, item)
            case ast.Attribute(owner, name) if self.value(owner) is CONTEXT:
                self.found.saved[name] = value
                # A tensor would be given to `save_for_backward`.
                self.usage.note(value, "float", Certainty.FAINT)
            case ast.Subscript(owner):
                self.usage.as_array(self.value(owner), self.found.path)

    def _unpacked(self, value: Symbol, targets: Sequence[ast.expr]) -> list[Symbol]:
        count = len(targets)
        star = next((i for i, each in enumerate(targets) if isinstance(each, ast.Starred)), count)
        places = [i if i <= star else i - count for i in range(count)]
        if is_shape(value):
            shape, has_star = as_term(value), star < count
            self.demand(operation(">=" if has_star else "==", rank_of(shape), count - has_star))
            rest = operators.sliced(shape, star, star + 1 - count or None)
            return [rest if at == star else size_at(shape, at) for at in places]
        if isinstance(value, tuple) and len(value) < count - (star < count):
            return [None] * count
        if star == count:
            self.demand(operation("==", operators.length(self, value), count))
        return [None if at == star else operators.subscript(self, value, at) for at in places]

    def _value(self, node: ast.expr) -> Symbol:
        match node:
            case ast.Constant(value):
                return symbol_of(value)
            case ast.Name(name):
                return self._named(name)
            case ast.Attribute(owner, name):
                return calls.attribute(self, self.value(owner), name)
            case ast.Call():
                return calls.call(self, node)
            case ast.Subscript(owner, index):
                return self._subscript(self.value(owner), index)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                values, is_whole = self.values(items)
                return values if is_whole else None
            case ast.BinOp(left, operator, right):
                return operators.binary(self, operator, self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return operation("!", operators.truth(self, self.value(operand)))
            case ast.UnaryOp(ast.USub(), operand):
                return operators.binary(self, ast.Sub(), 0, self.value(operand))
            case ast.Compare(left, comparisons, rights):
                sides = [self.value(each) for each in (left, *rights)]
                triples = zip(comparisons, sides, sides[1:], strict=False)
                parts = [operators.compare(self, *triple) for triple in triples]
                return parts[0] if len(parts) == 1 else all_of(list(map(as_term, parts)))
            case ast.BoolOp(operator, [first, *rest]):
                return self._logical(operator, first, rest)
            case ast.IfExp(test, body, orelse):
                condition = operators.truth(self, self.value(test))
                if isinstance(condition, bool):
                    return self.value(body if condition else orelse)
                chosen = self._given(condition, body)
                return merged(condition, chosen, self._given(operation("!", condition), orelse))
            case ast.NamedExpr(target, value):
                self._assign(target, assigned := self.value(value))
                return assigned
            case ast.Lambda():
                return LocalFunction(node, self.variables)
            case ast.GeneratorExp(element, [clause]) | ast.ListComp(element, [clause]):
                return self._comprehension(element, clause)
        return None

    def _named(self, name: str) -> Symbol:
        if name in self.variables:
            return self.variables[name]
        if name in self.scope:
            return symbol_of(self.scope[name])
        return symbol_of(getattr(builtins, name)) if hasattr(builtins, name) else None

    def _subscript(self, owner: Symbol, index: ast.expr) -> Symbol:
        if isinstance(owner, Varying):  # It only gains a dimension.
            return owner
        if not isinstance(index, ast.Slice):
            return operators.subscript(self, owner, self.value(index))
        ends = [self.value(end) if end else NONE for end in (index.lower, index.upper)]
        self.usage.note_all(tuple(ends), "int")
        if index.step or not all(end is NONE or isinstance(end, int) for end in ends):
            return None
        start, stop = (end if isinstance(end, int) else None for end in ends)
        if isinstance(owner, tuple):
            return owner[start:stop]
        return operators.sliced(as_term(owner), start, stop) if is_shape(owner) else None

    def _logical(self, operator: ast.boolop, first: ast.expr, rest: list[ast.expr]) -> Symbol:
        is_and, value = isinstance(operator, ast.And), self.value(first)
        left = operators.truth(self, value)
        following = ast.BoolOp(operator, rest) if rest[1:] else rest[0]
        if isinstance(left, bool):
            return self.value(following) if left == is_and else left
        other = self._given(left if is_and else operation("!", left), following)
        if isinstance(value, Varying) or isinstance(other, Varying):
            return varying("&" if is_and else "|", value, other)
        return operation("&&" if is_and else "||", left, operators.truth(self, other))

    def _given(self, condition: Term, node: ast.expr) -> Symbol:
        self.found.path.append(condition)
        value = self.value(node)
        self.found.path.pop()
        return value

    def _comprehension(self, element: ast.expr, clause: ast.comprehension) -> Symbol:
        over, outer, results = self.value(clause.iter), self.variables, []
        self.variables = dict(outer)
        for item in over if isinstance(over, tuple) else [operators.item(self, over)]:
            self._assign(clause.target, item)
            results.append(self._given(None, element) if clause.ifs else self.value(element))
        self.variables = outer
        return tuple(results) if isinstance(over, tuple) and not clause.ifs else None
