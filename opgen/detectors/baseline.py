"""The baseline of an op: another call, whose outputs its own must agree with."""

from collections.abc import Container
from typing import Any, NamedTuple

from opgen.detectors.runner import Returned, Runner
from opgen.inputs.case import Case, Place, TensorSpec, Value, map_specs, specs_in
from opgen.inputs.strides import UNSIZED
from opgen.schema.model import Schema
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee
from opgen.targets.twins import paired_places


class Baseline(NamedTuple):
    """`places` pair where the op leaves a tensor with where this call leaves it.

    `blanks` are the arguments that it gets as contiguous zeros.
    """

    callee: Callee
    schema: Schema
    places: list[tuple[Place, Place]]
    blanks: tuple[str, ...] = ()

    def arguments(self, case: Case) -> Case:
        shared = {a.name: case[a.name] for a in self.schema.arguments if a.name in case}
        return shared | {
            name: map_specs(case[name], lambda spec: spec._replace(fill="zeros", strides="padded"))
            for name in self.blanks
        }

    def call(self, runner: Runner, case: Case, zeroed: Container[str] = ()) -> Returned:
        host = runner.host
        returned = host.call(self.callee, self.schema, self.arguments(case), zeroed)
        return returned._replace(drew=host.generators.drew_from_default())


def twin_baseline(op: LoadedOp) -> Baseline | None:
    if not (twin := op.twin):
        return None
    return Baseline(twin.callee, twin.schema, paired_places(op.schema, twin.schema))


def baseline_of(op: LoadedOp) -> Baseline | None:
    """A CUDA kernel answers to its reference, and another form to its functional twin.

    An out= form without a twin answers to itself, since `out` must not affect the result.
    """
    schema = op.schema
    if op.reference:
        made = (Place(""), *(Place(argument.name) for argument in schema.written))
        return Baseline(op.reference, schema, [(place, place) for place in made])
    if op.twin:
        return twin_baseline(op)
    if outs := tuple(out.name for out in schema.outs if out.name.startswith("out")):
        return Baseline(op.callee, schema, [(Place(out), Place(out)) for out in outs], outs)
    return None


def fitted_outs(op: LoadedOp, twin: Baseline, host: Runner, case: Case, made: Returned) -> Case:
    """The out= arguments, with the shapes and dtypes of what the functional form has `made`."""

    def like(result: Any, templates: list[TensorSpec]) -> Value:
        if isinstance(result, list | tuple):
            return tuple(like(item, templates) for item in result)
        template = templates[0] if templates else TensorSpec((), fill="poison")
        if not host.backend.is_tensor(result):
            return template._replace(shape=(0,))
        shape, dtype, layout = host.backend.describe(result)
        shape = (0,) if template.strides == UNSIZED else shape
        return TensorSpec(shape, dtype, template.fill, template.strides, layout)

    return {
        ours.name: like(made.at(theirs), specs_in(case[ours.name]))
        for ours, theirs in twin.places
        if ours.name in op.domain.fitted
    }
