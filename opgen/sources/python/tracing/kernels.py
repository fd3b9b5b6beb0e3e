"""Link each op to its Python kernels, and trace what they write."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from opgen.schema.model import Argument, innermost
from opgen.sources.op import Op
from opgen.sources.python.autograd_functions import AutogradFunction
from opgen.sources.python.classes import FunctionDefinition
from opgen.sources.python.modules import SourceModule
from opgen.sources.python.syntax import Function, parameters, positional_count
from opgen.sources.python.tracing.calls import CallingFlow
from opgen.sources.python.tracing.facts import UNKNOWN, Fact, Holder, InputAlias
from opgen.sources.python.tracing.passes import function_writes
from opgen.sources.python.tracing.program import Codebase
from opgen.sources.python.tracing.unreached import unreached_kernels
from opgen.sources.registry import Registry
from opgen.sources.text import Span
from opgen.sources.trace import Limit, TracedWrite, TraceStep

Root = tuple[Op, FunctionDefinition] | AutogradFunction


def trace_python(
    registry: Registry, modules: list[SourceModule]
) -> tuple[list[TracedWrite], list[Limit], list[Span]]:
    """Every write of an op's Python kernels, where tracing stopped, and the kernels of no op."""
    kernels = list(dict.fromkeys(_linked(registry)))
    program = Codebase(registry, modules, kernels, CallingFlow)
    by_file: defaultdict[SourceModule, list[Root]] = defaultdict(list)
    for op, kernel in kernels:
        by_file[kernel.scope.module].append((op, kernel))
    for contents in registry.files:
        for function in contents.autograd_functions:
            by_file[function.definition.scope.module].append(function)
    writes: list[TracedWrite] = []
    for roots in by_file.values():
        program.begin_file(len(roots))
        for root in roots:
            if isinstance(root, AutogradFunction):
                writes += function_writes(program, root)
            else:
                writes += _kernel_writes(program, *root)
    return writes, list(program.limits.values()), unreached_kernels(modules, program.usages)


def _kernel_writes(program: Codebase, op: Op, kernel: FunctionDefinition) -> Iterator[TracedWrite]:
    arguments = op.schema.arguments
    pairs = list(_paired(op, kernel.node))
    facts = {p.arg: UNKNOWN if at is None else _fact(arguments[at], at) for p, at in pairs}
    if vararg := kernel.node.args.vararg:
        rest = range(positional_count(kernel.node), sum(not a.keyword_only for a in arguments))
        facts[vararg.arg] = Fact.of_items(_fact(arguments[at], at) for at in rest)
        pairs += ((vararg, at) for at in rest)
    writes = program.summary(kernel, facts).writes
    for parameter, at in pairs:
        if at in writes:
            message = f"`{parameter.arg}` is a parameter of `{kernel.node.name}`"
            steps = TraceStep(kernel.scope.span(parameter), message), *writes[at].steps
            yield TracedWrite(op, arguments[at].name, steps)


def _linked(registry: Registry) -> Iterator[tuple[Op, FunctionDefinition]]:
    """Each op with each Python kernel that is registered for it."""
    kernels = [kernel for contents in registry.files for kernel in contents.python_kernels]
    ops: defaultdict[object, list[Op]] = defaultdict(list)
    for op in registry.ops:
        if op.literal:
            ops[op.name].append(op)
    for kernel in dict.fromkeys(kernels):
        if isinstance(kernel.op, Op):
            ops[kernel.function].append(kernel.op)
    for kernel in kernels:
        for op in [kernel.op] if isinstance(kernel.op, Op) else ops[kernel.op]:
            # A bare name is known to be the same op only within one file.
            is_beside = op.literal and op.literal.file is kernel.scope.module.file
            if op.namespace or is_beside or op is kernel.op:
                yield op, FunctionDefinition(kernel.scope, kernel.function)


def _paired(op: Op, function: Function) -> Iterator[tuple[ast.arg, int | None]]:
    """Each parameter, and the position of the argument that the dispatcher passes for it."""
    positions = {a.name: at for at, a in enumerate(op.schema.arguments) if a.keyword_only}
    count = min(positional_count(function), len(op.schema.arguments) - len(positions))
    for index, (parameter, _) in enumerate(parameters(function)):
        yield parameter, index if index < count else positions.get(parameter.arg)


def _fact(argument: Argument, origin: int) -> Fact:
    if argument.is_tensor:
        alias = InputAlias(origin, Holder.LIST if argument.is_list else Holder.TENSOR)
        return Fact((alias,), may_be_none=argument.is_optional)
    is_integer = innermost(argument.type).name in ("int", "SymInt") and not argument.is_list
    return Fact(may_be_none=argument.is_optional, is_integer=is_integer)
