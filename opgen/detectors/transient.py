"""Writes to a read-only argument that leave it as it was."""

from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place, TensorSpec, leaves
from opgen.repro.script import Script


class Transient(Detector):
    """The rerun has its read-only arguments in copy-on-write pages."""

    kinds = (Kind.TOUCHES,)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        for name in dict.fromkeys(call.rerun.touched):
            detail = f"{name} was written, and ended as it began"
            yield Observation(Effect(Kind.TOUCHES, name), detail, Place(name))

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), "mappings = []")
        for path, spec in leaves(script.case[seen.place.name]):
            if isinstance(spec, TensorSpec) and spec.numel:
                tensor = script.at(Place(seen.place.name, path))
                memory = f"watched(bytes(raw(whole_buffer({tensor}))), mappings)"
                script.add(f"{tensor} = moved_to({memory}, {tensor})")
        script.add(script.call())
        flip = "shared[:] = bytes(byte ^ 0xFF for byte in shared[:])"
        script.block("for shared, private in mappings:", flip)
        script.claim("all(shared[:] == private[:] for shared, private in mappings)", seen.detail)
