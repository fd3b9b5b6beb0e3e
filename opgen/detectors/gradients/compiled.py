"""Backward passes that run in eager mode and cannot be traced."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.compiler.compiled import cause_of
from opgen.detectors.compiler.prediction import is_traceable
from opgen.detectors.crashes import BACKWARD
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.repro.helpers.common import Function, KernelError, tensors_in
from opgen.repro.helpers.for_compiler import under_compile
from opgen.repro.terms import OP, Apply, plain_call, refusal


class CompiledBackward(Detector):
    """The compiler traces the backward pass too, so that must do without the data of a tensor."""

    kinds = (Kind.COMPILED_BACKWARD_RAISES,)
    depth = Depth.DEEP
    needs_autograd = True
    during = BACKWARD
    # A compile takes long, so the first call that has a gradient speaks for all.
    _verdict: list[Observation] | None = None

    def applies(self) -> bool:
        op = self.op
        is_plain = not op.schema.written and not any(r.aliases for r in op.schema.returns)
        return bool(op.kernels) and op.has_autograd and is_plain and not op.composite

    def check(self, call: Call) -> Iterator[Observation]:
        eager, compiled = (Apply(with_backward, via) for via in (OP, Apply(under_compile, OP)))
        # What the backward pass does in eager mode is for other rules.
        with suppress(KernelError):
            if is_traceable(call) and call.value(plain_call(call.case, eager)):
                if self._verdict is None:
                    claim, self._verdict = refusal(call.case, compiled, eager), []
                    if error := call.value(claim):
                        detail = "compiled, with inputs that require a gradient, it raises"
                        effect = Effect(self.kinds[0])
                        self._verdict = [Observation(effect, f"{detail} {cause_of(error)}", claim)]
                yield from self._verdict


def with_backward(op: Function) -> Function:
    """The op and then its backward pass, made to return whether there was one."""
    import torch

    def call(**values: Any) -> bool:
        for tensor in tensors_in(**values).values():
            tensor.requires_grad_(tensor.is_floating_point())
        results = [each for each in tensors_in(result=op(**values)).values() if each.requires_grad]
        if results:
            torch.autograd.backward(results, [torch.ones_like(each) for each in results])
        return bool(results)

    return call
