"""Results whose dtype under autocast is another than the op's fake kernel says."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

from opgen.detectors.call import Call
from opgen.detectors.compiler import prediction
from opgen.detectors.compiler.fakes import FakeDetector, other_form
from opgen.detectors.compiler.prediction import outlined, wrong_form
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.repro.helpers.common import KernelError
from opgen.repro.helpers.for_compiler import on_fakes, under_autocast
from opgen.repro.terms import OP, Apply, plain_call


class FakeAutocast(FakeDetector):
    """Looks at ops that take part in autocast: by a rule, or by a kernel that asks if it is on.

    Any kernel with a matrix product in it follows autocast in eager mode. That is left out, since
    a compiled graph turns autocast off for the kernel, which then does as its fake kernel says.
    """

    kinds = (Kind.FAKE_AUTOCAST_DIFFERS,)
    depth = Depth.EXTENDED
    needs_autograd = True
    during = "under autocast"
    # Autocast hands a kernel dtypes that it may never have been meant for.
    makes_valid_calls = False

    def check(self, call: Call) -> Iterator[Observation]:
        import torch

        case, device = call.case, self.op.backend.device
        if not prediction.is_predictable(case):
            return
        if wrong_form(prediction.as_it_was(call), prediction.predicted(call).results):
            return
        real, fake = (
            plain_call(case, Apply(under_autocast, via, device))
            for via in (Apply(outlined, OP), Apply(on_fakes, Apply(outlined, OP)))
        )
        with suppress(KernelError):
            with torch.autocast(device):
                claimed = prediction.predicted_anew(call, case, None).results
            if (detail := other_form(call.value(real), claimed)) and self._takes_part(call):
                claim = Apply(other_form, real.named("real"), fake.named("fake"))
                yield Observation(Effect(self.kinds[0]), f"under autocast {detail}", claim)

    def _takes_part(self, call: Call) -> bool:
        assert self.op.kernels
        questions = []

        def note(frame: FrameType, event: str, function: Any) -> None:
            is_torch = str(frame.f_globals.get("__name__")).partition(".")[0] == "torch"
            if event == "c_call" and not is_torch and "autocast" in function.__name__:
                questions.append(function)

        sys.setprofile(note)
        try:
            call.value(plain_call(call.case, Apply(under_autocast, OP, self.op.backend.device)))
        finally:
            sys.setprofile(None)
        return self.op.kernels.has_autocast_rule or bool(questions)
