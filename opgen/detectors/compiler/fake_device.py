"""Results that the op's fake kernel puts on the wrong device."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from opgen.detectors.call import Call
from opgen.detectors.compiler import prediction
from opgen.detectors.compiler.fakes import FakeDetector, other_device
from opgen.detectors.compiler.prediction import Outlines, side_by_side
from opgen.detectors.observation import Observation
from opgen.dtypes import is_inexact
from opgen.effects import Effect, Kind
from opgen.inputs.case import specs_of
from opgen.repro.terms import Apply


class FakeDevice(FakeDetector):
    """Also moves the fake inputs to another device, which needs no GPU.

    A result that then stays on the CPU is wrong if the fake kernel names no device. One that says
    `cpu` may mean it, as for lengths or a seed, and is doubted only if the result is floating.
    """

    kinds = (Kind.FAKE_DEVICE_DIFFERS,)

    @cached_property
    def _cleared(self) -> set[Hashable]:
        return set()

    def check(self, call: Call) -> Iterator[Observation]:
        mode = prediction.mode_of(call.case)
        if mode in self._cleared or not prediction.is_predictable(call.case):
            return
        fake = prediction.predicted(call).results
        if seen := self.mismatch(call, self.kinds[0], misplaced, fake) or self._left_behind(call):
            yield seen
        else:
            self._cleared.add(mode)

    def _left_behind(self, call: Call) -> Observation | None:
        if self.op.backend.device != "cpu" or not specs_of(call.case):
            return None
        device, doubted = other_device(), None
        for label, claimed in prediction.predicted(call, device).results.items():
            if not claimed or claimed.device != "cpu":
                continue
            moved = prediction.predicted_anew(call, call.case, device, default=device).results
            detail = f"with its inputs on {device}, the fake kernel puts {label} on cpu"
            claim = Apply(is_on_cpu, prediction.fake_term(call.case, device), label)
            if moved.get(label) and not is_on_cpu(moved, label):
                return Observation(
                    Effect(self.kinds[0]), f"{detail}, since it names no device", claim
                )
            if is_inexact(claimed.dtype) and not doubted:
                doubted = Observation(Effect(self.kinds[0], marginal=True), detail, claim)
        return doubted


def misplaced(real: Outlines, fake: Outlines) -> str | None:
    for label, actual, claimed in side_by_side(real, fake):
        if actual.device != claimed.device:
            return f"{label} is on {actual.device}, and the fake kernel says {claimed.device}"
    return None


def is_on_cpu(results: Outlines, label: str) -> bool:
    return bool((outline := results[label]) and outline.device == "cpu")
