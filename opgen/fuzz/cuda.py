"""Joins what an op's CUDA kernel showed to the result of its reference."""

from dataclasses import replace

from opgen.effects import CudaStatus, Effect, Evidence, Kind, OpResult
from opgen.targets.binding import CudaBinding


def with_cuda(reference: OpResult, cuda: CudaBinding, kernel: OpResult | None) -> OpResult:
    """`kernel` is the result of running the CUDA kernel, if that was tried."""
    evidence = dict(reference.evidence)
    if cuda.compile_error:
        proof = Evidence(cuda.compile_error, None, cuda.compile_reproducer, in_cuda=True)
        evidence[Effect(Kind.FAILS_TO_COMPILE)] = proof
    for effect, proof in kernel.evidence.items() if kernel else ():
        if effect.kind is not Kind.LEAVES:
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
