"""Joins what an op's CUDA kernel showed to the result of its reference."""

from dataclasses import replace

from opgen.effects import CudaStatus, Effect, Evidence, Kind, OpResult
from opgen.fuzz.examine import Examination
from opgen.targets.binding import CudaBinding

# What the guard bands show, and the same as the sanitizer shows it.
_WITH_A_LINE = {Kind.OVERREADS: Kind.THREAD_OVERREADS, Kind.OVERRUNS: Kind.THREAD_OVERRUNS}


def with_cuda(reference: Examination, cuda: CudaBinding, kernel: Examination | None) -> Examination:
    """`kernel` is the examination of the CUDA kernel, if that was tried."""
    result = _joined(reference.result, cuda, kernel.result if kernel else None)
    # What kept it from running, such as a missing compiler, may be mended with no file changed.
    is_whole = bool(kernel and kernel.is_repeatable and not kernel.result.no_verdict)
    return replace(reference, result=result, is_repeatable=reference.is_repeatable and is_whole)


def _joined(reference: OpResult, cuda: CudaBinding, kernel: OpResult | None) -> OpResult:
    evidence = dict(reference.evidence)
    if cuda.compile_error:
        proof = Evidence(cuda.compile_error, None, cuda.compile_reproducer, in_cuda=True)
        evidence[Effect(Kind.FAILS_TO_COMPILE)] = proof
    shown = kernel.evidence if kernel else {}
    for effect, proof in shown.items():
        is_repeat = effect.kind in _WITH_A_LINE and (
            Effect(_WITH_A_LINE[effect.kind], effect.argument) in shown
        )
        if effect.kind is not Kind.LEAVES and not is_repeat:
            detail = f"in the CUDA kernel, {proof.detail}"
            evidence.setdefault(effect, replace(proof, detail=detail, in_cuda=True))
    calls = reference.calls + (kernel.calls if kernel else 0)
    return replace(reference, calls=calls, evidence=evidence, cuda=_status(cuda, kernel))


def _status(cuda: CudaBinding, kernel: OpResult | None) -> CudaStatus:
    if not cuda.callee:
        return CudaStatus(False, cuda.preparation)
    if not kernel:
        return CudaStatus(False, f"{cuda.preparation}; not run: its reference was not checked")
    kinds = {effect.kind for effect in kernel.evidence}
    if Kind.FAILS_TO_COMPILE in kinds:
        return CudaStatus(False, "does not compile")
    # A kernel that fails on every call has no valid input, but it did run.
    if kernel.reason and not kinds - {Kind.LEAVES}:
        return CudaStatus(
            False, f"{cuda.preparation}; not run: {kernel.no_verdict or kernel.reason}"
        )
    text = "run on a GPU" if cuda.on_device else f"{cuda.preparation}, run on the host"
    gap = f"; no verdict on some calls: {kernel.no_verdict}" if kernel.no_verdict else ""
    return CudaStatus(True, text + gap)
