"""Exceptions of a CUDA kernel, on calls that its reference takes."""

from collections.abc import Iterator

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.kernel_faults import KINDS, observation_of
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.emulator.faults import KernelFault, UnavailableError
from opgen.inputs.case import specs_of
from opgen.repro.script import Script
from opgen.runtime.cuda.toolchain import CompileError, first_error
from opgen.runtime.dtypes import ML_DTYPES


class CudaErrors(Detector):
    """Sorts what a CUDA kernel raised: a fault that the sanitizer saw, or any other exception."""

    kinds = (*KINDS.values(), Kind.BACKEND_DIFFERS, Kind.FAILS_TO_COMPILE, Kind.HAS_NO_VERDICT)
    sees_errors = True

    def applies(self) -> bool:
        return not self.op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        if call.error and (self.op.reference or isinstance(call.error.error, CompileError)):
            effect, detail = self._read(call.error)
            # NumPy code takes bfloat16 and float8 by accident, so a kernel may refuse them.
            is_exotic = any(spec.dtype in ML_DTYPES for spec in specs_of(call.case))
            if is_exotic and effect.kind is Kind.BACKEND_DIFFERS:
                return
            yield Observation(effect, detail, raised=True, note=type(call.error.error).__name__)

    def _read(self, raised: KernelError) -> tuple[Effect, str]:
        match error := raised.error:
            case CompileError():
                return Effect(Kind.FAILS_TO_COMPILE), first_error(str(error))
            case UnavailableError():
                return Effect(Kind.HAS_NO_VERDICT), str(error)
            case KernelFault() if seen := observation_of(error, self.op.schema):
                return seen.effect, seen.detail
        return Effect(Kind.BACKEND_DIFFERS), f"the reference returns, and this raises {raised}"

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), f"error = raised_by(lambda: {script.call()})")
        script.claim(f"type(error).__name__ != {seen.note!r}", seen.detail)
