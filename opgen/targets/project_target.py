"""An op of a project, with its NumPy reference and its CUDA kernel, as a target."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from opgen.backends.base import Backend
from opgen.backends.numpy_backend import NumpyBackend
from opgen.codegen.declaration import kernel_names
from opgen.codegen.derivatives import Derivative, read_derivatives
from opgen.errors import OpgenError
from opgen.runtime.derivatives import Formula
from opgen.runtime.folder import KernelFolder, MissingKernelError
from opgen.sources.op import Op
from opgen.sources.project import load_project
from opgen.sources.registry import Registry
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee, UnboundError
from opgen.targets.library import ProjectLibrary, kernel_folder
from opgen.targets.twins import functional_twin

_library = cache(ProjectLibrary)


@dataclass(frozen=True)
class ProjectTarget:
    """An op of the project in `root`.

    `registry` is a digest of the registry's text. With `is_cuda` the op is its CUDA kernel, which
    runs on the host unless `device` says otherwise.
    """

    root: Path
    op: Op
    twin: Op | None = None
    device: str = "cpu"
    registry: str = ""
    is_cuda: bool = False
    derivatives: tuple[Derivative, ...] = field(default=(), compare=False)

    @classmethod
    def of(
        cls,
        root: Path,
        registry: Registry,
        op: Op,
        device: str = "cpu",
        skips: Callable[[Op], bool] = lambda op: False,
    ) -> "ProjectTarget":
        forms = {form.schema: form for form in registry.family(op) if not skips(form)}
        twin = functional_twin(op.schema, forms)
        texts = tuple(contents.file.text for contents in registry.files)
        read = [] if op.derived_from else read_derivatives(op, registry).formulas
        formulas = tuple(each for each in read if not any(map(skips, each.callees)))
        return cls(root, op, forms[twin] if twin else None, device, _digest(texts), False, formulas)

    def fingerprint(self) -> str:
        """The cache key. It says where each kernel name leads, since a new file can take one."""
        folder = kernel_folder(load_project(self.root).kernels)
        called = self.op, self.twin, *(op for each in self.derivatives for op in each.callees)
        sources = (form.derived_from or form for form in called if form)
        names = (each.name for k in map(kernel_names, sources) for each in (k.cpu, k.cuda, k.shape))
        places = (
            [_place_of(folder, name) for name in names],
            folder.imports_cupy,
            bool(find_spec("ml_dtypes")),
        )
        forms = [form.name for form in called if form]
        return f"{self.root} {self.device} {self.registry} {forms} {places} {folder.unreadable}"

    def load(self) -> LoadedOp:
        library, twin = _library(self.root), None
        with chdir(self.root):  # A module may open a file by a relative path.
            binding = library.bind(self.op, self.device)
            if self.twin:
                with suppress(UnboundError):  # The twin is then listed as not checked itself.
                    callee = library.bind(self.twin).reference
                    twin = LoadedOp(backend_for("cpu"), self.twin.schema, callee)
            formulas = tuple(self._formulas(library))
        op = LoadedOp(
            backend_for("cpu"), self.op.schema, binding.reference, self.op.tags, twin=twin
        )
        kernel = binding.cuda.callee if binding.cuda else None
        if self.is_cuda and binding.cuda and kernel:
            op = replace(
                op, on_stand_in=binding.cuda.on_stand_in, is_derived=binding.cuda.is_derived
            )
            return replace(op, backend=backend_for(self.device), callee=kernel, reference=op.callee)
        on_cuda = replace(self, is_cuda=True) if kernel else None
        return replace(
            op, shape_function=binding.fake, cuda=binding.cuda, on_cuda=on_cuda, formulas=formulas
        )

    def _formulas(self, library: ProjectLibrary) -> Iterator[tuple[Formula, Callee]]:
        for each in self.derivatives:
            with suppress(UnboundError):  # The backward op is then listed as not checked itself.
                yield library.formula(each)


@cache
def _digest(texts: tuple[str, ...]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()


@cache
def backend_for(device: str) -> Backend:
    """The backend of a project's arrays on a device: NumPy for `cpu`, and otherwise CuPy."""
    if device == "cpu":
        return NumpyBackend()
    from opgen.backends.cupy_backend import CupyBackend

    return CupyBackend()


def _place_of(folder: KernelFolder, name: str) -> object:
    try:
        found = folder.find(name)
    except MissingKernelError as error:
        return str(error)
    return found and (found.module, found.is_stub)


def require_cupy_device() -> None:
    """Raise unless CuPy finds a device.

    This starts CUDA, so it needs a process from which no kernel is forked.
    """
    try:
        from opgen.backends.cupy_backend import require_device
    except ImportError as error:
        raise OpgenError(f"--device cuda needs CuPy: {error}") from None
    require_device()
