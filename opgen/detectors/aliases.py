"""Results that share memory with an argument or with one another, or that fail to."""

from collections.abc import Iterable

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.sharing import aliases
from opgen.effects import Kind
from opgen.repro.script import Script


class Aliases(Detector):
    kinds = (Kind.ALIASES, Kind.RETURNS_OTHER)

    def check(self, call: Call) -> Iterable[Observation]:
        return aliases(call.snapshot.after, call.results)

    def assertion(self, seen: Observation, script: Script) -> None:
        call = f"returned_by(lambda: {script.call()})" if self.op.withholds else script.call()
        script.add(*script.inputs(), f"result = {call}")
        result, argument = script.at(seen.other), script.at(seen.place)
        if seen.effect.kind is Kind.RETURNS_OTHER:
            script.claim(f"{result} is {argument}", seen.detail)
        else:
            script.claim(f"not shares_memory({result}, {argument})", seen.detail)
