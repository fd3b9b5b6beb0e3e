"""Outputs that depend on what freshly allocated memory held."""

from collections.abc import Iterator

import numpy as np

from opgen.detectors import compare
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.runner import OTHER_GARBAGE
from opgen.effects import Effect, Kind
from opgen.repro.script import Script


class Uninitialized(Detector):
    """Sees the outputs follow the byte that the allocator fills new memory with."""

    kinds = (Kind.UNINITIALIZED,)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if not call.is_unstable:
            return
        # Each byte twice, in turn: outputs that differ from call to call anyway prove nothing.
        made = [call.again(garbage=byte) for byte in OTHER_GARBAGE * 2]
        outputs = [call.runner.products(each, *call.output_places) for each in made if each]
        if len(outputs) < len(made):
            return
        for one, other, one_again, other_again in zip(*outputs, strict=False):
            follows = compare.identical(one, one_again) and compare.identical(other, other_again)
            if follows and not compare.identical(one, other):
                detail = f"{one.place}{_first_index(one, other)} holds what new memory held"
                yield Observation(Effect(Kind.UNINITIALIZED), detail, one.place)
                return

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add("outcomes = set()")
        script.block(
            f"for byte in {OTHER_GARBAGE}:",
            *script.inputs(),
            "fill_new_memory(byte)",
            f"result = {script.call()}",
            f"outcomes.add(elements({script.at(seen.place)}).tobytes())",
        )
        script.claim("len(outcomes) == 1", seen.detail)


def _first_index(one: compare.Product, other: compare.Product) -> str:
    if one.values.shape != other.values.shape:
        return ""
    differs = (one.values != other.values) & (one.values == one.values)
    return str([int(i) for i in np.unravel_index(differs.argmax(), differs.shape)] or "")
