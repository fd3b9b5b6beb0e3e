"""The kernels that people wrote for a declared op."""

import ast
import inspect
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from opgen.runtime.arrays import Backend
from opgen.runtime.cuda.body import Body, BodyKernel
from opgen.runtime.folder import Definition, KernelFolder, MissingKernelError
from opgen.runtime.operator import Kernel, Operator

if TYPE_CHECKING:
    from opgen.emulator.cupy.standin import HostImports


@dataclass(frozen=True)
class Kernels:
    """The names of an op's NumPy reference, its CuPy kernel and its shape function."""

    folder: KernelFolder
    _: KW_ONLY
    cpu: str
    cuda: str
    shape: str

    @property
    def docstring(self) -> str | None:
        """The reference's docstring, read from its source so that nothing is imported."""
        try:
            definition = self.folder.find(self.cpu)
        except MissingKernelError:  # A call reports it.
            return None
        if definition and isinstance(definition.node, ast.FunctionDef):
            return ast.get_docstring(definition.node)
        return None

    def kernel(self, op: Operator, backend: Backend) -> Kernel:
        name, key = (self.cpu, "CPU") if backend == "cpu" else (self.cuda, "CUDA")
        definition = self.folder.find(name)
        if definition is None:
            why = self.folder.why_absent(name)
            raise MissingKernelError(f"{op.name} has no {key} kernel: {why}")
        if definition.is_stub and isinstance(definition.node, ast.FunctionDef):
            raise MissingKernelError(f"{op.name}: {definition.name} is still a stub")
        if backend != "host":
            return self._load(op, definition, backend)
        imports = self._host_imports()
        with imports:
            kernel = self._load(op, definition, backend)
        return kernel if isinstance(kernel, BodyKernel) else imports.around(kernel)

    def shape_definition(self) -> Definition | None:
        definition = self.folder.find(self.shape)
        return definition if definition and not definition.is_stub else None

    def shape_function(self, op: Operator) -> Kernel | None:
        """The op's shape function, if it has one.

        It takes the arguments other than destinations, and describes what the op produces.
        """
        definition = self.shape_definition()
        return _with_python_keywords(op, self._load_for_cpu(definition)) if definition else None

    def _load(self, op: Operator, definition: Definition, backend: Backend) -> Kernel:
        kernel = (
            self._load_for_cpu(definition) if backend == "cpu" else self.folder.load(definition)
        )
        if not isinstance(kernel, Body):
            return _with_python_keywords(op, kernel)
        if backend == "cpu":
            raise MissingKernelError(f"{op.name}: the NumPy reference cannot be a CUDA body")
        return kernel.bind(op, definition.name)

    def _load_for_cpu(self, definition: Definition) -> Any:
        loader = self._host_imports() if self.folder.imports_cupy else self.folder
        return loader.load(definition)

    def _host_imports(self) -> "HostImports":
        from opgen.emulator.cupy.standin import HostImports

        return HostImports.of(self.folder)


def _with_python_keywords(op: Operator, kernel: Kernel) -> Kernel:
    """The kernel, made to take a keyword such as `from` if it spells that `from_`."""
    spelled = op.signature.python_names
    renamed = {name: spelled[name] for name in op.signature.keywords if spelled[name] != name}
    if not renamed or inspect.signature(kernel).parameters.keys().isdisjoint(renamed.values()):
        return kernel
    return lambda *args, **kwargs: kernel(
        *args, **{renamed.get(name, name): value for name, value in kwargs.items()}
    )
