"""Traces each tensor argument of an op through its C++ kernels, to a write."""

from collections.abc import Iterator

from opgen.schema.model import Argument
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.summaries import Context
from opgen.sources.cpp.values import ITEMS, Kind, Trail, Value, record
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.text import Span
from opgen.sources.trace import Step, TracedWrite

_MAX_QUOTED = 80


def cpp_writes(registry: Registry) -> Iterator[TracedWrite]:
    """The writes that no `!` declares."""
    analysis = Analysis.of(registry)
    for op in registry.ops:
        kernels = analysis.kernels(op) if op.literal else []
        for argument in op.schema.arguments:
            if not argument.is_written and (steps := trace(analysis, op, argument, kernels)):
                yield TracedWrite(op, argument.name, steps)


def trace(
    analysis: Analysis, op: Op, argument: Argument, kernels: list[Routine]
) -> tuple[Step, ...]:
    """The path to the first write of the argument that is found. It is empty if none is."""
    if not argument.is_tensor:
        return ()
    tensor = Value(Kind.TENSOR, Trail())
    value = record({ITEMS: tensor}) if argument.is_list else tensor
    for kernel in kernels:
        if (at := kernel.position_of(op.schema, argument)) is None:
            continue
        inputs = [value if n == at else None for n in range(len(kernel.parameters) + 1)]
        if not analysis.summaries.of(kernel, inputs, Context()).write:
            continue  # Constants can only rule a write out, so most arguments need none.
        # An optional can only be written by a call that passes it.
        name = kernel.parameters[at].name
        is_set = argument.is_optional and not kernel.assigned(name)
        context = Context(((name, True),) if is_set else ())
        if write := analysis.summaries.of(kernel, inputs, context).write:
            first = kernel.parameters[at].place, f"`{argument.name}` is {_role(kernel, at)}"
            spans = ((analysis.program.span(place), text) for place, text in (first, *write.steps))
            return tuple(
                Step(span, text or f"it is written: {_line(span)}") for span, text in spans
            )
    return ()


def _role(kernel: Routine, at: int) -> str:
    name = kernel.name if kernel.outer else f"`{kernel.name}`"
    return f"passed to {name} as `{kernel.parameters[at].name}`"


def _line(span: Span) -> str:
    file = span.file
    start = max(file.line_start(span.start), span.start - _MAX_QUOTED // 2 - 20)
    line = " ".join(file.text[start : min(file.line_end(span.start), start + 400)].split())
    return f"`{line}`" if len(line) <= _MAX_QUOTED else f"`{line[: _MAX_QUOTED - 3]}...`"
