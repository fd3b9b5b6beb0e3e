"""Results that have other strides than the op's fake kernel says."""

from collections.abc import Iterator

from opgen.detectors import prediction
from opgen.detectors.base import Depth
from opgen.detectors.call import Call
from opgen.detectors.fake import FakeDetector
from opgen.detectors.observation import Observation
from opgen.detectors.prediction import Prediction
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place, specs_of
from opgen.inputs.strides import is_contiguous
from opgen.repro.script import Script

# Strides with gaps or repeats are mostly dropped by both kernels. These orders are kept or lost.
_PERMUTED = ("transposed", "channels-last", "column-major")


class FakeStrides(FakeDetector):
    kinds = (Kind.FAKE_STRIDES_DIFFER,)
    depth = Depth.USUAL

    def check(self, call: Call) -> Iterator[Observation]:
        if not prediction.is_predictable(call.case) or not self._is_worth_it(call):
            return
        real = prediction.as_it_was(call)
        if self.op.is_builtin and not _difference(real, prediction.on_meta(call)):
            return
        yield from filter(None, [_difference(real, prediction.on_fakes(call))])

    def _is_worth_it(self, call: Call) -> bool:
        specs = specs_of(call.case)
        if call.has_wrong_alias:  # Its strides are those of the argument, until that is mended.
            return False
        if "needs_contiguous_strides" in self.op.tags:  # The compiler gives it no other input.
            return all(is_contiguous(spec.shape, spec.strides) for spec in specs)
        if not self.op.is_builtin or any(spec.strides in _PERMUTED for spec in specs):
            return True
        dense = (result.tensor for result in call.results if len(result.parts) == 1)
        return not all(tensor.is_contiguous() for tensor in dense)

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs())
        script.add(*self.both_calls(script, seen, f"on_fakes({script.function()})"))
        script.claim("strides_agree(actual, expected)", seen.detail)


def _difference(real: Prediction, fake: Prediction) -> Observation | None:
    for path, actual in real.results.items():
        claimed = fake.results.get(path)
        if not actual or not claimed or not claimed.fits(actual) or 0 in actual.shape:
            continue
        steps = zip(actual.shape, actual.strides, claimed.strides, strict=True)
        if any(size != 1 and claim not in (None, step) for size, step, claim in steps):
            place = Place("", path)
            detail = (
                f"{place} has shape {list(actual.shape)} and strides {list(actual.strides)}, "
                f"and the fake kernel says strides {list(claimed.strides)}"
            )
            return Observation(Effect(Kind.FAKE_STRIDES_DIFFER), detail, place)
    return None
