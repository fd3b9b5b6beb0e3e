"""Outputs that differ from those of the op's baseline: its functional form, or its reference."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from math import isfinite
from typing import ClassVar

import numpy as np

from opgen.backends.dialects import NUMPY
from opgen.detectors import compare, margins
from opgen.detectors.base import Depth, Detector
from opgen.detectors.baseline import Baseline, baseline_of
from opgen.detectors.call import Call
from opgen.detectors.compare import Product
from opgen.detectors.observation import Observation
from opgen.detectors.runner import OTHER_GARBAGE, KernelError, Returned
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place, map_specs, specs_in, specs_of
from opgen.inputs.fills import EXTREME_FILLS
from opgen.inputs.strides import CONTIGUOUS, UNSIZED
from opgen.repro.script import Script


class Differential(Detector):
    kinds: ClassVar[tuple[Kind, ...]] = (Kind.DIFFERS, Kind.BACKEND_DIFFERS)
    depth = Depth.USUAL

    def applies(self) -> bool:
        return baseline_of(self.op) is not None

    @cached_property
    def baseline(self) -> Baseline:
        baseline = baseline_of(self.op)
        assert baseline
        return baseline

    def check(self, call: Call) -> Iterator[Observation]:
        if self.is_comparable(call) and (found := self.first_difference(call, call.returned)):
            yield found

    def is_comparable(self, call: Call) -> bool:
        case, specs = call.case, specs_of(call.case)
        is_strided = any(spec.strides not in CONTIGUOUS for spec in specs)
        # Vector and scalar loops may treat overflow and NaN differently, and strides pick the loop.
        if is_strided and any(spec.fill in EXTREME_FILLS for spec in specs):
            return False
        # What a view op uncovers in a strided buffer is not among its input's values.
        if is_strided and "inplace_view" in self.op.tags:
            return False
        if any(type(value) is float and not isfinite(value) for value in case.values()):
            return False
        # Outside aten, an out= form need not resize its destination.
        unsized = [Place(n) for n in case if any(s.strides == UNSIZED for s in specs_in(case[n]))]
        is_left_empty = any(0 in p.shape for p in call.runner.products(call.returned, *unsized))
        return call.expected is not None and not is_left_empty

    def first_difference(self, call: Call, returned: Returned) -> Observation | None:
        """In what a call of the case has `returned`. A marginal one only if there is no other."""
        assert call.expected
        marginal = None
        for ours, theirs in self.baseline.places:
            made = call.runner.products(returned, ours)
            wanted = call.runner.host.products(call.expected, theirs)
            for actual, expected in (
                zip(made, wanted, strict=True) if len(made) == len(wanted) else ()
            ):
                # An in-place form keeps the dtype of `self`.
                is_cast = actual.dtype != expected.dtype and not self.op.reference
                if is_cast or compare.identical(actual, expected):
                    continue
                found = self._difference(call, actual, expected)
                if found and not found.effect.marginal:
                    return found
                marginal = marginal or found
        return marginal

    def _difference(self, call: Call, actual: Product, expected: Product) -> Observation | None:
        inputs = specs_of(call.case)
        is_random = call.returned.drew or bool(call.expected and call.expected.drew)
        allowed = compare.ANY_NUMBER if is_random else compare.tolerance(expected, inputs)
        has_own_algorithm = bool(self.op.twin or self.op.reference) and not is_random
        detail, marginal = compare.misfit(actual, expected), False
        if not detail and actual.values.shape == expected.values.shape:
            wrong = compare.differing(actual, expected, allowed)
            if has_own_algorithm:
                wrong = wrong & ~margins.overflowed(actual, expected, inputs)
            if wrong.any():
                detail = compare.first_of(wrong, actual, expected)
                marginal = has_own_algorithm and self._is_marginal(call, actual, expected, wrong)
        if not detail or not (is_random or self._is_defined(call, expected)):
            return None
        # A NaN stays one whatever garbage went into it, so there the op itself has to tell.
        if np.isnan(expected.values).any() and call.is_unstable:
            return None
        kind = Kind.BACKEND_DIFFERS if self.op.reference else Kind.DIFFERS
        effect = Effect(kind, actual.place.name, marginal)
        return Observation(effect, detail, actual.place, expected.place, allowed)

    def _is_marginal(
        self, call: Call, actual: Product, expected: Product, at: margins.Mask
    ) -> bool:
        host, given = call.runner.host, self.baseline.arguments(call.case)
        if margins.is_extreme(actual, expected, specs_of(call.case), at):
            return True
        inputs = host.products(Returned(host.builder.build(given), None), *map(Place, given))
        if margins.is_tie(actual, expected, inputs):
            return True
        is_finite = np.isfinite(actual.values) & np.isfinite(expected.values)
        if not (is_finite & at).any() and self._overflows_in_one_order(call, given):
            return True
        beside: list[Product] = []
        for other in margins.nudged(given, host.builder.seed):
            with suppress(KernelError):  # A nudged input may be out of its range.
                beside += host.products(self.baseline.call(call.runner, other), expected.place)
        return margins.is_unstable(actual, expected, beside, at)

    def _overflows_in_one_order(self, call: Call, given: Case) -> bool:
        """A product with a zero in it is 0 or NaN, by whether it overflows before the zero."""
        overflows = set()
        for case in (given, margins.reversed_case(given, call.runner.host.builder.seed)):
            try:
                with np.errstate(over="raise"):
                    self.baseline.call(call.runner, case)
            except KernelError as raised:
                overflows.add(isinstance(raised.error, FloatingPointError))
            else:
                overflows.add(False)
        return len(overflows) > 1

    def _is_defined(self, call: Call, expected: Product) -> bool:
        """Whether a result stays the same when all memory but the arguments holds other bytes."""
        host = call.runner.host
        for byte in OTHER_GARBAGE:
            try:
                with host.garbage(byte, [expected]):
                    again = self.baseline.call(call.runner, call.case, zeroed=call.case)
            except KernelError:
                return False
            if compare.first_unequal([expected], host.products(again, expected.place)):
                return False
        return True

    def assertion(self, seen: Observation, script: Script, *before_the_call: str) -> None:
        baseline, dialect = self.baseline, script.dialect
        given = baseline.arguments(script.case)
        if self.op.reference and dialect is not NUMPY:
            given = {
                n: map_specs(v, lambda s: s._replace(strides="plain")) for n, v in given.items()
            }
            dialect = NUMPY
        script.add(*script.inputs(given, dialect))
        script.add(f"result = {script.call(baseline.callee, baseline.schema)}")
        script.add(f"expected = elements({script.at(seen.other)})", "")
        script.add(*script.inputs(), *before_the_call)
        script.add(f"result = {script.call()}", f"actual = elements({script.at(seen.place)})")
        same_dtype = "actual.dtype == expected.dtype and " if self.op.reference else ""
        script.claim(f"{same_dtype}{compare.agreement(seen.tolerance)}", seen.detail)
