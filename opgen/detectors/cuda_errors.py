"""Exceptions of a CUDA kernel, on calls that its reference takes."""

from collections.abc import Iterator

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.emulator.faults import FaultKind, KernelFault, UnavailableError
from opgen.inputs.case import specs_of
from opgen.repro.script import Script
from opgen.runtime.cuda.toolchain import CompileError, first_error
from opgen.runtime.dtypes import ML_DTYPES

_KINDS = {
    FaultKind.RACE: Kind.RACES,
    FaultKind.OUT_OF_BOUNDS_READ: Kind.THREAD_OVERREADS,
    FaultKind.OUT_OF_BOUNDS_WRITE: Kind.THREAD_OVERRUNS,
    FaultKind.UNINITIALIZED_READ: Kind.READS_UNWRITTEN,
    FaultKind.MISALIGNED_ACCESS: Kind.MISALIGNS,
    FaultKind.DIVERGENT_BARRIER: Kind.DIVERGES,
    FaultKind.FAILED_ASSERTION: Kind.FAULTS_DEVICE,
    FaultKind.INVALID_LAUNCH: Kind.CANNOT_LAUNCH,
}
_LONGEST_QUOTE = 120


class CudaErrors(Detector):
    """Sorts what a CUDA kernel raised: a fault that the sanitizer saw, or any other exception."""

    kinds = (*_KINDS.values(), Kind.BACKEND_DIFFERS, Kind.FAILS_TO_COMPILE, Kind.HAS_NO_VERDICT)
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
            case KernelFault():
                # An item of a list is named as in `params[1]`.
                name = (error.argument or "").partition("[")[0]
                is_known = any(argument.name == name for argument in self.op.schema.arguments)
                return Effect(_KINDS[error.kind], name * is_known), _with_lines(error)
        return Effect(Kind.BACKEND_DIFFERS), f"the reference returns, and this raises {raised}"

    def assertion(self, seen: Observation, script: Script) -> None:
        script.add(*script.inputs(), f"error = raised_by(lambda: {script.call()})")
        script.claim(f"type(error).__name__ != {seen.note!r}", seen.detail)


def _with_lines(fault: KernelFault) -> str:
    quotes = [f"{line}: `{line.text[:_LONGEST_QUOTE]}`" for line in fault.lines]
    return f"{fault.summary}, at {' and '.join(quotes)}" if quotes else fault.summary
