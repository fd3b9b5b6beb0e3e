"""Outputs that differ from those of the op's baseline: its functional form, or its reference."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from math import isfinite
from typing import Any, ClassVar

import numpy as np

from opgen.detectors import margins
from opgen.detectors.base import Relation
from opgen.detectors.baseline import BaselineCall, baseline_of
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth
from opgen.detectors.run import Pair
from opgen.detectors.tolerance import tolerance_of_backend
from opgen.effects import Effect, Kind
from opgen.inputs.case import specs_in, specs_of
from opgen.inputs.fills import EXTREME_FILLS
from opgen.inputs.strides import CONTIGUOUS, UNSIZED
from opgen.repro.helpers.comparing import Array, Difference, read_outputs
from opgen.repro.terms import parameter, place_of


class Variants(Relation):
    kinds: ClassVar[tuple[Kind, ...]] = (Kind.DIFFERS, Kind.BACKEND_DIFFERS)
    depth = Depth.USUAL

    def applies(self) -> bool:
        return baseline_of(self.op) is not None

    @cached_property
    def baseline(self) -> BaselineCall:
        baseline = baseline_of(self.op)
        assert baseline
        return baseline

    def pairs(self, call: Call) -> Iterator[Pair]:
        return self.to_baseline(call, only_unequal=True)

    def to_baseline(self, call: Call, only_unequal: bool = False) -> Iterator[Pair]:
        """A pair for each output, since one may differ marginally and the next plainly."""
        if not call.expected or not self._is_comparable(call):
            return
        expected, made = self.baseline.run(call.case), call.returned.tensors
        exempt = margins.overflow_in(call.case) if self._has_own_algorithm else None
        if call.expected.drew or call.is_random:
            exempt = all_but_new_nans
        kind = Kind.BACKEND_DIFFERS if self.op.reference else Kind.DIFFERS
        tensors = read_outputs(call.expected.tensors, lambda tensor: tensor, expected.outputs)
        for label, tensor in tensors.items():
            # An in-place form keeps the dtype of `self`.
            if label in made and (self.op.reference or made[label].dtype == tensor.dtype):
                known = {label: call.runner.library.elements(tensor)}
                if only_unequal and call.is_identical(known):
                    continue
                root = next(name for name in expected.outputs if f"{label}[".startswith(f"{name}["))
                theirs = {label: expected.outputs[root] + label.removeprefix(root)}
                yield Pair(
                    Effect(kind, place_of(label).name),
                    "",
                    replace(expected, outputs=theirs, fill=call.run.fill, sizes=call.run.sizes),
                    replace(call.run, outputs={label: label}),
                    exempt=exempt,
                    known=known,
                    tolerance=self._tolerance(call, tensor),
                )

    def weigh(self, call: Call, pair: Pair, found: Difference) -> Effect | None:
        if not self._has_own_algorithm or pair.exempt is all_but_new_nans:
            return pair.effect
        if self.op.reference and margins.is_nearer_the_truth(call, pair, found):
            return None
        tests = margins.is_past_the_range, margins.is_marginal
        return replace(pair.effect, marginal=any(t(call, pair.expected, found) for t in tests))

    def _tolerance(self, call: Call, expected: Any) -> float | None:
        if not self.op.reference:
            return None
        shapes = [self.op.backend.describe(result.tensor)[0] for result in call.results]
        return tolerance_of_backend(specs_of(call.case), shapes, expected.dtype.name)

    @property
    def _has_own_algorithm(self) -> bool:
        return bool(self.op.twin or self.op.reference)

    def _is_comparable(self, call: Call) -> bool:
        case, specs = call.case, specs_of(call.case)
        # Vector and scalar loops may treat overflow and NaN differently, and strides pick the loop.
        # What a view op uncovers in a strided buffer is not among its input's values.
        is_touchy = "inplace_view" in self.op.tags or any(s.fill in EXTREME_FILLS for s in specs)
        if is_touchy and any(spec.strides not in CONTIGUOUS for spec in specs):
            return False
        # Outside aten, an out= form need not resize its destination.
        unsized = (
            n
            for n in self.op.domain.written
            if any(spec.strides == UNSIZED for spec in specs_in(case[n]))
        )
        labels = {parameter(name): parameter(name) for name in unsized}
        left = call.read(call.returned, labels) if labels else {}
        is_finite = all(isfinite(value) for value in case.values() if type(value) is float)
        return is_finite and all(each.size for each in left.values())


def all_but_new_nans(actual: Array, expected: Array) -> Array:
    """One call of a random op shows only its shapes, and that every element was filled."""
    return np.asarray(~np.isnan(actual) | np.isnan(expected).any())
