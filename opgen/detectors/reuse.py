"""Results that lie in the buffer of an earlier call's result."""

from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.repro.script import Script

_MOST_RESULTS = 16


class Reuse(Detector):
    kinds = (Kind.ALIASES,)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if not call.results or not (second := call.rerun.returned):
            return
        for later in call.snapshot.observer.results(second.result)[:_MOST_RESULTS]:
            if any(part.view.size for part in later.parts):
                for earlier in filter(later.shares_buffer, call.results[:_MOST_RESULTS]):
                    detail = f"{later.place} shares memory with an earlier call's {earlier.place}"
                    yield Observation(Effect(Kind.ALIASES), detail, earlier.place, later.place)

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), f"first = {script.call()}", "")
        script.add(*script.inputs(), f"result = {script.call()}")
        earlier = script.at(seen.place, "first")
        script.claim(f"not shares_memory({script.at(seen.other)}, {earlier})", seen.detail)
