"""A project's NumPy references and CUDA kernels, as a target of the probe."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from opgen.backends.base import Backend, Subject
from opgen.backends.numpy_backend import NumpyBackend
from opgen.errors import OpgenError
from opgen.probe.case import Case
from opgen.probe.effects import Effect, Kind, Observations, Witness
from opgen.probe.examine import examine
from opgen.probe.host import in_host
from opgen.probe.sandbox import Sandbox
from opgen.probe.twins import functional_twin
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.targets.binding import CudaBinding, UnboundError
from opgen.targets.library import Library


class ProjectTarget:
    def __init__(self, root: Path, registry: Registry, device: str) -> None:
        self.registry, self.device = registry, device
        self.library = Library(root)
        self.backend = NumpyBackend()
        self._cuda_backend = self.backend if device == "cpu" else _cupy_backend()
        self._cuda: dict[Op, CudaBinding] = {}

    def enrol(self, op: Op, sandbox: Sandbox) -> None:
        binding = self.library.bind(op, self.device)
        fakes = (binding.fake,) if binding.fake else ()
        subject = Subject(op.schema, binding.reference, op.tags, twin=self._twin(op), fakes=fakes)
        sandbox.subjects[id(op)] = self.backend, subject
        if binding.cuda:
            self._cuda[op] = binding.cuda
        if binding.cuda and binding.cuda.callee:
            kernel = replace(
                subject, callee=binding.cuda.callee, reference=subject.callee, fakes=()
            )
            sandbox.subjects[id(op), "cuda"] = self._cuda_backend, kernel

    def _twin(self, op: Op) -> Subject | None:
        forms = {form.schema: form for form in self.registry.family(op)}
        if schema := functional_twin(op.schema, forms):
            with suppress(UnboundError):
                return Subject(schema, self.library.bind(forms[schema]).reference)
        return None

    def examine(self, op: Op, sandbox: Sandbox, samples: Sequence[Case]) -> Observations:
        seen, cuda = examine(sandbox, id(op), samples), self._cuda.get(op)
        if not cuda:
            return seen
        witnesses, status, calls = dict(seen.witnesses), cuda.status, seen.calls
        if cuda.compile_error:
            proof = Witness(cuda.compile_error, None, cuda.compile_reproducer)
            witnesses[Effect(Kind.FAILS_TO_COMPILE)] = proof
        if cuda.callee and seen.reason:
            status = f"{cuda.status_if_never_ran}: its reference was not checked"
        elif cuda.callee:
            kernel = examine(sandbox, (id(op), "cuda"), samples)
            calls += kernel.calls
            status = f"{cuda.status_if_never_ran}: {kernel.reason}" if kernel.reason else status
            for effect, witness in kernel.witnesses.items():
                if effect.kind is not Kind.LEAVES:
                    detail = f"in the CUDA kernel, {witness.detail}"
                    witnesses.setdefault(effect, replace(witness, detail=detail))
        return replace(seen, calls=calls, witnesses=witnesses, cuda=status)


def _cupy_backend() -> Backend:
    try:
        from opgen.backends.cupy_backend import CupyBackend, require_device
    except ImportError as error:
        raise OpgenError(f"--device cuda needs CuPy: {error}") from None
    # In a process of its own, since the sandboxes are forked from this one.
    in_host(lambda folder, notify: require_device(), lambda notice: None)
    return CupyBackend()
