"""What it takes to differentiate an op, in this process and in a reproducer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opgen.backends.base import Backend
from opgen.detectors.gradients.differences import Mismatch, Point, incoming
from opgen.detectors.runner import KernelError, Returned, Runner
from opgen.dtypes import is_inexact
from opgen.inputs.case import Case, Place, TensorSpec, leaves
from opgen.repro.script import Script
from opgen.repro.source import source_of
from opgen.targets.base import LoadedOp

Inputs = tuple[Place, ...]
Tensors = Mapping[Place, Any]


class InvalidGradientError(KernelError):
    """A backward pass returned, and autograd refused the number or the shapes of its gradients."""


class Trial(NamedTuple):
    """One backward pass: the call, the `inputs` that need a gradient, and each output's own."""

    case: Case
    inputs: Inputs
    incoming: Mapping[Place, TensorSpec] = {}


class Note(NamedTuple):
    """What an assertion needs. `strided` is the trial again, with other incoming strides."""

    trial: Trial
    mismatch: Mismatch | None = None
    strided: Trial | None = None


class Tape(NamedTuple):
    """A forward pass. `outputs` are its floating outputs, and `differentiable` some of those.

    `backward` takes incoming gradients, and gives the gradient of each input, or None for one that
    gets none. It raises `KernelError`.
    """

    returned: Returned
    outputs: Tensors
    differentiable: list[Place]
    backward: Callable[[Tensors], Tensors]


class Differentiator(ABC):
    """Runs the forward and backward passes of one op."""

    def __init__(self, op: LoadedOp) -> None:
        self.op = op

    @abstractmethod
    def groups(self, case: Case) -> list[Inputs]:
        """The sets of inputs whose gradients a caller may ask for together, the largest first."""

    @abstractmethod
    def forward(self, runner: Runner, trial: Trial, point: Point | None = None) -> Tape:
        """Call the op on new arguments, which hold the values of `point` where it has them."""

    @abstractmethod
    def source(self, script: Script, trial: Trial, at: Place) -> tuple[list[str], str]:
        """Statements that call the op, and an expression in `incoming` for the gradient at `at`."""

    def backward(self, runner: Runner, trial: Trial) -> Tensors:
        return self.forward(runner, trial).backward(build_incoming(runner, trial))

    def define(self, script: Script, trial: Trial, at: Place, nudge: str | None = None) -> None:
        """Add `forward()`, which returns the outputs and their backward pass, and `incoming`."""
        statements, gradient = self.source(script, trial, at)
        script.block(
            "def forward(nudge=0.0):" if nudge else "def forward():",
            *script.inputs(trial.case),
            *filter(None, [nudge]),
            *statements,
            f"return {listed(script, trial.incoming)}, lambda incoming: {gradient}",
        )
        script.add("", "", f"incoming = {incoming_source(script, trial)}")


def floating_inputs(op: LoadedOp, case: Case) -> Inputs:
    outs = {out.name for out in op.schema.outs}
    return tuple(
        Place(name, path)
        for name, value in case.items()
        for path, spec in leaves(value)
        if isinstance(spec, TensorSpec) and is_inexact(spec.dtype) and spec.numel
        if name not in outs
    )


def floating_outputs(runner: Runner, returned: Returned, *places: Place) -> dict[Place, Any]:
    """The dense ones that have elements. A tensor that is at two places counts once."""
    found: dict[int, tuple[Place, Any]] = {}
    for at, tensor in (pair for place in places for pair in runner.tensors(returned, place)):
        shape, dtype, layout = runner.backend.describe(tensor)
        if is_inexact(dtype) and layout == "dense" and 0 not in shape:
            found.setdefault(id(tensor), (at, tensor))
    return dict(found.values())


def incoming_for(backend: Backend, outputs: Tensors) -> dict[Place, TensorSpec]:
    """A gradient to send into each of these outputs."""
    return {
        at: incoming(*backend.describe(tensor)[:2], position)
        for position, (at, tensor) in enumerate(outputs.items())
    }


def build_incoming(runner: Runner, trial: Trial) -> Tensors:
    built = runner.builder.build({"": tuple(trial.incoming.values())})[""]
    return dict(zip(trial.incoming, built, strict=True))


def incoming_source(script: Script, trial: Trial) -> str:
    return source_of(tuple(trial.incoming.values()), "", script.seed, script.dialect)


def listed(script: Script, places: Inputs | Tensors) -> str:
    return f"[{', '.join(map(script.at, places))}]"
