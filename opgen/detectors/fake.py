"""Results that the op's fake kernel, or its shape function, does not predict."""

from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place, leaves, specs_of
from opgen.inputs.strides import UNSIZED
from opgen.repro.script import Script
from opgen.targets.binding import Callee

# How FakeTensorMode says that a result depends on data, which is no fault.
_DATA_DEPENDENT = ("DynamicOutputShapeException", "DataDependentOutputException")


class Fake(Detector):
    kinds = (Kind.FAKE_DIFFERS,)
    depth = Depth.THOROUGH

    def applies(self) -> bool:
        return bool(self.op.fakes) and not all(r.is_written for r in self.op.schema.returns)

    def check(self, call: Call) -> Iterator[Observation]:
        if any(spec.layout != "dense" or spec.strides == UNSIZED for spec in specs_of(call.case)):
            return
        found = None
        for fake in self.op.fakes:
            if not (found := self._misprediction(call, fake)):
                return
        yield from filter(None, [found])

    def _misprediction(self, call: Call, fake: Callee) -> Observation | None:
        effect, describe = Effect(Kind.FAKE_DIFFERS), self.op.backend.describe
        try:
            predicted = dict(leaves(call.runner.call(fake, self.op.schema, call.case).result))
        except KernelError as raised:
            if type(raised.error).__name__ in _DATA_DEPENDENT or self.op.is_builtin:
                return None
            return Observation(effect, f"the fake kernel raises {raised}", raised=True)
        for place, tensor in call.runner.tensors(call.returned, Place("")):
            if not hasattr(claim := predicted.get(place.path), "dtype"):
                continue
            (shape, dtype, layout), (fake_shape, fake_dtype, _) = describe(tensor), describe(claim)
            if layout == "dense" and (shape, dtype) != (fake_shape, fake_dtype):
                real, claimed = f"{dtype}{list(shape)}", f"{fake_dtype}{list(fake_shape)}"
                detail = f"{place} is {real}, and the fake kernel says {claimed}"
                return Observation(effect, detail, place)
        return None

    def assertion(self, seen: Observation, script: Script) -> None:
        fake, result = script.call(self.op.fakes[-1]), script.at(seen.place)
        script.add(*script.inputs())
        if seen.raised:
            script.add(f"error = raised_by(lambda: {fake})", script.call())
            script.claim("error is None", seen.detail)
            return
        script.add(f"result = {fake}", f"expected = {result}")
        script.add(f"result = {script.call()}", f"actual = {result}")
        agree = "(actual.shape, actual.dtype) == (tuple(expected.shape), expected.dtype)"
        script.claim(agree, seen.detail)
