"""Results that the shape function of a project's op does not predict."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.repro.helpers.common import KernelError, tensors_in
from opgen.repro.terms import SHAPE_FUNCTION, Apply, plain_call, refusal


class ShapeFunction(Detector):
    kinds = (Kind.FAKE_DIFFERS,)
    depth = Depth.THOROUGH
    during = "in its shape function"

    def applies(self) -> bool:
        has_new_results = not all(result.is_written for result in self.op.schema.returns)
        return bool(self.op.shape_function) and has_new_results

    def check(self, call: Call) -> Iterator[Observation]:
        effect, fake = Effect(Kind.FAKE_DIFFERS), plain_call(call.case, SHAPE_FUNCTION)
        try:
            detail = other_shape(call.returned.result, call.value(fake))
        except KernelError as raised:
            claim = refusal(call.case, SHAPE_FUNCTION)
            yield Observation(effect, f"the fake kernel raises {raised}", claim)
            return
        if detail:
            yield Observation(effect, detail, Apply(other_shape, plain_call(call.case), fake))


def other_shape(result: Any, predicted: Any) -> str | None:
    """A predicted size of None depends on the data, and fits any."""
    claims = tensors_in(result=predicted)
    for label, real in tensors_in(result=result).items():
        claim = claims.get(label, real)
        sizes = zip(claim.shape, real.shape, strict=False)
        is_alike = (np.dtype(claim.dtype), len(claim.shape)) == (real.dtype, real.ndim)
        if not is_alike or any(ours not in (None, theirs) for ours, theirs in sizes):
            ours, theirs = (f"{np.dtype(each.dtype)}{list(each.shape)}" for each in (real, claim))
            return f"{label} is {ours}, and the fake kernel says {theirs}"
    return None
