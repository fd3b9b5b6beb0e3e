"""The backward passes that can be tried on a call."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from opgen.backends.base import Backend
from opgen.codegen import declaration
from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.crashes import BACKWARD
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.tapes import Tape, Tensors, by_autograd, by_formula, differentiated
from opgen.detectors.observation import Depth
from opgen.dtypes import is_inexact
from opgen.inputs.case import Case, Place, TensorSpec, leaves
from opgen.repro.helpers.common import KernelError, attempt, seeded, tensors_in
from opgen.repro.terms import (
    OP,
    SEED,
    Apply,
    Inputs,
    OpForm,
    Term,
    arguments,
    label_of,
    parameter,
    plain_call,
)
from opgen.runtime.derivatives import Formula, Input, Output, outputs_of
from opgen.targets.base import LoadedOp

_MOST_ALONE = 6


class BackwardDetector(Detector):
    """A detector that runs backward passes."""

    depth: ClassVar[Depth] = Depth.EXTENDED
    needs_autograd = True
    during = BACKWARD

    def applies(self) -> bool:
        return bool(self.op.formulas) or self.op.has_autograd

    def trials(self, call: Call, case: Case) -> list[Trial]:
        """One for each set of inputs whose gradients a caller may ask for, the largest first."""
        op, inputs = self.op, floating_inputs(self.op, case)
        via = Apply(seeded, OP, SEED) if call.returned.drew else OP
        if op.formulas:
            formulas = range(len(op.formulas))
            return list(filter(None, (_by_formula(op, via, case, n, inputs) for n in formulas)))
        # A backward pass skips what is not needed, so each is tried alone too.
        alone = [[label] for label in inputs][: 1 if self.is_brief else _MOST_ALONE]
        groups = [[*inputs], *alone] if len(inputs) > 1 else alone
        written = sorted({*op.domain.written, *call.changed})
        return [by_torch(case, {n: inputs[n] for n in each}, written, via) for each in groups]

    def started(self, call: Call) -> Iterator[Trial]:
        """The trials of the call itself that have outputs to send a gradient into."""
        for trial in self.trials(call, call.case) if differences.is_plain(call.case) else ():
            with suppress(KernelError):
                tape = trial.forward(call)
                if outputs := floating(self.op.backend, tape.tensors, tape.differentiable):
                    yield trial.into(self.op.backend, outputs)


@dataclass(frozen=True)
class Trial:
    """One backward pass: the call, the `inputs` that need a gradient, and each output's own.

    `taped` is the op, made to return a `Tape`.
    """

    case: Case
    inputs: dict[str, TensorSpec]
    taped: Term
    incoming: dict[str, TensorSpec] = field(default_factory=dict)

    def into(self, backend: Backend, outputs: Tensors) -> Trial:
        """The trial with a gradient to send into each of these outputs."""
        described = ((label, backend.describe(tensor)[:2]) for label, tensor in outputs.items())
        specs = {n: differences.incoming(*form, i) for i, (n, form) in enumerate(described)}
        return replace(self, incoming=specs)

    @property
    def incoming_term(self) -> Inputs:
        return Inputs(dict(self.incoming), tuple(self.incoming), "incoming")

    @property
    def both_passes(self) -> Term:
        return Apply(differentiated, self.taped, self.incoming_term)

    def forward(self, call: Call, point: Mapping[str, Any] | None = None) -> Tape:
        """Call the op on new arguments, which hold the values of `point` where it has them."""
        if point is None:
            call.announce(plain_call(self.case, self.taped))
        values = call.runner.value(arguments(self.case))()
        for label, moved in (point or {}).items():
            tensor = tensors_in(**values)[label]
            tensor[...] = tensor.new_tensor(moved) if hasattr(tensor, "new_tensor") else moved
        tape: Tape = attempt(call.runner.value(self.taped), **values)
        return tape

    def backward(self, call: Call, tape: Tape) -> Tensors:
        call.announce(plain_call(self.case, self.both_passes))
        gradients: Tensors = attempt(tape.backward, call.runner.value(self.incoming_term)())
        return gradients


def by_torch(
    case: Case, inputs: dict[str, TensorSpec], written: Iterable[str], via: Term = OP
) -> Trial:
    return Trial(case, inputs, Apply(by_autograd, via, [*inputs], [*map(parameter, written)]))


def _by_formula(
    op: LoadedOp, via: Term, case: Case, index: int, inputs: dict[str, TensorSpec]
) -> Trial | None:
    formula = op.formulas[index][0]
    places: dict[str, str] = {}
    for position, name in enumerate(map(parameter, formula.inputs)):
        root = f"result[{position}]" if len(formula.inputs) > 1 else "result"
        own = (label for label in inputs if label.partition("[")[0] == name)
        places |= {label: root + label.removeprefix(name) for label in own}
    taped = Apply(by_formula, via, OpForm("formula", index), _terms(op, formula), places)
    return Trial(case, {label: inputs[label] for label in places}, taped) if places else None


def _terms(op: LoadedOp, formula: Formula) -> list[list[str]]:
    parameters, results = declaration.parameters(op.schema), declaration.results(op.schema)
    outputs = [
        parameter(str(output.alias))
        if output.alias in op.domain.written
        else str(Place("", (index,) if len(results) > 1 else ()))
        for index, output in enumerate(outputs_of(parameters, results))
    ]
    return [
        ["input", parameter(term.name)]
        if isinstance(term, Input)
        else ["output" if isinstance(term, Output) else "gradient", outputs[term.index]]
        for term in formula.terms
    ]


def floating_inputs(op: LoadedOp, case: Case) -> dict[str, TensorSpec]:
    outs = {out.name for out in op.schema.outs}
    return {
        label_of(Place(name, path)): spec
        for name, value in case.items()
        for path, spec in leaves(value)
        if isinstance(spec, TensorSpec) and is_inexact(spec.dtype) and spec.numel
        if name not in outs
    }


def floating(backend: Backend, tensors: Tensors, labels: Iterable[str]) -> Tensors:
    """Those of the labelled tensors that are floating and dense, and have elements."""
    found = {}
    for label in (label for label in labels if backend.is_tensor(tensors.get(label))):
        shape, dtype, layout = backend.describe(tensors[label])
        if is_inexact(dtype) and layout == "dense" and 0 not in shape:
            found[label] = tensors[label]
    return found


def floating_results(backend: Backend, tape: Tape) -> Tensors:
    results = (label for label in tape.tensors if label.partition("[")[0] == "result")
    return floating(backend, tape.tensors, results)


def is_refused_by_autograd(op: LoadedOp, tape: Tape, raised: KernelError) -> bool:
    """Whether a backward pass in Python returned gradients of the wrong number or shapes.

    A compiled kernel may return from a call that its backward pass is not meant for.
    """
    if op.formulas or op.composite or (op.kernels and not op.kernels.is_python):
        return False
    from torch.autograd.function import BackwardCFunction

    frame = [frame for frame, _ in traceback.walk_tb(raised.error.__traceback__)][-1]
    nodes = (tape.tensors[label].grad_fn for label in tape.differentiable)
    is_python = all(isinstance(node, BackwardCFunction) for node in nodes)
    return is_python and frame.f_globals.get("__name__") == "torch.autograd.graph"
