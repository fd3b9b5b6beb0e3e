"""Traces the tensor arguments of an op through its C++ kernels, each to a write."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence

from opgen.schema.model import Argument
from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.flow.contexts import CallContext, Constants, context_of, may_decide
from opgen.sources.cpp.flow.frame import FlowFrame
from opgen.sources.cpp.flow.passing import CallSite, is_other_instance
from opgen.sources.cpp.flow.values import ITEMS, FlowValue, Trail, ValueKind, record
from opgen.sources.cpp.routines import Routine
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.text import SourceFile, Span
from opgen.sources.trace import Limit, TracedWrite, TraceStep

Given = Mapping[str, bool | int | None]

_MAX_QUOTED = 80
_CONTROL = re.compile(r"\b(?:for|if|while)\b")
_TENSOR = FlowValue(ValueKind.TENSOR, Trail())


def cpp_writes(registry: Registry) -> Iterator[TracedWrite]:
    """The writes of each op's C++ kernels that no `!` declares."""
    analysis = Analysis.of(registry)
    for op in registry.ops:
        if op.literal:
            yield from _undeclared(analysis, op)


def op_writes(registry: Registry, op: Op) -> list[TracedWrite]:
    """The path to one write of each argument that an op's C++ kernels write, declared or not."""
    return list(_writes(Analysis.of(registry), op, op.schema.arguments, {}))


def call_writes(
    registry: Registry, op: Op, names: Container[str], constants: Given
) -> list[TracedWrite]:
    """The same for some arguments of one call, which gives `constants` as literals."""
    analysis = Analysis.of(registry)
    possible = {write.argument for write in _undeclared(analysis, op)}
    named = (argument for argument in op.schema.arguments if argument.name in names)
    arguments = [each for each in named if each.is_written or each.name in possible]
    return list(_writes(analysis, op, arguments, constants)) if arguments else []


def _undeclared(analysis: Analysis, op: Op) -> Iterator[TracedWrite]:
    return _writes(analysis, op, [each for each in op.schema.arguments if not each.is_written], {})


def limits(registry: Registry) -> list[Limit]:
    """Where the traces so far have stopped: in each file, the first place for each reason."""
    program = Analysis.of(registry).program
    found: dict[tuple[SourceFile, str], Limit] = {}
    for place, reason in sorted(program.stops.items()):
        span = program.span(place)
        found.setdefault((span.file, reason), Limit(span, reason))
    return list(found.values())


def _writes(
    analysis: Analysis, op: Op, arguments: Sequence[Argument], constants: Given
) -> Iterator[TracedWrite]:
    for kernel in analysis.kernels(op):
        for write in kernel_writes(analysis, op, kernel, arguments, constants):
            arguments = [argument for argument in arguments if argument.name != write.argument]
            yield write


def kernel_writes(
    analysis: Analysis,
    op: Op,
    kernel: Routine,
    arguments: Sequence[Argument],
    constants: Given | None = None,
) -> Iterator[TracedWrite]:
    """The path to one write of each of these arguments, where one is found."""
    fixed = _fixed(op, kernel, constants) if constants else ()
    for instance in _instances(analysis, op, kernel):
        context = instance._replace(constants=(instance.constants or ()) + fixed)
        for write in _instance_writes(analysis, op, kernel, context, arguments):
            arguments = [argument for argument in arguments if argument.name != write.argument]
            yield write


def _fixed(op: Op, kernel: Routine, constants: Given) -> Constants:
    """The parameters whose constants may settle a condition. An optional that is None is false."""
    positions = kernel.positions(op.schema)
    given = (
        (kernel.parameters[positions[name]], constants[name])
        for name in positions.keys() & constants
    )
    return tuple(
        sorted(
            (parameter.name, False if value is None else value)
            for parameter, value in given
            if may_decide(kernel, parameter)
            and (value is None or parameter.type.name != "optional")
        )
    )


def _instances(analysis: Analysis, op: Op, kernel: Routine) -> list[CallContext]:
    """What the template arguments fix, in each registration of the kernel for the op."""
    if "template" not in kernel.head.texts:
        return [CallContext(())]
    contexts = []
    for routine, binding in analysis.bindings.instances(analysis.registered(op)):
        registrar = FlowFrame(analysis.summaries, binding.registrar, CallContext(()))
        site = CallSite((), (), binding.function.place, binding.template)
        if routine is kernel and not is_other_instance(registrar, kernel, site):
            contexts.append(context_of(kernel, site, registrar))
    return list(dict.fromkeys(contexts))


def _instance_writes(
    analysis: Analysis,
    op: Op,
    kernel: Routine,
    instance: CallContext,
    arguments: Sequence[Argument],
) -> Iterator[TracedWrite]:
    positions = kernel.positions(op.schema)
    tensors = {positions[a.name]: a for a in arguments if a.is_tensor and a.name in positions}

    def write_of(traced: Sequence[int], constants: Constants | None) -> Trail | None:
        inputs: list[FlowValue | None] = [None] * (len(kernel.parameters) + 1)
        for at in traced:
            inputs[at] = record({ITEMS: _TENSOR}) if tensors[at].is_list else _TENSOR
        return analysis.summaries.of(kernel, inputs, instance._replace(constants=constants)).write

    # Most arguments are not written, and one pass over a group, with no constants, shows that.
    groups = [list(tensors)] if tensors else []
    while groups:
        group = groups.pop()
        if not (write := write_of(group, None)):
            continue
        at = write.origin
        if len(group) > 1:
            groups.append([other for other in group if other != at])
        # An optional can only be written by a call that passes it.
        name = kernel.parameters[at].name
        is_set = tensors[at].is_optional and not kernel.assigned(name)
        given = ((name, True),) if is_set else ()
        if write := write_of([at], (instance.constants or ()) + given):
            first = f"`{tensors[at].name}` is passed to {kernel.shown} as `{name}`"
            steps = [(kernel.parameters[at].place, first), *write.steps]
            spans = ((analysis.program.span(place), message) for place, message in steps)
            path = (
                TraceStep(span, said or f"it is written: `{quoted(span)}`") for span, said in spans
            )
            yield TracedWrite(op, tensors[at].name, tuple(path))


def quoted(span: Span) -> str:
    """The code from the span's line to the end of its statement, on one short line."""
    text = span.file.text
    start = max(span.file.line_start(span.start), span.start - _MAX_QUOTED)
    if span.start - start > _MAX_QUOTED // 3:
        start = max(start, *(text.rfind(mark, start, span.start) + 1 for mark in ";{"))
        start = span.start if _CONTROL.search(text, start, span.start) else start
    rest = re.match(r"[^;{}]*(?:\{[^;\n]*)?;?", text[span.start : span.start + 4 * _MAX_QUOTED])
    line = " ".join((text[start : span.start] + (rest[0] if rest else "")).split())
    return line if len(line) <= _MAX_QUOTED else f"{line[: _MAX_QUOTED - 3]}..."
