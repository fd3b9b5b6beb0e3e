"""Exceptions of a CUDA kernel, on calls that its reference takes."""

from collections.abc import Iterator

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import specs_of
from opgen.repro.script import Script
from opgen.runtime.cuda.faults import KernelFault
from opgen.runtime.cuda.toolchain import CompileError, UnavailableError, first_error
from opgen.runtime.dtypes import ML_DTYPES


class CudaErrors(Detector):
    kinds = (Kind.BACKEND_DIFFERS, Kind.FAILS_TO_COMPILE)
    sees_errors = True

    def applies(self) -> bool:
        return not self.op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        error = call.error.error if call.error else None
        if isinstance(error, CompileError):
            effect = Effect(Kind.FAILS_TO_COMPILE)
            yield Observation(effect, first_error(str(error)), raised=True, note="CompileError")
        # A stub, or a kernel that the host cannot run, gets no verdict and counts as not run.
        elif error and self.op.reference and not isinstance(error, UnavailableError):
            if _is_lacking_dtype(call):
                return
            detail = f"the reference returns, and this raises {call.error}"
            note = type(error).__name__
            yield Observation(Effect(Kind.BACKEND_DIFFERS), detail, raised=True, note=note)

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), f"error = raised_by(lambda: {script.call()})")
        script.claim(f"type(error).__name__ != {seen.note!r}", seen.detail)


def _is_lacking_dtype(call: Call) -> bool:
    """NumPy code takes bfloat16 and float8 by accident, so a kernel may refuse them."""
    is_refusal = call.error is not None and not isinstance(call.error.error, KernelFault)
    return is_refusal and any(spec.dtype in ML_DTYPES for spec in specs_of(call.case))
