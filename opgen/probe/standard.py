"""What a call must agree with."""

from typing import NamedTuple

from opgen.backends.base import Subject
from opgen.probe.case import Case, Place, map_specs
from opgen.probe.compare import paired_places
from opgen.schema.model import Schema
from opgen.targets.binding import Callee


class Standard(NamedTuple):
    """Another call. `places` pair where the op leaves a tensor with where this call leaves it.

    `blanks` are the arguments that it gets as contiguous zeros.
    """

    callee: Callee
    schema: Schema
    places: list[tuple[Place, Place]]
    blanks: tuple[str, ...] = ()

    def arguments(self, case: Case) -> Case:
        shared = {a.name: case[a.name] for a in self.schema.arguments if a.name in case}
        return shared | {
            name: map_specs(case[name], lambda spec: spec._replace(fill="zeros", layout="padded"))
            for name in self.blanks
        }


def twin_standard(subject: Subject) -> Standard | None:
    if not (twin := subject.twin):
        return None
    return Standard(twin.callee, twin.schema, paired_places(subject.schema, twin.schema))


def standard_of(subject: Subject) -> Standard | None:
    """A CUDA kernel answers to its reference, and another form to its functional twin.

    An out= form without a twin answers to itself, since `out` must not affect the result.
    """
    schema = subject.schema
    if subject.reference:
        made = (Place(""), *(Place(argument.name) for argument in schema.written))
        return Standard(subject.reference, schema, [(place, place) for place in made])
    if subject.twin:
        return twin_standard(subject)
    if outs := tuple(out.name for out in schema.outs if out.name.startswith("out")):
        return Standard(subject.callee, schema, [(Place(out), Place(out)) for out in outs], outs)
    return None
