"""Joins what an op's CUDA kernel showed to the result of its reference."""

from dataclasses import replace

from opgen.effects import CudaStatus, Effect, Evidence, Kind, OpResult
from opgen.fuzz.examine import Examination
from opgen.targets.binding import CudaBinding


def with_cuda(reference: Examination, cuda: CudaBinding, kernel: Examination | None) -> Examination:
    """`kernel` is the examination of the CUDA kernel, if that was tried."""
    result, evidence = reference.result, dict(reference.result.evidence)
    if cuda.compile_error:
        proof = Evidence(cuda.compile_error, None, cuda.compile_reproducer, in_cuda=True)
        evidence[Effect(Kind.FAILS_TO_COMPILE)] = proof
    if ran := kernel and kernel.result:
        for effect, proof in ran.evidence.items():
            if effect.kind is not Kind.LEAVES:
                detail = f"in the CUDA kernel, {proof.detail}"
                evidence.setdefault(effect, replace(proof, detail=detail, in_cuda=True))
        gaps = (gap._replace(text=f"in its CUDA kernel, {gap.text}") for gap in ran.gaps)
        result = replace(
            result,
            calls=result.calls + ran.calls,
            reason=ran.reason if ran.is_internal_error else result.reason,
            gaps=(*result.gaps, *gaps),
            is_internal_error=result.is_internal_error or ran.is_internal_error,
            is_cached=result.is_cached and ran.is_cached,
        )
    status = _status(cuda, kernel.result if kernel else None)
    return replace(reference, result=replace(result, evidence=evidence, cuda=status))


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
