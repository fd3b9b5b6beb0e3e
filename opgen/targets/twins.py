"""Find the functional form that an out=, in-place or mutating form must agree with."""

from collections.abc import Iterable
from dataclasses import replace

from opgen.inputs.case import Place
from opgen.schema.forms import signature
from opgen.schema.model import Schema


def functional_twin(schema: Schema, family: Iterable[Schema]) -> Schema | None:
    """The functional form of a schema among its family, if there is one.

    Of several that fit, it is the one that leaves the same other arguments written.
    """
    written = {argument.name for argument in schema.written}
    wanted = signature(replace(schema, namespace=""))
    fitting = [
        other
        for other in family
        if not other.is_inplace
        and not other.outs
        and {argument.name for argument in other.written} < written
        and signature(replace(other, namespace="")) == wanted
        and len(paired_places(schema, other)) >= max(len(schema.outs), 1)
    ]
    return max(fitting, key=lambda other: len(other.written), default=None)


def paired_places(schema: Schema, twin: Schema) -> list[tuple[Place, Place]]:
    """Where an out=, in-place or mutating form leaves each result of its functional twin."""
    twin_writes = {argument.name for argument in twin.written}
    written = [Place(a.name) for a in schema.written if a.name not in twin_writes and not a.is_out]
    returned = [_result(schema, i) for i, r in enumerate(schema.returns) if not r.is_written]
    outs = [Place(out.name) for out in schema.outs]
    ours = outs + (written + returned if schema.is_inplace else returned + written)
    theirs = [_result(twin, index) for index in range(len(twin.returns))]
    if len(ours) != len(theirs):
        ours = outs if len(outs) <= len(theirs) else []
    return list(zip(ours, theirs, strict=False))


def _result(schema: Schema, index: int) -> Place:
    return Place("", (index,) if len(schema.returns) > 1 else ())
