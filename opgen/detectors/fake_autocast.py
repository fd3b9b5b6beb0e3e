"""Results whose dtype under autocast is another than the op's fake kernel says."""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from opgen.detectors import prediction
from opgen.detectors.base import Depth
from opgen.detectors.call import Call
from opgen.detectors.fake import FakeDetector
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place
from opgen.repro.script import Script


class FakeAutocast(FakeDetector):
    """Looks at ops that take part in autocast: by a rule, or by a kernel that asks if it is on.

    Any kernel with a matrix product in it follows autocast in eager mode. That is left out, since
    a compiled graph turns autocast off for the kernel, which then does as its fake kernel says.
    """

    kinds = (Kind.FAKE_AUTOCAST_DIFFERS,)
    depth = Depth.EXTENDED

    def applies(self) -> bool:
        return super().applies() and not self.op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        import torch

        if not prediction.is_predictable(call.case):
            return
        if prediction.on_fakes(call).misfit(prediction.as_it_was(call)) is not None:
            return
        with torch.autocast(self.op.backend.device):
            if not (returned := call.again()):
                return
            real = prediction.outlined(returned.values, returned.result)
            fake = prediction.on_new_fakes(call)
            if (path := fake.misfit(real)) is None or not self._takes_part(call):
                return
        place = Place("", path)
        detail = f"under autocast {place} is {real.results[path]}"
        detail += f", and the fake kernel says {fake.results[path]}"
        yield Observation(Effect(Kind.FAKE_AUTOCAST_DIFFERS), detail, place)

    def _takes_part(self, call: Call) -> bool:
        assert self.op.kernels
        questions = []

        def note(frame: FrameType, event: str, function: Any) -> None:
            is_torch = str(frame.f_globals.get("__name__")).partition(".")[0] == "torch"
            if event == "c_call" and not is_torch and "autocast" in function.__name__:
                questions.append(function)

        sys.setprofile(note)
        try:
            call.again()
        finally:
            sys.setprofile(None)
        return self.op.kernels.has_autocast_rule or bool(questions)

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs())
        calls = self.both_calls(script, seen, f"on_fakes({script.function()})")
        script.block(f'with torch.autocast("{self.op.backend.device}"):', *calls)
        script.claim("shape_and_dtype_agree(actual, expected)", seen.detail)
