"""Gradients that are wrong or missing, and backward passes that raise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from opgen.detectors.base import Showings
from opgen.detectors.call import Call
from opgen.detectors.gradients import differences
from opgen.detectors.gradients.passes import Passes
from opgen.detectors.gradients.trials import BackwardDetector, floating_inputs
from opgen.detectors.observation import Observation
from opgen.effects import FAULTS, Effect, Kind
from opgen.inputs.case import Case, specs_of


class Gradients(BackwardDetector):
    """Compares the backward pass with finite differences."""

    kinds = (Kind.WRONG_GRADIENT, Kind.DROPS_GRADIENT, Kind.BACKWARD_RAISES, Kind.DIFFERENTIATES)

    @cached_property
    def _jumps(self) -> dict[object, dict[str, bool]]:
        return {}

    def check(self, call: Call) -> Iterator[Observation]:
        """In the widest real dtype that the op takes, and then in the call's own."""
        if not differences.is_ordinary(call.case) or call.drew_from_stray or not call.is_steady:
            return
        seed, found, jumps = call.runner.seed, [], self._jumps.setdefault(_flags(call.case), {})
        own = differences.off_kinks(call.case, seed)
        for dtype in differences.PRECISIONS:
            case = differences.off_kinks(call.case, seed, dtype)
            wide = Passes(call, self.trials(call, case), self.is_brief, jumps)
            found = wide.observations(is_thorough=True)
            if wide.has_run:
                break
        if wide.has_run or own == case:
            yield from found
            # Code for real numbers takes complex ones by accident.
            is_complex = any("complex" in spec.dtype for spec in specs_of(own))
            is_faulty = any(seen.effect.kind in FAULTS for seen in found)
            if own == case or is_complex or is_faulty or self.is_brief:
                return
        narrow = Passes(call, self.trials(call, own), self.is_brief, jumps, wide.sensitive)
        for seen in narrow.observations(is_thorough=not wide.has_run):
            first = next(iter(floating_inputs(self.op, own).values()))
            yield seen._replace(detail=f"in {first.dtype}, {seen.detail}") if wide.has_run else seen

    def in_view_of(self, effect: Effect, showings: Showings) -> Effect | None:
        has_gradient = Effect(Kind.DIFFERENTIATES, effect.argument) in showings
        if effect.kind is Kind.WRONG_GRADIENT:
            # With a coarse step, one call cannot tell rounding from a flat or a scaled function.
            rounding = set(map(_flags, showings.get(Effect(Kind.ROUNDS), ())))
            return None if rounding.issuperset(map(_flags, showings[effect])) else effect
        if effect.kind is Kind.BACKWARD_RAISES:
            if has_gradient:
                return replace(effect, marginal=True)
            return None if effect.marginal else effect
        # An argument that never gets a gradient may be meant to have none. PyTorch declares those.
        is_trained = Effect(Kind.DIFFERENTIATES) in showings and not self.is_brief
        return replace(effect, marginal=not has_gradient) if has_gradient or is_trained else None


def _flags(case: Case) -> tuple[object, ...]:
    """The arguments that may switch rounding on and off."""
    return tuple(value if type(value) in (bool, str) else value is None for value in case.values())
