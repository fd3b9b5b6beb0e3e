"""The baseline of an op: another call, whose outputs its own must agree with."""

from typing import Any, NamedTuple

from opgen.backends.base import Backend
from opgen.detectors.run import Run
from opgen.inputs.case import Case, Place, TensorSpec, Value, map_specs, specs_in
from opgen.inputs.strides import UNSIZED
from opgen.repro.terms import OP, REFERENCE, TWIN, OpForm, label_of
from opgen.targets.base import LoadedOp
from opgen.targets.twins import paired_places


class BaselineCall(NamedTuple):
    """`places` pair where the op leaves a tensor with where this call leaves it.

    It takes the arguments in `names`, and gets the `blanks` among them as contiguous zeros.
    """

    form: OpForm
    names: frozenset[str]
    places: list[tuple[Place, Place]]
    blanks: tuple[str, ...] = ()
    on_host: bool = False

    def run(self, case: Case) -> Run:
        """Its outputs go by the op's own labels."""
        given = {name: value if name in self.names else None for name, value in case.items()} | {
            name: map_specs(case[name], _blank) for name in self.blanks
        }
        if self.on_host:  # A script has CuPy's way to lay out strides.
            given = {name: map_specs(value, _contiguous) for name, value in given.items()}
        outputs = {label_of(ours): label_of(theirs) for ours, theirs in self.places}
        return Run(given, outputs, self.form, on_host=self.on_host)


def _blank(spec: TensorSpec) -> TensorSpec:
    return spec._replace(fill="zeros", strides="padded")


def _contiguous(spec: TensorSpec) -> TensorSpec:
    return spec if spec.strides == "expanded" else spec._replace(strides="plain")


def twin_baseline(op: LoadedOp) -> BaselineCall | None:
    if not (twin := op.twin):
        return None
    names = frozenset(argument.name for argument in twin.schema.arguments)
    return BaselineCall(TWIN, names, paired_places(op.schema, twin.schema), on_host=_is_cupy(op))


def baseline_of(op: LoadedOp) -> BaselineCall | None:
    """A CUDA kernel answers to its reference, and another form to its functional twin.

    An out= form without a twin answers to itself, since `out` must not affect the result.
    """
    names = frozenset(argument.name for argument in op.schema.arguments)
    if op.reference:
        made = (Place(""), *map(Place, op.domain.written))
        return BaselineCall(REFERENCE, names, [(at, at) for at in made], on_host=_is_cupy(op))
    if op.twin:
        return twin_baseline(op)
    if outs := tuple(out.name for out in op.schema.outs if out.name.startswith("out")):
        return BaselineCall(OP, names, [(Place(out), Place(out)) for out in outs], outs)
    return None


def _is_cupy(op: LoadedOp) -> bool:
    return bool(op.reference) and op.backend.device != "cpu"


def fitted_outs(op: LoadedOp, twin: BaselineCall, host: Backend, case: Case, made: Any) -> Case:
    """The out= arguments, with the shapes and dtypes of what the functional form has `made`."""

    def like(result: Any, templates: list[TensorSpec]) -> Value:
        if isinstance(result, list | tuple):
            return tuple(like(item, templates) for item in result)
        template = templates[0] if templates else TensorSpec((), fill="poison")
        if not host.is_tensor(result):
            return template._replace(shape=(0,))
        shape, dtype, layout = host.describe(result)
        shape = (0,) if template.strides == UNSIZED else shape
        return TensorSpec(shape, dtype, template.fill, template.strides, layout)

    return {
        ours.name: like(made[theirs.path[0]] if theirs.path else made, specs_in(case[ours.name]))
        for ours, theirs in twin.places
        if ours.name in op.domain.fitted
    }
