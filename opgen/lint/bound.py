"""Completes a loaded pybind11 function from its C++ source, if that was read."""

from dataclasses import replace

from opgen.sources.op import Op, OpKind
from opgen.sources.registry import Registry


def as_in_source(op: Op, sources: Registry) -> Op:
    """The op with its place, and with C++'s name for each parameter that pybind11 only numbers."""
    if op.kind is not OpKind.BOUND_FUNCTION:
        return op
    count = len(op.schema.arguments)
    named = (each for each in sources.schemaless if each.name == op.name)
    written = next((each for each in named if len(each.schema.arguments) == count), None)
    if not written:
        return op
    pairs = enumerate(zip(op.schema.arguments, written.schema.arguments, strict=True))
    arguments = tuple(
        replace(live, name=read.name) if live.name == f"arg{position}" else live
        for position, (live, read) in pairs
    )
    return replace(op, schema=replace(op.schema, arguments=arguments), named_at=written.named_at)
