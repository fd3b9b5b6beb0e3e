"""Outputs that depend on what freshly allocated memory held."""

from collections.abc import Iterator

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
        if (found := call.garbage_difference) and not compare.holds_address(*found):
            one, other = found
            is_alike = not compare.misfit(one, other) and one.values.shape == other.values.shape
            index = list(compare.first_changed(one, other)) if is_alike else []
            detail = f"{one.place}{index or ''} holds what new memory held"
            yield Observation(Effect(Kind.UNINITIALIZED), detail, one.place)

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
