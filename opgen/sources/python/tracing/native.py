"""What a call of an op or of a bound C++ function writes: by its schema, or by its C++ source."""

from collections.abc import Iterator, Sequence

from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op, OpKind
from opgen.sources.python.modules import LexicalScope
from opgen.sources.python.tracing.arguments import CallArguments, Passed
from opgen.sources.registry import Registry
from opgen.sources.trace import TraceStep

Path = tuple[TraceStep, ...]


def native_writes(
    registry: Registry, ops: Sequence[Op], scope: LexicalScope, call: CallArguments
) -> Iterator[tuple[Passed, Path]]:
    """Each argument that is written, with the path. Of several candidates, all must write it."""
    fitting = [op for op in ops if len(call.positional) <= len(op.schema.arguments)]
    written = [dict(_written(registry, op, scope, call)) for op in fitting]
    for given, steps in written[0].items() if written else ():
        if all(given in others for others in written):
            yield given, steps


def _written(
    registry: Registry, op: Op, scope: LexicalScope, call: CallArguments
) -> Iterator[tuple[Passed, Path]]:
    givens = {
        argument.name: given
        for index, argument in enumerate(op.schema.arguments)
        if (given := call.get(None if argument.keyword_only else index, argument.name))
    }
    inputs = {name: given for name, given in givens.items() if given.fact.has_alias}
    if not _may_skip_a_write(op, call):
        for name in [a.name for a in op.schema.written if a.is_tensor and a.name in inputs]:
            given = inputs.pop(name)
            message = f"it is passed to `{op.name}`, which declares that it writes `{name}`"
            yield given, (TraceStep(scope.span(given.node), message),)
    if not (inputs and has_cpp_kernels(registry)):
        return
    from opgen.sources.cpp.writes import call_writes

    values = {name: given.fact.constant[0] for name, given in givens.items() if given.fact.constant}
    constants = {name: v for name, v in values.items() if isinstance(v, int | None)}
    shown = op.name if op.kind is OpKind.SCHEMA else op.schema.name
    for write in call_writes(registry, op, inputs, constants):
        given = inputs[write.argument]
        step = TraceStep(scope.span(given.node), f"it is passed to `{shown}` as `{write.argument}`")
        yield given, (step, *write.steps)


def _may_skip_a_write(op: Op, call: CallArguments) -> bool:
    """Whether a constant flag, such as `is_static=True`, may turn one of several writes off."""
    flags = (given.fact.constant for given in (*call.positional, *call.keywords.values()))
    return len(op.schema.written) > 1 and any(flag and type(flag[0]) is bool for flag in flags)
