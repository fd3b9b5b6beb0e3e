"""Ops that return tensors and cannot be traced, for want of a fake kernel."""

from collections.abc import Iterator

from opgen.detectors import prediction
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.repro.script import Script


class MissingFake(Detector):
    """A composite kernel needs no fake one as long as it only calls other ops, so it is tried."""

    kinds = (Kind.LACKS_FAKE,)
    depth = Depth.DEEP

    def applies(self) -> bool:
        op = self.op
        returns_tensors = any(result.is_tensor for result in op.schema.returns)
        return bool(
            op.kernels and not op.kernels.has_fake and not op.is_builtin and returns_tensors
        )

    def check(self, call: Call) -> Iterator[Observation]:
        if prediction.is_predictable(call.case) and (error := prediction.on_fakes(call).error):
            yield Observation(Effect(Kind.LACKS_FAKE), f"on fake tensors it raises {error}")

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs())
        traced = f"on_fakes({script.function()})({script.arguments()})"
        script.add(f"error = raised_by(lambda: {traced})", script.call())
        script.claim("error is None", seen.detail)
