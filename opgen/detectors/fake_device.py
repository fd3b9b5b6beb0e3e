"""Results that the op's fake kernel puts on the wrong device."""

from collections.abc import Hashable, Iterator

from opgen.detectors import prediction
from opgen.detectors.base import Depth
from opgen.detectors.call import Call
from opgen.detectors.fake import FakeDetector, other_device
from opgen.detectors.observation import Observation
from opgen.dtypes import is_inexact
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place, specs_of
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp


class FakeDevice(FakeDetector):
    """Also moves the fake inputs to another device, which needs no GPU.

    A result that then stays on the CPU is wrong if the fake kernel names no device. One that says
    `cpu` may mean it, as for lengths or a seed, and is doubted only if the result is floating.
    """

    kinds = (Kind.FAKE_DEVICE_DIFFERS,)
    depth = Depth.THOROUGH

    def __init__(self, op: LoadedOp) -> None:
        super().__init__(op)
        self._cleared: set[Hashable] = set()

    def applies(self) -> bool:
        return super().applies() and not self.op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        mode = prediction.mode_of(call.case)
        if mode in self._cleared or not prediction.is_predictable(call.case):
            return
        if found := self._misplaced(call) or self._left_behind(call):
            yield found
        else:
            self._cleared.add(mode)

    def _misplaced(self, call: Call) -> Observation | None:
        fake = prediction.on_fakes(call).results
        for path, real in prediction.as_it_was(call).results.items():
            if real and (claimed := fake.get(path)) and claimed.device != real.device:
                place = Place("", path)
                detail = f"{place} is on {real.device}, and the fake kernel says {claimed.device}"
                return Observation(Effect(Kind.FAKE_DEVICE_DIFFERS), detail, place)
        return None

    def _left_behind(self, call: Call) -> Observation | None:
        if self.op.backend.device != "cpu" or not specs_of(call.case):
            return None
        device, doubted = other_device(), None
        for path, claimed in prediction.on_fakes(call, device).results.items():
            if not claimed or claimed.device != "cpu":
                continue
            moved = prediction.on_new_fakes(call, device, default=device).results.get(path)
            place = Place("", path)
            detail = f"with its inputs on {device}, the fake kernel puts {place} on cpu"
            if moved and moved.device == device:
                detail += ", since it names no device"
                return Observation(Effect(Kind.FAKE_DEVICE_DIFFERS), detail, place, note=device)
            if is_inexact(claimed.dtype) and not doubted:
                effect = Effect(Kind.FAKE_DEVICE_DIFFERS, marginal=True)
                doubted = Observation(effect, detail, place, note=device)
        return doubted

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs())
        if seen.note:
            script.add(
                f'result = on_fakes({script.function()}, "{seen.note}")({script.arguments()})'
            )
            script.claim(f'{script.at(seen.place)}.device.type == "{seen.note}"', seen.detail)
        else:
            script.add(*self.both_calls(script, seen, f"on_fakes({script.function()})"))
            script.claim("actual.device.type == expected.device.type", seen.detail)
