"""Find the functional form that an out=, in-place or mutating form must agree with."""

from collections.abc import Iterable
from dataclasses import replace

from opgen.probe.compare import paired_places
from opgen.schema.forms import signature
from opgen.schema.model import Schema


def functional_twin(schema: Schema, family: Iterable[Schema]) -> Schema | None:
    """Of several that fit, the one that leaves the same other arguments written."""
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
