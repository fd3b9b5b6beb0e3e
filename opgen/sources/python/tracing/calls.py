"""Follow a kernel's inputs into the functions, Triton kernels and ops that it calls."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from opgen.sources.op import Op
from opgen.sources.python.declarations import PythonKernel
from opgen.sources.python.modules import Definition, Meaning, Scope
from opgen.sources.python.syntax import Function, dotted, last_name, parameters, positional_count
from opgen.sources.python.tracing import effects
from opgen.sources.python.tracing.facts import (
    INTEGER,
    UNKNOWN,
    Alias,
    Fact,
    Kind,
    State,
    distinct,
    merged,
)
from opgen.sources.python.tracing.flow import Flow, Write
from opgen.sources.trace import Step

_MAX_DEPTH = 16
_MAX_CONTEXTS = 64
_MAX_HOPS = 3
_KERNEL_WRAPPERS = ("wrap_triton", "capture_triton", "autotune", "heuristics")
_FIRST_PARAMETERS = ("pointer", "base", "input", "tensor")
_INTEGER_FUNCTIONS = ("len", "int", "size", "numel", "dim", "item")
_INTEGER_METHODS = ("size", "numel", "dim", "item", "stride")
_TRITON_LIBRARIES = ("tl", "triton")
_ARRAY_LIBRARIES = ("torch", "numpy", "cupy")


class Summary(NamedTuple):
    """What a function does with its inputs, each of which is known by its number."""

    writes: dict[int, Write]
    result: Fact = UNKNOWN


class Given(NamedTuple):
    """An argument of a call."""

    node: ast.expr
    fact: Fact


@dataclass
class Call:
    """The arguments of a call.

    `is_complete` is false if some arguments are unpacked, so that no default can be assumed.
    """

    node: ast.Call
    positional: list[Given] = field(default_factory=list)
    keywords: dict[str, Given] = field(default_factory=dict)
    is_complete: bool = True

    def get(self, position: int | None, name: str) -> Given | None:
        if position is not None and 0 <= position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(name)


class Program:
    """The ops of the files, and a summary of each function for each way in which it is called."""

    def __init__(self, ops: Sequence[Op], kernels: Sequence[tuple[Op, PythonKernel]]) -> None:
        self.ops: defaultdict[tuple[str, str], list[Op]] = defaultdict(list)
        for op in ops:
            self.ops[op.namespace, op.schema.name].append(op)
        self.kernels = dict(reversed(kernels))
        self.decorated = {k.function: op for op, k in kernels if k.function.decorator_list}
        self._summaries: dict[tuple[Function, tuple[Fact, ...]], Summary] = {}
        self._contexts: Counter[Function] = Counter()
        self._depth = 0

    def summary(self, scope: Scope, function: Function, facts: tuple[Fact, ...]) -> Summary:
        """Trace a function, given one fact for each named parameter."""
        key = function, facts
        if key not in self._summaries:
            if self._depth >= _MAX_DEPTH or self._contexts[function] >= _MAX_CONTEXTS:
                return Summary({})
            self._summaries[key] = Summary({})  # What a recursive call sees.
            self._contexts[function] += self._depth > 0
            names = (parameter.arg for parameter, _ in parameters(function))
            state = State(dict(zip(names, facts, strict=True)))
            flow = _Calls(scope.inner(function), state, program=self)
            self._depth += 1
            try:
                flow.execute(function.body)
            except RecursionError:  # An expression nests too deeply. The writes so far are real.
                flow.result = None
            self._depth -= 1
            self._summaries[key] = Summary(flow.writes, flow.result or UNKNOWN)
        return self._summaries[key]

    def overloads(self, name: str) -> list[Op]:
        """The ops that `torch.ops.NAMESPACE.NAME` may be. A macro may hide a C++ namespace."""
        namespace, _, rest = name.removeprefix("torch.ops.").partition(".")
        base, *attributes = rest.split(".")
        found = self.ops.get((namespace, base)) or self.ops.get(("", base), [])
        if not attributes:
            return found
        return [op for op in found if (op.schema.overload or "default") == attributes[0]]


@dataclass(kw_only=True)
class _Calls(Flow):
    """The flow through one function, together with what its calls do."""

    program: Program

    def call(self, node: ast.Call) -> Fact:
        call = self._arguments(node)
        if isinstance(node.func, ast.Attribute):
            receiver = self.evaluate(node.func.value)
            if receiver.has_alias:
                return self._method(node.func, receiver, call)
        name = last_name(node.func)
        if name in _INTEGER_FUNCTIONS and name not in self.scope.bindings:
            return INTEGER
        if name == "range":
            return Fact(items=(INTEGER,))
        if not any(given.fact.has_alias for given in (*call.positional, *call.keywords.values())):
            return UNKNOWN
        callees = list(_callees(self.scope, node.func))
        results = [self._apply(callee, call) for callee in callees]
        return reduce(lambda one, other: merged(one, other, self.depth), results or [UNKNOWN])

    def _arguments(self, node: ast.Call) -> Call:
        call = Call(node)
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                call.positional.append(Given(argument, self.evaluate(argument)))
            elif (items := self.evaluate(argument.value).items) is not None:
                call.positional += (Given(argument, item) for item in items)
            else:
                call.is_complete = False
                break
        for keyword in node.keywords:
            if keyword.arg:
                call.keywords[keyword.arg] = Given(keyword.value, self.evaluate(keyword.value))
            else:
                call.is_complete = False
        return call

    def _method(self, method: ast.Attribute, receiver: Fact, call: Call) -> Fact:
        name = method.attr
        if receiver.items or receiver.holds(Kind.LIST):
            if isinstance(method.value, ast.Name) and name not in ("append", "extend"):
                self.state.variables[method.value.id] = UNKNOWN
            return UNKNOWN
        if name in _INTEGER_METHODS:
            return INTEGER
        self.write_at((a for a in receiver.aliases if effects.writes(name, a)), call.node)
        return _result(name, receiver, call)

    def _apply(self, callee: Meaning, call: Call) -> Fact:
        if isinstance(callee, str):
            if callee.startswith("torch.ops.") and (ops := self.program.overloads(callee)):
                return self._ops(ops, call)
            return self._library(callee.removesuffix(".default"), call)
        if not isinstance(callee.node, ast.FunctionDef):
            return UNKNOWN
        if op := self.program.decorated.get(callee.node):
            return self._ops([op], call)
        # `Function.apply(x)` calls `forward(ctx, x)`, and a class method gets its class.
        first = next((parameter.arg for parameter, _ in parameters(callee.node)), "")
        is_method = isinstance(callee.scope.node, ast.ClassDef)
        is_bound = first == "cls" or (first == "ctx" and last_name(call.node.func) == "apply")
        return self._function(callee.scope, callee.node, call, int(is_method and is_bound))

    def _library(self, function: str, call: Call) -> Fact:
        """Apply a function whose source is not in the files."""
        library, name = function.partition(".")[0], function.rpartition(".")[2]
        first = next(filter(None, (call.get(0, keyword) for keyword in _FIRST_PARAMETERS)), None)
        facts = [given.fact for given in call.positional]
        if function in ("list", "tuple", "reversed") and facts:
            return Fact(facts[0].aliases, items=None if function == "reversed" else facts[0].items)
        if function == "enumerate" and facts:
            return Fact(items=(Fact(items=(INTEGER, facts[0].element())),))
        if function == "zip" and facts:
            return Fact(items=(Fact(items=tuple(fact.element() for fact in facts)),))
        if function.endswith(("TensorDescriptor", "TensorDescriptor.from_tensor")) and first:
            return first.fact.mapped(lambda alias: replace(alias, kind=Kind.POINTER))
        if library in _TRITON_LIBRARIES and name == "where":
            arms = (alias for fact in facts[1:] for alias in fact.aliases)
            return Fact(distinct(replace(alias, depth=self.depth) for alias in arms))
        is_aten = not function.startswith("torch.ops.") or function.startswith("torch.ops.aten.")
        if library not in (*_ARRAY_LIBRARIES, *_TRITON_LIBRARIES) or not is_aten:
            return UNKNOWN
        if function.startswith("torch.ops.aten."):
            name = function.split(".")[3]
        if out := call.keywords.get("out"):
            self.write_at(_tensors(out.fact), call.node)
            return out.fact
        inplace = call.keywords.get("inplace")
        always = effects.is_writer(function) or bool(inplace and inplace.fact.truth)
        aliases = _tensors(first.fact) if first else ()
        # A function of NumPy is not its method: `numpy.sort(a)` leaves `a` as it was.
        written = (a for a in aliases if always or (not a.is_numpy and effects.writes(name, a)))
        self.write_at(written, call.node)
        if not first:
            return UNKNOWN
        if library == "numpy":
            return _result(name, first.fact.mapped(lambda a: replace(a, is_numpy=True)), call)
        return _result(name, first.fact, call)

    def _ops(self, ops: list[Op], call: Call) -> Fact:
        """Apply the declared writes of an op. Of several overloads, all must declare one."""
        written = [{} if _may_skip_a_write(op, call) else dict(_written(op, call)) for op in ops]
        for given, name in written[0].items():
            if all(given in others for others in written):
                message = f"it is passed to `{ops[0].name}`, which declares that it writes `{name}`"
                self.write(
                    _tensors(given.fact), Write((Step(self.scope.span(given.node), message),))
                )
        if len(ops) == 1 and (kernel := self.program.kernels.get(ops[0])):
            self._function(kernel.scope, kernel.function, call)
        return UNKNOWN

    def _function(self, scope: Scope, function: Function, call: Call, skipped: int = 0) -> Fact:
        """Apply the summary of a project's function, without its first `skipped` parameters."""
        is_triton = any(_is_triton(scope, decorator) for decorator in function.decorator_list)
        passed: list[Alias] = []

        def numbered(alias: Alias) -> Alias:
            message = f"it is passed to `{function.name}` as `{parameter.arg}`"
            passed.append(alias.then(Step(self.scope.span(given.node), message)))
            kind = Kind.POINTER if is_triton and alias.kind is Kind.TENSOR else alias.kind
            return replace(alias, origin=len(passed) - 1, kind=kind, depth=None, steps=())

        facts, count = [], positional_count(function)
        for index, (parameter, default) in enumerate(parameters(function)):
            if found := call.get(index - skipped if index < count else None, parameter.arg):
                given = found
                facts.append(given.fact.mapped(numbered))
            else:
                is_known = call.is_complete and isinstance(default, ast.Constant)
                facts.append(self.evaluate(default) if is_known else UNKNOWN)
        summary = self.program.summary(scope, function, tuple(facts))
        for number, write in summary.writes.items():
            self.write([passed[number]], write)

        def returned(alias: Alias) -> Alias:
            outer = passed[alias.origin]
            depth = outer.depth if alias.depth is None else self.depth
            return replace(alias, origin=outer.origin, depth=depth, steps=outer.steps)

        return summary.result.mapped(returned)


def _callees(scope: Scope, node: ast.expr, hops: int = _MAX_HOPS) -> Iterator[Meaning]:
    """The functions that a call may reach.

    `kernel[grid]` and `autotune(...)(kernel)` both stand for the kernel.
    """
    inner: list[ast.expr] = []
    match node:
        case ast.Subscript(kernel):
            inner = [kernel]
        case ast.IfExp(_, body, orelse):
            inner = [body, orelse]
        case ast.Call(wrapper, [kernel, *_]):
            wrapper = wrapper.func if isinstance(wrapper, ast.Call) else wrapper
            inner = [kernel] if last_name(wrapper) in _KERNEL_WRAPPERS else []
        case _ if dotted(node).startswith("tl."):  # Projects import it through their own modules.
            yield dotted(node)
        case ast.Attribute(owner, "apply"):
            yield from scope.meanings(ast.Attribute(owner, "forward"))
        case _ if dotted(node):
            for meaning in scope.meanings(node):
                if not (isinstance(meaning, Definition) and isinstance(meaning.node, ast.expr)):
                    yield meaning
                elif hops:
                    yield from _callees(meaning.scope, meaning.node, hops - 1)
    for each in inner:
        yield from _callees(scope, each, hops)


def _result(name: str, receiver: Fact, call: Call) -> Fact:
    """What a method or function of a library gives."""
    aliases = Fact(receiver.aliases).mapped(lambda alias: effects.result(name, alias))
    # NumPy copies to change the order, as in `a.ravel("F")`.
    constants = (given.fact.constant for given in call.positional)
    if ("F",) in constants or call.keywords.keys() & {"order", "copy"}:
        return aliases.mapped(lambda alias: None if alias.is_numpy else alias)
    return aliases


def _tensors(fact: Fact) -> tuple[Alias, ...]:
    """The aliases of a tensor, or of all the tensors in a list."""
    return fact.element().aliases if fact.items else fact.aliases


def _written(op: Op, call: Call) -> Iterator[tuple[Given, str]]:
    for index, argument in enumerate(op.schema.arguments):
        given = call.get(None if argument.keyword_only else index, argument.name)
        if given and argument.is_written and argument.is_tensor:
            yield given, argument.name


def _may_skip_a_write(op: Op, call: Call) -> bool:
    """Whether a constant flag, such as `is_static=True`, may turn one of several writes off."""
    flags = (given.fact.constant for given in (*call.positional, *call.keywords.values()))
    return len(op.schema.written) > 1 and any(flag and type(flag[0]) is bool for flag in flags)


def _is_triton(scope: Scope, decorator: ast.expr) -> bool:
    callee = decorator.func if isinstance(decorator, ast.Call) else decorator
    if last_name(callee) != "jit":
        return False
    return dotted(callee) in ("triton.jit", "gluon.jit") or "triton" in str(scope.resolve(callee))
