"""Exceptions of a CUDA kernel, on calls that its reference takes."""

from collections.abc import Iterator

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.repro.script import Script
from opgen.runtime.cuda.toolchain import CompileError, UnavailableError, first_error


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
            detail = f"the reference returns, and this raises {call.error}"
            note = type(error).__name__
            yield Observation(Effect(Kind.BACKEND_DIFFERS), detail, raised=True, note=note)

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), f"error = raised_by(lambda: {script.call()})")
        script.claim(f"type(error).__name__ != {seen.note!r}", seen.detail)
