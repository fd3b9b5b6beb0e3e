"""Follow the inputs of one Python function through its statements and expressions."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from opgen.sources.python.modules import Scope
from opgen.sources.python.syntax import Placed, dotted
from opgen.sources.python.tracing import control, effects
from opgen.sources.python.tracing.facts import (
    UNKNOWN,
    Alias,
    Fact,
    Kind,
    State,
    distinct,
    joined,
    merged,
)
from opgen.sources.python.tracing.narrowing import narrow
from opgen.sources.python.tracing.operators import logic, subscript
from opgen.sources.trace import Step

_QUOTED_LENGTH = 60
_MAX_DOUBLED_LOOPS = 2


class Write(NamedTuple):
    """The path to a write. `is_guarded` says that it happens only under some condition."""

    steps: tuple[Step, ...]
    is_guarded: bool = False


@dataclass
class Flow:
    """One pass over a function's body. A subclass says what a call does.

    A loop runs once, or twice if it tests its counter. Both sides of a condition are taken, unless
    constants decide it. `jumps` has, for each open loop, the states at its `break` and `continue`.
    `closures` has the variables that each nested function binds anew.
    """

    scope: Scope
    state: State
    writes: dict[int, Write] = field(default_factory=dict)
    result: Fact | None = None
    depth: int = 0
    jumps: list[list[State]] = field(default_factory=list)
    closures: dict[str, set[str]] = field(default_factory=dict)

    def call(self, node: ast.Call) -> Fact:
        raise NotImplementedError

    def write(self, aliases: Iterable[Alias], write: Write) -> None:
        """Record a write, unless the condition on an alias may exclude the condition on the write.

        Launchers often pass any tensor at hand for a pointer that a flag then leaves unused.
        """
        for alias in aliases:
            if alias.is_copy:
                continue
            if alias.depth is not None and (write.is_guarded or self.depth > alias.depth):
                continue
            is_guarded = write.is_guarded or self.depth > 0 or alias.depth is not None
            known = self.writes.get(alias.origin)
            if not known or (known.is_guarded and not is_guarded):
                self.writes[alias.origin] = Write(alias.then(*write.steps).steps, is_guarded)

    def write_at(self, aliases: Iterable[Alias], node: Placed) -> None:
        if aliases := tuple(aliases):
            span = self.scope.span(node)
            text = " ".join(span.text[: 20 * _QUOTED_LENGTH].split()).replace("( ", "(")
            text = text if len(text) <= _QUOTED_LENGTH else f"{text[: _QUOTED_LENGTH - 3]}..."
            self.write(aliases, Write((Step(span, f"it is written by `{text}`"),)))

    def execute(self, block: Sequence[ast.stmt]) -> bool:
        """Run the statements, and say whether control comes out at their end."""
        return all(map(self._statement, block))

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Return(value):
                fact = self.evaluate(value)
                self.result = merged(self.result or fact, fact, 0)
                return False
            case ast.Raise():
                return False
            case ast.Assert(test):
                return not control.is_false(test)
            case ast.Break() | ast.Continue() if self.jumps:
                self.jumps[-1].append(self.state.copy())
                return False
            case ast.Expr(value):
                self.evaluate(value)
                return not (self.depth and control.never_returns(self.scope, value))
            case ast.Assign(targets, value):
                fact = self.evaluate(value)
                for target in targets:
                    self._assign(target, fact, node)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value), node)
            case ast.AugAssign():
                self._augment(node)
            case ast.If(test, body, orelse):
                return self._branch(test, lambda: self.execute(body), lambda: self.execute(orelse))
            case ast.For():
                self._loop(node)
            case ast.While(_, body):
                self._turn(body)
            case ast.With(items, body):
                for item in items:
                    self.evaluate(item.context_expr)
                    self._assign(item.optional_vars, UNKNOWN, node)
                return self.execute(body)
            case ast.Try(body, handlers, orelse, finalbody):
                self.execute(body + orelse)
                for handler in handlers:
                    self._branch(None, partial(self.execute, handler.body), lambda: True)
                return self.execute(finalbody)
            case ast.Match(_, cases):
                return self._match(cases)
            case ast.FunctionDef(name) if "nonlocal" in self.scope.module.file.text:
                self._define(name, node)
        return True

    def _branch(self, test: ast.expr | None, *sides: Callable[[], bool]) -> bool:
        holds = self.evaluate(test).truth
        if holds is not None:
            return sides[0]() if holds else sides[1]()
        before, ends = self.state, []
        for index, side in enumerate(sides):
            self.state = before.copy()
            narrow(self.state, test, index == 0)
            self.depth += 1
            if side():
                ends.append(self.state)
            self.depth -= 1
        self.state = joined(ends, self.depth) if ends else before
        return bool(ends)

    def _match(self, cases: list[ast.match_case]) -> bool:
        def enter(case: ast.match_case) -> bool:
            self._forget(control.captures(case))
            return self.execute(case.body)

        unmatched = [] if control.takes_all(cases[-1]) else [lambda: True]
        return self._branch(None, *(partial(enter, case) for case in cases), *unmatched)

    def _loop(self, node: ast.For) -> None:
        element = self.evaluate(node.iter).element()
        if len(self.jumps) < _MAX_DOUBLED_LOOPS and (counter := control.tested_counter(node)):
            name, start = counter
            if (first := self.evaluate(start)).constant:
                self._assign(node.target, element, node)
                self.state.variables[name] = first
                self._first_turn(node.body)
        self._assign(node.target, element, node)
        self._turn(node.body)

    def _first_turn(self, body: list[ast.stmt]) -> None:
        """Run the turn that often makes the copy which later turns add to.

        An alias that it makes is not kept, since the second turn may be the one that copies.
        """
        before = dict(self.state.variables)
        self._turn(body)
        for name, fact in self.state.variables.items():
            self.state.variables[name] = fact.within(before.get(name, UNKNOWN))

    def _turn(self, body: list[ast.stmt]) -> None:
        self.jumps.append([])
        comes_out = self.execute(body)
        ends = [*self.jumps.pop(), *([self.state] if comes_out else [])]
        self.state = joined(ends, self.depth) if ends else self.state

    def _define(self, name: str, function: ast.FunctionDef) -> None:
        used = (node.id for node in ast.walk(function) if isinstance(node, ast.Name))
        indirect = (self.closures.get(each, ()) for each in used) if self.closures else ()
        if rebound := control.nonlocals(function).union(*indirect):
            self.closures[name] = rebound

    def _invoke(self, node: ast.Call) -> Fact:
        fact = self.call(node)
        if self.closures:
            # A nested function that is passed on may be called too.
            for part in (node.func, *node.args, *(keyword.value for keyword in node.keywords)):
                self._forget(self.closures.get(dotted(part), ()))
        return fact

    def _forget(self, names: Iterable[str]) -> None:
        self.state.variables.update(dict.fromkeys(names, UNKNOWN))

    def _assign(self, target: ast.expr | None, fact: Fact, statement: Placed) -> None:
        match target:
            case ast.Name(name):
                old = {alias.origin for alias in self.state.variables.get(name, UNKNOWN).aliases}
                if fact.has_alias:
                    step = Step(self.scope.span(target), f"`{name}` refers to its memory")
                    fact = fact.mapped(lambda a: a if a.origin in old else a.then(step))
                self.state.variables[name] = fact
            case ast.Tuple(targets) | ast.List(targets):
                is_paired = fact.items and len(fact.items) == len(targets)
                items = fact.items if is_paired else None
                # A list that mixes several inputs does not say which comes where.
                rest = UNKNOWN if fact.items or len(fact.aliases) > 1 else fact.element()
                for each, item in zip(targets, items or [rest] * len(targets), strict=True):
                    self._assign(each, item, statement)
            case ast.Starred(inner):
                self._assign(inner, UNKNOWN, statement)
            case ast.Subscript(owner):
                self._store(owner, statement)

    def _store(self, owner: ast.expr, statement: Placed) -> None:
        fact = self.evaluate(owner)
        self.write_at((alias for alias in fact.aliases if alias.kind is Kind.TENSOR), statement)
        if isinstance(owner, ast.Name) and (fact.items or fact.holds(Kind.LIST)):
            self.state.variables[owner.id] = UNKNOWN  # Some item of the list is now another.

    def _augment(self, node: ast.AugAssign) -> None:
        self.evaluate(node.value)
        fact = self.evaluate(node.target)
        if isinstance(node.op, ast.MatMult):  # Tensors have no in-place form of it.
            self._assign(node.target, UNKNOWN, node)
            return
        changed = [alias for alias in fact.aliases if not alias.may_be_scalar]
        self.write_at((alias for alias in changed if alias.kind is Kind.TENSOR), node)
        if isinstance(node.target, ast.Name):
            self.state.variables[node.target.id] = Fact(fact.aliases, is_integer=fact.is_integer)
        elif isinstance(node.target, ast.Subscript) and not changed:
            self._store(node.target.value, node)

    def evaluate(self, node: ast.expr | None) -> Fact:
        match node:
            case ast.Name(name):
                return self.state.variables.get(name) or self._global(name)
            case ast.Constant(value):
                return Fact.of(value)
            case ast.Attribute(owner, name):
                return Fact(self.evaluate(owner).mapped(lambda a: effects.result(name, a)).aliases)
            case ast.Call():
                return self._invoke(node)
            case ast.Subscript():
                return subscript(node, self.evaluate)
            case ast.BinOp(left, op, right):
                one, other = self.evaluate(left), self.evaluate(right)
                moved = (*one.aliases, *other.aliases) if isinstance(op, ast.Add | ast.Sub) else ()
                pointers = distinct(alias for alias in moved if alias.kind is Kind.POINTER)
                return Fact(pointers, is_integer=one.is_integer and other.is_integer)
            case ast.Tuple(items) | ast.List(items):
                facts = tuple(map(self.evaluate, items))
                is_flat = not any(isinstance(item, ast.Starred) for item in items)
                return Fact(items=tuple(map(_shallow, facts))) if is_flat else UNKNOWN
            case ast.IfExp():
                return self._either(node)
            case ast.NamedExpr(target, value):
                self._assign(target, fact := self.evaluate(value), node)
                return fact
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                return self._comprehension(item, loop)
            case ast.UnaryOp() | ast.BoolOp() | ast.Compare():
                return logic(node, self.evaluate)
        return UNKNOWN

    def _comprehension(self, item: ast.expr, loop: ast.comprehension) -> Fact:
        def made(given: Fact) -> Fact:
            variables = dict(self.state.variables)
            self._assign(loop.target, given, item)
            fact = self.evaluate(item)
            self.state.variables = variables
            return fact

        iterable = self.evaluate(loop.iter)
        # Each item keeps its place, as `q, k = [f(x) for x in (q, k)]` needs.
        if iterable.items and len(iterable.items) > 1 and not (loop.ifs or _has_loop(item)):
            return Fact(items=tuple(_shallow(made(each)) for each in iterable.items))
        tensors = [a for a in made(iterable.element()).aliases if a.kind is Kind.TENSOR]
        return Fact(tuple(replace(alias, kind=Kind.LIST) for alias in tensors))

    def _global(self, name: str) -> Fact:
        match self.scope.module.scope.bindings.get(name):
            case [ast.Constant(value)] if name not in self.scope.bindings:
                return Fact.of(value)
        return UNKNOWN

    def _either(self, node: ast.IfExp) -> Fact:
        def side(value: ast.expr) -> bool:
            self.state.variables[""] = self.evaluate(value)
            return True

        self._branch(node.test, lambda: side(node.body), lambda: side(node.orelse))
        return self.state.variables.pop("", UNKNOWN)


def _has_loop(node: ast.expr) -> bool:
    """Whether there is a comprehension inside, which item by item would multiply the work."""
    return any(isinstance(inner, ast.comprehension) for inner in ast.walk(node))


def _shallow(fact: Fact) -> Fact:
    """Forget a tuple that nests too deeply, so that `x = (x, x)` cannot double at each line."""
    return UNKNOWN if any(item.items for item in fact.items or ()) else fact
