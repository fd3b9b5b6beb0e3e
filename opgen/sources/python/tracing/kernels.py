"""Link each op to its Python kernels, and trace what they write."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from opgen.schema.model import Argument, innermost
from opgen.sources.op import Op
from opgen.sources.python.declarations import PythonKernel
from opgen.sources.python.syntax import Function, parameters, positional_count
from opgen.sources.python.tracing.calls import Program
from opgen.sources.python.tracing.facts import UNKNOWN, Alias, Fact, Kind
from opgen.sources.registry import Registry
from opgen.sources.trace import Step, TracedWrite


def python_writes(registry: Registry) -> Iterator[TracedWrite]:
    """The writes of each op's Python and Triton kernels, whether declared or not."""
    kernels = list(dict.fromkeys(_linked(registry)))
    program = Program(registry.ops, kernels)
    for op, (_, scope, function) in kernels:
        arguments = op.schema.arguments
        pairs = list(_paired(op, function))
        facts = tuple(UNKNOWN if at is None else _fact(arguments[at], at) for _, at in pairs)
        writes = program.summary(scope, function, facts).writes
        for parameter, at in pairs:
            if at in writes:
                message = f"`{parameter.arg}` is a parameter of `{function.name}`"
                steps = Step(scope.span(parameter), message), *writes[at].steps
                yield TracedWrite(op, arguments[at].name, steps)


def _linked(registry: Registry) -> Iterator[tuple[Op, PythonKernel]]:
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
                yield op, kernel._replace(op=op)


def _paired(op: Op, function: Function) -> Iterator[tuple[ast.arg, int | None]]:
    """Each parameter, and the position of the argument that the dispatcher passes for it."""
    positions = {a.name: at for at, a in enumerate(op.schema.arguments) if a.keyword_only}
    count = min(positional_count(function), len(op.schema.arguments) - len(positions))
    for index, (parameter, _) in enumerate(parameters(function)):
        yield parameter, index if index < count else positions.get(parameter.arg)


def _fact(argument: Argument, origin: int) -> Fact:
    if argument.is_tensor:
        alias = Alias(origin, Kind.LIST if argument.is_list else Kind.TENSOR)
        return Fact((alias,), may_be_none=argument.is_optional)
    is_integer = innermost(argument.type).name in ("int", "SymInt") and not argument.is_list
    return Fact(may_be_none=argument.is_optional, is_integer=is_integer)
