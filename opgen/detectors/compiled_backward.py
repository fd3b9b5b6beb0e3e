"""Backward passes that run in eager mode and cannot be traced."""

from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.compiled import cause_of
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.detectors.specialization import is_traceable
from opgen.effects import Effect, Kind
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee


class CompiledBackward(Detector):
    """The compiler traces the backward pass too, so that must do without the data of a tensor."""

    kinds = (Kind.COMPILED_BACKWARD_RAISES,)
    depth = Depth.DEEP
    trains = True

    def __init__(self, op: LoadedOp) -> None:
        super().__init__(op)
        # A compile takes long, so the first call that has a gradient speaks for all.
        self._verdict: list[Observation] | None = None

    def applies(self) -> bool:
        op = self.op
        is_plain = not op.schema.written and not any(r.aliases for r in op.schema.returns)
        return op.has_autograd and is_plain and not op.composite and not op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        from opgen.repro.helpers.for_compiler import under_compile

        callee = self.op.callee
        try:
            if not is_traceable(call) or not self._train(call, callee):
                return
        except KernelError:  # What the backward pass does in eager mode is for other rules.
            return
        if self._verdict is None:
            self._verdict = []
            try:
                self._train(call, callee.through(under_compile))
            except KernelError as error:
                detail = (
                    f"compiled, with inputs that require a gradient, it raises {cause_of(error)}"
                )
                self._verdict = [Observation(Effect(Kind.COMPILED_BACKWARD_RAISES), detail)]
        yield from self._verdict

    def _train(self, call: Call, callee: Callee) -> bool:
        import torch

        from opgen.repro.helpers.for_compiler import with_backward

        training = callee.through(with_backward)
        with torch.inference_mode(False), torch.enable_grad():
            return bool(call.runner.call(training, self.op.schema, call.case).result)

    def assertion(self, seen: Observation, script: Script) -> None:
        op, arguments = script.function(), script.arguments()
        script.add(*script.inputs(), f"with_backward({op})({arguments})", "", *script.inputs())
        script.add(f"error = raised_by(lambda: with_backward(under_compile({op}))({arguments}))")
        script.claim("error is None", seen.detail)
