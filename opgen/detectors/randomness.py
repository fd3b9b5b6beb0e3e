"""Draws of random numbers."""

from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Token
from opgen.repro.script import Script

# A draw among few outcomes often gives the same one twice.
_MORE_DRAWS, _DRAWS_IN_A_SCRIPT = 9, 50


class Draws(Detector):
    """Sees the library's default generator move, or one that was passed in."""

    kinds = (Kind.DRAWS,)

    def check(self, call: Call) -> Iterator[Observation]:
        if call.returned.drew:
            yield Observation(Effect(Kind.DRAWS), "the generator's state changed")

    def assertion(self, seen: Observation, script: Script) -> None:
        given = [name for name, value in script.case.items() if value == Token("Generator")]
        state = f"random_state({', '.join(map(script.variable, given))})"
        script.add(*script.inputs(), f"before = {state}", script.call())
        script.claim(f"{state} == before", seen.detail)


class StrayDraws(Detector):
    """Sees any other generator of a Python kernel move, and the outputs change with it."""

    kinds = (Kind.DRAWS,)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if not call.drew_from_stray or call.returned.drew:
            return
        differences = (call.difference(call.again()) for _ in range(_MORE_DRAWS))
        if output := next(filter(None, differences), None):
            detail = f"a generator moved, and two equal calls gave another {output.place}"
            yield Observation(Effect(Kind.DRAWS), detail, output.place)

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add("outcomes = set()")
        script.block(
            f"for _ in range({_DRAWS_IN_A_SCRIPT}):",
            *script.inputs(),
            f"result = {script.call()}",
            f"outcomes.add(elements({script.at(seen.place)}).tobytes())",
        )
        script.claim("len(outcomes) == 1", seen.detail)
