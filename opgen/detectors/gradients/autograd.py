"""Differentiate an op of `torch.ops`, as a training program does."""

import traceback
from contextlib import AbstractContextManager
from typing import Any

from opgen.detectors.gradients.base import (
    Differentiator,
    Inputs,
    InvalidGradientError,
    Tape,
    Tensors,
    Trial,
    floating_inputs,
    floating_outputs,
    listed,
)
from opgen.detectors.gradients.differences import Point
from opgen.detectors.runner import KernelError, Returned, Runner, apply, split
from opgen.inputs.case import Case, Place
from opgen.repro.script import Script

_MOST_ALONE = 6


def training_mode() -> AbstractContextManager[Any]:
    """Leave the inference mode in which kernels are otherwise called. That enables gradients."""
    import torch

    mode: AbstractContextManager[Any] = torch.inference_mode(False)
    return mode


def _is_from_the_engine(error: Exception, roots: list[Any]) -> bool:
    """Whether the backward pass is in Python, and yet was not running when the error was raised."""
    from torch.autograd.function import BackwardCFunction

    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    nodes = (root.grad_fn for root in roots if root.requires_grad)
    is_python = all(isinstance(node, BackwardCFunction) for node in nodes)
    return is_python and frame.f_globals.get("__name__") == "torch.autograd.graph"


class Autograd(Differentiator):
    """Its passes must be run in `training_mode`."""

    def groups(self, case: Case) -> list[Inputs]:
        """All together, and each alone, since a backward pass skips what is not needed."""
        inputs = floating_inputs(self.op, case)
        alone = [(at,) for at in inputs[: 1 if self.op.is_builtin else _MOST_ALONE]]
        return list(dict.fromkeys([inputs, *alone])) if inputs else []

    def forward(self, runner: Runner, trial: Trial, point: Point | None = None) -> Tape:
        import torch

        from opgen.repro.helpers.for_torch import gradients_of

        op, given = self.op, Returned(runner.builder.build(trial.case), None)
        for at, values in (point or {}).items():
            given.at(at).copy_(torch.as_tensor(values))
        inputs = [given.at(at).requires_grad_() for at in trial.inputs]
        histories = []
        for at in self._written(trial):
            holder = given.at(Place(at.name, at.path[:-1])) if at.path else given.values
            last: Any = at.path[-1] if at.path else at.name
            holder[last] = holder[last].clone()
            histories.append(holder[last].grad_fn)
        runner.backend.seed()
        args, kwargs = split(op.schema, given.values)
        try:
            returned = given._replace(result=op.callee.function(*args, **kwargs))
        except Exception as error:  # A result that `custom_op` withholds has no history either.
            raise KernelError(error) from None
        outputs = floating_outputs(runner, returned, Place(""), *map(Place, op.domain.written))
        # A write that leaves the history as it was is one to state, such as a running mean.
        outputs = {
            at: tensor
            for at, tensor in outputs.items()
            if tensor.grad_fn not in histories and (tensor.requires_grad or not at.name)
        }

        def backward(incoming: Tensors) -> Tensors:
            roots = [returned.at(at) for at in incoming]
            try:
                found = apply(gradients_of, (inputs, roots, list(incoming.values())), {})
            except KernelError as raised:
                # A compiled kernel may return from a call that its backward pass is not meant for.
                is_python = op.kernels and op.kernels.is_python and not op.composite
                if is_python and _is_from_the_engine(raised.error, roots):
                    raise InvalidGradientError(raised.error) from None
                raise
            return dict(zip(trial.inputs, found, strict=True))

        differentiable = [at for at, tensor in outputs.items() if tensor.requires_grad]
        return Tape(returned, outputs, differentiable, backward)

    def _written(self, trial: Trial) -> list[Place]:
        """Autograd lets no op write a leaf, so these are passed as copies."""
        return [at for at in trial.inputs if at.name in self.op.domain.written]

    def source(self, script: Script, trial: Trial, at: Place) -> tuple[list[str], str]:
        statements = [
            *(f"{script.at(each)}.requires_grad = True" for each in trial.inputs),
            f"leaves = {listed(script, trial.inputs)}",
            *(f"{copy} = {copy}.clone()" for copy in map(script.at, self._written(trial))),
            "torch.manual_seed(0)",
            f"result = {script.call()}",
        ]
        gradients = f"gradients_of(leaves, {listed(script, trial.incoming)}, incoming)"
        return statements, f"{gradients}[{trial.inputs.index(at)}]"
