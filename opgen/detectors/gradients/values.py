"""Gradients that are wrong, missing, or at the mercy of the incoming gradient's strides."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from opgen.detectors import compare
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.autograd import Autograd, training_mode
from opgen.detectors.gradients.base import (
    Differentiator,
    Note,
    Trial,
    incoming_source,
)
from opgen.detectors.gradients.differences import Mismatch
from opgen.detectors.gradients.formulas import Formulas
from opgen.detectors.gradients.passes import Passes
from opgen.detectors.observation import Observation
from opgen.detectors.runner import USUAL_GARBAGE, Returned
from opgen.effects import Kind
from opgen.inputs.case import specs_of
from opgen.repro.script import Script


class Gradients(Detector):
    """Compares the backward pass with finite differences, and with itself under other strides."""

    kinds = (Kind.WRONG_GRADIENT, Kind.DROPS_GRADIENT, Kind.MISREADS_GRADIENT, Kind.BACKWARD_RAISES)
    depth = Depth.EXTENDED
    trains = True

    def applies(self) -> bool:
        return bool(self.op.formulas) or self.op.has_autograd

    @cached_property
    def differentiator(self) -> Differentiator:
        return Formulas(self.op) if self.op.formulas else Autograd(self.op)

    def check(self, call: Call) -> list[Observation]:
        if not differences.is_ordinary(call.case) or call.drew_from_stray or call.is_unstable:
            return []
        mode: AbstractContextManager[None] = nullcontext() if self.op.formulas else training_mode()
        with mode:
            return list(self._in_each_dtype(call))

    def _in_each_dtype(self, call: Call) -> Iterator[Observation]:
        """In the widest real dtype that the op takes, and then in the call's own."""
        if not (groups := self.differentiator.groups(call.case)):
            return
        seed, wide = call.runner.builder.seed, None
        for dtype in differences.PRECISIONS:
            case = differences.off_kinks(call.case, seed, dtype)
            wide = Passes(self.differentiator, call.runner, case)
            found = list(wide.observations(is_thorough=True))
            if wide.has_run:
                break
        assert wide
        own = differences.off_kinks(call.case, seed)
        if wide.has_run or own == wide.case:
            yield from found
            # Code for real numbers takes complex ones by accident, and PyTorch's is one template.
            is_complex = any("complex" in spec.dtype for spec in specs_of(own))
            is_faulty = any(seen.effect.kind in self.kinds for seen in found)
            if own == wide.case or is_complex or is_faulty or self.op.is_builtin:
                return
        check = Passes(self.differentiator, call.runner, own, wide.sensitive)
        where = f"in {Returned(own, None).at(groups[0][0]).dtype}, " if wide.has_run else ""
        for seen in check.observations(is_thorough=not wide.has_run):
            yield seen._replace(detail=where + seen.detail)

    def assertion(self, seen: Observation, script: Script) -> None:
        note = seen.note
        assert isinstance(note, Note)
        if found := note.mismatch:
            self._assert_slope(script, note.trial, found, seen.detail)
            return
        self.differentiator.define(script, note.trial, seen.place)
        if note.strided:
            script.add("expected = elements(forward()[1](incoming))")
            script.add(f"incoming = {incoming_source(script, note.strided)}")
        script.add("produced, backward = forward()")
        if seen.raised:
            script.claim("raised_by(lambda: backward(incoming)) is None", seen.detail)
        elif note.strided:
            script.add("actual = elements(backward(incoming))")
            script.claim(compare.agreement(seen.tolerance), seen.detail)
        else:
            script.claim("backward(incoming) is not None", seen.detail)

    def _assert_slope(self, script: Script, trial: Trial, found: Mismatch, detail: str) -> None:
        element, unit, part = found.element, "", ""
        if "complex" in Returned(trial.case, None).at(found.place).dtype:
            element, unit, part = element[:-1], *(("", ".real"), (" * 1j", ".imag"))[element[-1]]
        index = f"[{', '.join(map(str, element)) or '()'}]"
        nudge = f"{script.at(found.place)}{index} += nudge{unit}"
        self.differentiator.define(script, trial, found.place, nudge)
        sides = (
            f"weighted_sum(forward({step})[0], incoming)" for step in (found.step, -found.step)
        )
        script.add(f"expected = ({' - '.join(sides)}) / {2 * found.step}")
        script.add(*[f"fill_new_memory({USUAL_GARBAGE})"] * found.is_garbage)
        script.add("actual = forward()[1](incoming)")
        script.add(f"actual = 0.0 if actual is None else elements(actual){index}{part}")
        script.claim(f"abs(actual - expected) <= {found.tolerance}", detail)
