"""All that the tracer knows of the files, with a summary of each function that it has read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from opgen.sources.op import Op
from opgen.sources.python.classes import FunctionDefinition
from opgen.sources.python.modules import SourceModule
from opgen.sources.python.syntax import Function
from opgen.sources.python.tracing.callees import MethodIndex
from opgen.sources.python.tracing.extensions import Extensions
from opgen.sources.python.tracing.facts import UNKNOWN, Fact
from opgen.sources.python.tracing.flow import Flow, Saved
from opgen.sources.python.tracing.usage import FunctionFacts
from opgen.sources.python.tracing.writes import Write
from opgen.sources.registry import Registry
from opgen.sources.text import Span
from opgen.sources.trace import Limit

MAX_DEPTH = 24
# How many statements of the functions that they call are read for the ops of one file.
STATEMENTS_FOR_A_FILE, STATEMENTS_FOR_AN_OP = 50_000, 2_000

_Context = tuple[Function, tuple[tuple[str, Fact], ...]]


class Summary(NamedTuple):
    """What a function does with its inputs, each of which is known by its number."""

    writes: dict[int, Write]
    result: Fact = UNKNOWN
    stored: tuple[Saved, ...] = ()


class Codebase:
    """The ops of the files, and a summary of each function for each way in which it is called."""

    def __init__(
        self,
        registry: Registry,
        modules: Sequence[SourceModule],
        kernels: Sequence[tuple[Op, FunctionDefinition]],
        start: Callable[[Codebase, FunctionFacts, dict[str, Fact]], Flow],
    ) -> None:
        self.registry, self._start = registry, start
        self.kernels = dict(reversed(kernels))
        self.decorated = {each.node: op for op, each in kernels if each.node.decorator_list}
        self.methods = MethodIndex(modules)
        self.extensions = Extensions(registry.schemaless, modules)
        self.limits: dict[Span, Limit] = {}
        self.usages: dict[FunctionDefinition, FunctionFacts] = {}
        self._ops: defaultdict[tuple[str, str], list[Op]] = defaultdict(list)
        for op in registry.ops:
            self._ops[op.namespace, op.schema.name].append(op)
        self._summaries: dict[_Context, Summary] = {}
        self._cut_short: dict[_Context, int] = {}  # Each has the depth at which it was called.
        self._depth = self._stops = self._budget = self._spent = 0

    def begin_file(self, ops: int) -> None:
        """Give the ops of the next file their own budget, and nothing that another's cut short."""
        self._budget, self._spent = STATEMENTS_FOR_A_FILE + ops * STATEMENTS_FOR_AN_OP, 0
        while self._cut_short:
            del self._summaries[self._cut_short.popitem()[0]]

    def usage(self, function: FunctionDefinition) -> FunctionFacts:
        if function not in self.usages:
            self.usages[function] = FunctionFacts(
                function.scope.inner(function.node), function.node
            )
        return self.usages[function]

    def summary(self, function: FunctionDefinition, facts: Mapping[str, Fact]) -> Summary:
        """Trace a function, given a fact for each parameter and each variable that it captures."""
        key = function.node, tuple(facts.items())
        if self._depth < self._cut_short.get(key, 0):  # From here it may get further.
            del self._cut_short[key], self._summaries[key]
        if key in self._summaries:
            self._stops += key in self._cut_short
            return self._summaries[key]
        if self._depth >= MAX_DEPTH:
            return self._stop(function, f"calls nest more than {MAX_DEPTH} deep")
        if self._depth and self._spent > self._budget:
            return self._stop(
                function, f"one file's ops call more than {self._budget:,} statements"
            )
        self._summaries[key], stops = Summary({}), self._stops  # What a recursive call sees.
        self._summaries[key] = self._trace(function, facts)
        if self._stops > stops:
            self._cut_short[key] = self._depth
        return self._summaries[key]

    def overloads(self, name: str) -> list[Op]:
        """The ops that `torch.ops.NAMESPACE.NAME` may be. A macro may hide a C++ namespace."""
        namespace, _, rest = name.removeprefix("torch.ops.").partition(".")
        base, *attributes = rest.split(".")
        found = self._ops.get((namespace, base)) or self._ops.get(("", base), [])
        if not attributes:
            return found
        return [op for op in found if (op.schema.overload or "default") == attributes[0]]

    def _trace(self, function: FunctionDefinition, facts: Mapping[str, Fact]) -> Summary:
        flow, depth = self._start(self, self.usage(function), dict(facts)), self._depth
        self._depth += 1
        try:
            flow.execute(function.node.body)
        except RecursionError:  # The writes so far are real.
            self._stop(function, "its code nests too deeply")
            flow.result = None
        finally:
            self._depth = depth
        if depth:
            self._spent += flow.statements
        return Summary(flow.writes.every(), flow.result or UNKNOWN, tuple(flow.stored))

    def _stop(self, function: FunctionDefinition, reason: str) -> Summary:
        self._stops += 1
        self.limits.setdefault(function.span, Limit(function.span, reason))
        return Summary({})
