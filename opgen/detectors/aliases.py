"""Results that share memory with an argument or with one another, or that fail to."""

from collections.abc import Iterable

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Kind
from opgen.repro.script import Script


class Aliases(Detector):
    kinds = (Kind.ALIASES, Kind.RETURNS_OTHER)

    def check(self, call: Call) -> Iterable[Observation]:
        return call.aliases

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), f"result = {script.call()}")
        result, argument = script.at(seen.other), script.at(seen.place)
        if seen.effect.kind is Kind.RETURNS_OTHER:
            script.claim(f"{result} is {argument}", seen.detail)
        else:
            script.claim(f"not shares_memory({result}, {argument})", seen.detail)
