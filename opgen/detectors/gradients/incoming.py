"""Backward passes that take the incoming gradient to be contiguous."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from opgen.detectors.base import Relation
from opgen.detectors.call import Call
from opgen.detectors.gradients.differences import LARGEST_OUTPUT
from opgen.detectors.gradients.trials import BackwardDetector, Trial
from opgen.detectors.observation import Observation
from opgen.detectors.run import Pair, Run
from opgen.effects import Effect, Kind
from opgen.inputs.strides import Explicit, fits
from opgen.repro.helpers.common import KernelError
from opgen.repro.terms import refusal

# Behind a longer tensor there is too little room for a kernel that takes it to be contiguous.
_LARGEST_STRIDED = 4096
# The gradient of `sum` has strides of 0. Those of `t`, `cat` and `stack` are views too.
_PATTERNS = ("expanded", "transposed", "row-gapped", "gapped")


class IncomingStrides(BackwardDetector, Relation):
    kinds = (Kind.MISREADS_GRADIENT,)

    def pairs(self, call: Call) -> Iterator[Pair]:
        for trial in () if call.drew_from_stray else self.started(call):
            if not 1 < max(spec.numel for spec in trial.incoming.values()) <= _LARGEST_STRIDED:
                return
            with suppress(KernelError):
                yield from self._of_trial(call, trial)
                if not self.op.formulas:
                    return

    def _of_trial(self, call: Call, trial: Trial) -> Iterator[Pair]:
        usual = call.outputs_of(run_of(trial))
        # Terms so large cancel otherwise in each order of summation.
        if any(np.abs(each).max(initial=0) > LARGEST_OUTPUT for each in usual.values()):
            return
        for pattern in _PATTERNS[-1:] if self.is_brief else _PATTERNS:
            dense, strided = _with_strides(trial, pattern)
            if usual and strided != dense:
                effect, known = Effect(Kind.MISREADS_GRADIENT), usual if dense == trial else None
                circumstance = f"where the incoming gradient is {pattern}"
                yield Pair(effect, circumstance, run_of(dense), run_of(strided), known=known)

    def compare(self, call: Call, pair: Pair) -> Observation | None:
        try:
            return super().compare(call, pair)
        except KernelError:
            claim = refusal(pair.actual.case, pair.actual.via, pair.expected.via)
        detail = f"{pair.circumstance}, it raises {(error := call.value(claim))}"
        return Observation(replace(pair.effect, marginal=True), detail, claim) if error else None


def run_of(trial: Trial) -> Run:
    names = (f"the gradient of {label}" for label in trial.inputs)
    return Run(trial.case, {n: f"result[{i}]" for i, n in enumerate(names)}, trial.both_passes)


def _with_strides(trial: Trial, pattern: str) -> tuple[Trial, Trial]:
    """Two trials whose incoming gradients hold the same values: contiguous, and in that pattern."""
    dense, strided = dict(trial.incoming), dict(trial.incoming)
    for label, spec in trial.incoming.items():
        if pattern == "expanded":
            dense[label] = spec._replace(fill="ones")
            zeros = Explicit(spec.shape, (0,) * len(spec.shape))
            strided[label] = dense[label]._replace(strides=zeros)
        elif fits(pattern, spec.shape):
            strided[label] = spec._replace(strides=pattern)
    return replace(trial, incoming=dense), replace(trial, incoming=strided)
