"""Results that the shape function of a project's op does not predict."""

from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place, leaves
from opgen.repro.script import Script


class ShapeFunction(Detector):
    kinds = (Kind.FAKE_DIFFERS,)
    depth = Depth.THOROUGH

    def applies(self) -> bool:
        has_new_results = not all(result.is_written for result in self.op.schema.returns)
        return bool(self.op.shape_function) and has_new_results

    def check(self, call: Call) -> Iterator[Observation]:
        assert self.op.shape_function
        effect, describe = Effect(Kind.FAKE_DIFFERS), self.op.backend.describe
        try:
            made = call.runner.call(self.op.shape_function, self.op.schema, call.case)
        except KernelError as raised:
            yield Observation(effect, f"the fake kernel raises {raised}", raised=True)
            return
        predicted = dict(leaves(made.result))
        for place, tensor in call.runner.tensors(call.returned, Place("")):
            if not hasattr(claim := predicted.get(place.path), "dtype"):
                continue
            (shape, dtype, _), (fake_shape, fake_dtype, _) = describe(tensor), describe(claim)
            if (shape, dtype) != (fake_shape, fake_dtype):
                real, claimed = f"{dtype}{list(shape)}", f"{fake_dtype}{list(fake_shape)}"
                detail = f"{place} is {real}, and the fake kernel says {claimed}"
                yield Observation(effect, detail, place)
                return

    def assertion(self, seen: Observation, script: Script) -> None:
        fake, result = script.call(self.op.shape_function), script.at(seen.place)
        script.add(*script.inputs())
        if seen.raised:
            script.add(f"error = raised_by(lambda: {fake})", script.call())
            script.claim("error is None", seen.detail)
            return
        script.add(f"result = {fake}", f"expected = {result}")
        script.add(f"result = {script.call()}", f"actual = {result}")
        agree = "(actual.shape, actual.dtype) == (tuple(expected.shape), expected.dtype)"
        script.claim(agree, seen.detail)
