"""Backward passes that take the incoming gradient to be contiguous."""

from contextlib import suppress

import numpy as np

from opgen.detectors import compare
from opgen.detectors.gradients.base import (
    Differentiator,
    Note,
    Tensors,
    Trial,
)
from opgen.detectors.gradients.differences import LARGEST_OUTPUT
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Runner
from opgen.effects import Effect, Kind
from opgen.inputs.case import specs_of
from opgen.inputs.strides import Explicit, fits

# Behind a longer tensor there is too little room for a kernel that takes it to be contiguous.
_LARGEST_STRIDED = 4096
# The gradient of `sum` has strides of 0, and those of `t` and `cat` are views too.
_PATTERNS = ("expanded", "transposed", "gapped")


def misread(
    differentiator: Differentiator, runner: Runner, trial: Trial, gradients: Tensors
) -> Observation | None:
    """The first change to the `gradients` of a trial when only its incoming strides change."""
    wanted = [at for at in gradients if gradients[at] is not None]
    if not wanted or not 1 < max(s.numel for s in trial.incoming.values()) <= _LARGEST_STRIDED:
        return None

    def products(given: Tensors) -> list[compare.Product]:
        describe, values = runner.backend.describe, runner.backend.values
        found = ((at, given[at]) for at in wanted if given[at] is not None)
        return [compare.Product(at, *describe(each)[:2], values(each)) for at, each in found]

    def run(trial: Trial) -> list[compare.Product]:
        return products(differentiator.backward(runner, trial))

    inputs = specs_of(trial.case)
    if any(np.abs(each.values).max(initial=0) > LARGEST_OUTPUT for each in products(gradients)):
        return None  # Terms so large cancel otherwise in each order of summation.
    for pattern in _PATTERNS[-1:] if differentiator.op.is_builtin else _PATTERNS:
        dense, strided = _with_strides(trial, pattern)
        note, where = Note(dense, strided=strided), f"where the incoming gradient is {pattern}"
        if strided == dense:
            continue
        with suppress(KernelError):
            expected = products(gradients) if dense == trial else run(dense)
            try:
                found = compare.first_difference(run(strided), expected, inputs)
            except KernelError as error:
                effect = Effect(Kind.MISREADS_GRADIENT, marginal=True)
                detail = f"{where}, it raises {error}"
                return Observation(effect, detail, wanted[0], raised=True, note=note)
            # A backward pass that differs from one run to the next proves nothing.
            if found and not compare.first_difference(run(dense), expected, inputs):
                effect, at = Effect(Kind.MISREADS_GRADIENT), found.actual.place
                detail = f"{where}, the gradient of {found}"
                return Observation(effect, detail, at, tolerance=found.allowed, note=note)
    return None


def _with_strides(trial: Trial, pattern: str) -> tuple[Trial, Trial]:
    """Two trials whose incoming gradients hold the same values: contiguous, and in that pattern."""
    dense, strided = dict(trial.incoming), dict(trial.incoming)
    for at, spec in trial.incoming.items():
        if pattern == "expanded":
            dense[at] = spec._replace(fill="ones")
            strided[at] = dense[at]._replace(strides=Explicit(spec.shape, (0,) * len(spec.shape)))
        elif fits(pattern, spec.shape):
            strided[at] = spec._replace(strides=pattern)
    return trial._replace(incoming=dense), trial._replace(incoming=strided)
