"""Follow the inputs of one Python function through its statements and expressions."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from opgen.sources.python.modules import Defined
from opgen.sources.python.syntax import Placed, dotted
from opgen.sources.python.tracing import control, effects, expressions
from opgen.sources.python.tracing.facts import UNKNOWN, Fact, Holder, InputAlias, Side, merged
from opgen.sources.python.tracing.guards import guards_of
from opgen.sources.python.tracing.narrowing import narrow
from opgen.sources.python.tracing.state import FlowState, Meeting
from opgen.sources.python.tracing.usage import FunctionFacts
from opgen.sources.python.tracing.writes import Write, WriteLog
from opgen.sources.trace import TraceStep

_QUOTED_LENGTH = 60
_MAX_DOUBLED_LOOPS = 2


class Saved(NamedTuple):
    """A value that is put on `ctx`, as the attribute or by the method `name`, and where."""

    name: str
    place: Defined
    fact: Fact


class Flow:
    """One pass over a function's body. A subclass says what a call does.

    A loop runs once, or twice if it tests its counter. Both sides of a condition are taken, unless
    constants decide it. `loops` has the end of each open loop. `closures` has the variables that
    each nested function binds anew.
    """

    def __init__(self, usage: FunctionFacts, variables: dict[str, Fact]) -> None:
        self.usage, self.scope = usage, usage.scope
        self.state, self.writes = FlowState(variables), WriteLog(usage)
        self.result: Fact | None = None
        self.loops: list[Meeting] = []
        self.closures: dict[str, set[str]] = {}
        self.stored: dict[Saved, None] = {}
        self.statements = 0
        self._absent = frozenset[int]()  # The inputs that are None at each `return` so far.

    @property
    def depth(self) -> int:
        return len(self.writes.branches)

    def call(self, node: ast.Call) -> Fact:
        raise NotImplementedError

    def write(self, aliases: Iterable[InputAlias], write: Write) -> None:
        for alias in aliases:
            self.writes.add(alias, write)

    def write_at(self, aliases: Iterable[InputAlias], node: Placed) -> None:
        if aliases := tuple(aliases):
            span = self.scope.span(node)
            text = " ".join(span.text[: 20 * _QUOTED_LENGTH].split()).replace("( ", "(")
            text = text if len(text) <= _QUOTED_LENGTH else f"{text[: _QUOTED_LENGTH - 3]}..."
            self.write(aliases, Write((TraceStep(span, f"it is written by `{text}`"),)))

    def store_on_context(self, name: str, node: ast.AST, fact: Fact) -> None:
        self.stored[Saved(name, Defined(self.scope, node), fact)] = None

    def execute(self, block: Sequence[ast.stmt]) -> bool:
        """Run the statements, and say whether control comes out at their end."""
        self.statements += len(block)
        return all(map(self._statement, block))

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets, value):
                fact = self.evaluate(value)
                for target in targets:
                    self._assign(target, fact, node)
            case ast.Expr(value):
                self.evaluate(value)
                return not (self.depth and control.never_returns(self.scope, value))
            case ast.If(test, body, orelse):
                return self._branch(test, lambda: self.execute(body), lambda: self.execute(orelse))
            case ast.Return(value):
                self._return(self.evaluate(value))
                return False
            case ast.Raise():
                return False
            case ast.Assert(test):
                return not control.is_false(test)
            case ast.Break() | ast.Continue() if self.loops:
                self.loops[-1].arrive()
                return False
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value), node)
            case ast.AugAssign():
                self._augment(node)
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
            case ast.FunctionDef():
                self._define(node)
        return True

    def _return(self, fact: Fact) -> None:
        absent = self.state.absent
        if self.result:
            fact = merged(self.result, fact, 0, (Side(absent=self._absent), Side(absent=absent)))
            absent &= self._absent
        self.result, self._absent = fact, absent

    def _branch(self, test: ast.expr | None, *sides: Callable[[], bool]) -> bool:
        holds = self.evaluate(test).truth
        if holds is not None:
            return sides[0]() if holds else sides[1]()
        start, end = self.state.mark(), Meeting(self.state, self.depth)
        writes, arrivals = [], []
        for index, side in enumerate(sides):
            self.state.restore(start)
            narrow(self.state, test, index == 0)
            guards = list(guards_of(self.scope, test, index == 0))
            self.writes.open(guards)
            if side():
                end.arrive(guards)
                arrivals.append(guards)
            writes.append(self.writes.close())
        self.writes.join(writes, test)
        if len(arrivals) == 1:
            self.writes.assume(arrivals[0])
        return end.leave()

    def _match(self, cases: list[ast.match_case]) -> bool:
        def enter(case: ast.match_case) -> bool:
            self._forget(control.captures(case))
            return self.execute(case.body)

        unmatched = [] if control.takes_all(cases[-1]) else [lambda: True]
        return self._branch(None, *(partial(enter, case) for case in cases), *unmatched)

    def _loop(self, node: ast.For) -> None:
        element = self.evaluate(node.iter).element()
        if len(self.loops) < _MAX_DOUBLED_LOOPS and (counter := control.tested_counter(node)):
            name, start = counter
            if (first := self.evaluate(start)).constant:
                self._assign(node.target, element, node)
                self.state.set(name, first)
                self._first_turn(node.body)
        self._assign(node.target, element, node)
        self._turn(node.body)

    def _first_turn(self, body: list[ast.stmt]) -> None:
        """Run the turn that often makes the copy which later turns add to.

        An alias that it makes is not kept, since the second turn may be the one that copies.
        """
        start = self.state.mark()
        self._turn(body)
        for name, before in self.state.changed_since(start).items():
            if fact := self.state.get(name):
                self.state.set(name, fact.within(before or UNKNOWN))

    def _turn(self, body: list[ast.stmt]) -> None:
        self.loops.append(end := Meeting(self.state, self.depth))
        if self.execute(body):
            end.arrive()
        self.loops.pop().leave()

    def _define(self, function: ast.FunctionDef) -> None:
        self.state.set(function.name, Fact(references=(Defined(self.scope, function),)))
        used = (node.id for node in ast.walk(function) if isinstance(node, ast.Name))
        indirect = (self.closures.get(each, ()) for each in used) if self.closures else ()
        if rebound := control.nonlocals(function).union(*indirect):
            self.closures[function.name] = rebound

    def _invoke(self, node: ast.Call) -> Fact:
        fact = self.call(node)
        if self.closures:
            # A nested function that is passed on may be called too.
            for part in (node.func, *node.args, *(keyword.value for keyword in node.keywords)):
                self._forget(self.closures.get(dotted(part), ()))
        return fact

    def _forget(self, names: Iterable[str]) -> None:
        self.state.update(dict.fromkeys(names, UNKNOWN))

    def _assign(self, target: ast.expr | None, fact: Fact, statement: Placed) -> None:
        match target:
            case ast.Name(name):
                if fact.has_alias:
                    old = (self.state.get(name) or UNKNOWN).origins()
                    step = TraceStep(self.scope.span(target), f"`{name}` refers to its memory")
                    fact = fact.mapped(lambda a: a if a.origin in old else a.then(step)).named(name)
                self.state.set(name, fact)
            case ast.Tuple(targets) | ast.List(targets):
                for each, item in zip(targets, expressions.unpacked(fact, targets), strict=True):
                    self._assign(each, item, statement)
            case ast.Starred(inner):
                self._assign(inner, fact, statement)
            case ast.Subscript(owner, index):
                self._store(owner, index, fact, statement)
            case ast.Attribute(ast.Name(name), attribute) if owner_fact := self.state.get(name):
                if owner_fact.is_context:
                    self.store_on_context(attribute, target, fact)
                elif owner_fact.fields is not None:
                    self.state.set(name, owner_fact.with_field(attribute, fact))
                elif attribute == "data":  # It does what `set_` does.
                    tensors = (alias for alias in owner_fact.aliases if not alias.is_untyped)
                    self.write_at((a for a in tensors if effects.writes("set_", a)), statement)
                    self.state.set(name, fact)

    def _store(self, owner: ast.expr, index: ast.expr, value: Fact, statement: Placed) -> None:
        fact = self.evaluate(owner)
        # A list or a dictionary takes no index such as `[:, 0]` or `[...]`.
        is_array = isinstance(index, ast.Tuple) or getattr(index, "value", None) is ...
        tensors = (alias for alias in fact.aliases if alias.holder is Holder.TENSOR)
        self.write_at((alias for alias in tensors if is_array or not alias.is_untyped), statement)
        if not isinstance(owner, ast.Name):
            return
        if fact.fields is not None and isinstance(index, ast.Constant):
            self.state.set(owner.id, fact.with_field(str(index.value), value))
        elif fact.items or fact.fields is not None or fact.holds(Holder.LIST):
            self.state.set(owner.id, UNKNOWN)  # Some item is now another.

    def _augment(self, node: ast.AugAssign) -> None:
        value, fact = self.evaluate(node.value), self.evaluate(node.target)
        if isinstance(node.op, ast.MatMult):  # Tensors have no in-place form of it.
            self._assign(node.target, UNKNOWN, node)
            return
        changed = [a for a in fact.aliases if not (a.may_be_scalar or a.is_untyped)]
        self.write_at((alias for alias in changed if alias.holder is Holder.TENSOR), node)
        if isinstance(node.target, ast.Name) and fact.items is not None:
            self.state.set(node.target.id, expressions.concatenated(fact.items, value.items))
        elif isinstance(node.target, ast.Name):
            self.state.set(node.target.id, Fact(fact.aliases, is_integer=fact.is_integer))
        elif isinstance(node.target, ast.Subscript) and not changed:
            self._store(node.target.value, node.target.slice, UNKNOWN, node)

    def evaluate(self, node: ast.expr | None) -> Fact:
        match node:
            case ast.Name(name):
                return self.state.get(name) or self._global(node)
            case ast.Constant(value):
                return Fact.of(value)
            case ast.Attribute(owner, name):
                fact = self.evaluate(owner)
                if fact.references and not self.state.get(dotted(node).partition(".")[0]):
                    return Fact(references=(Defined(self.scope, node),))
                return expressions.attribute(fact, name)
            case ast.Call():
                return self._invoke(node)
            case ast.BinOp():
                return expressions.arithmetic(node, self.evaluate)
            case ast.Subscript():
                return expressions.subscript(node, self.evaluate)
            case ast.Tuple(items) | ast.List(items):
                return expressions.sequence(items, self.evaluate)
            case ast.UnaryOp() | ast.BoolOp() | ast.Compare():
                return expressions.logic(node, self.evaluate)
            case ast.Dict():
                return expressions.dictionary(node, self.evaluate)
            case ast.IfExp():
                return self._either(node)
            case ast.NamedExpr(target, value):
                self._assign(target, fact := self.evaluate(value), node)
                return fact
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                return self._comprehension(item, loop)
        return UNKNOWN

    def _comprehension(self, item: ast.expr, loop: ast.comprehension) -> Fact:
        def made(given: Fact) -> Fact:
            start = self.state.mark()
            self._assign(loop.target, given, item)
            fact = self.evaluate(item)
            self.state.restore(start)
            return fact

        iterable = self.evaluate(loop.iter)
        # Each item keeps its place, as `q, k = [f(x) for x in (q, k)]` needs.
        if iterable.items and len(iterable.items) > 1 and not (loop.ifs or control.has_loop(item)):
            return Fact.of_items(map(made, iterable.items))
        tensors = [a for a in made(iterable.element()).aliases if a.holder is Holder.TENSOR]
        return Fact(tuple(replace(alias, holder=Holder.LIST) for alias in tensors))

    def _global(self, node: ast.Name) -> Fact:
        """A name that is no variable here. What it refers to is looked up only if it is called."""
        if effects.is_library(node.id):
            return UNKNOWN
        match self.scope.module.scope.bindings.get(node.id):
            case [ast.Constant(value)] if node.id not in self.scope.bindings:
                return Fact.of(value)
        return Fact(references=(Defined(self.scope, node),))

    def _either(self, node: ast.IfExp) -> Fact:
        def side(value: ast.expr) -> bool:
            self.state.set("", self.evaluate(value))
            return True

        self._branch(node.test, lambda: side(node.body), lambda: side(node.orelse))
        fact = self.state.get("")
        self.state.set("", None)
        return fact or UNKNOWN
