"""A project's ops, bound to the kernels in its `kernels/` folder. It needs no `generated/`."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from opgen.codegen import declaration
from opgen.codegen.derivatives import Derivative
from opgen.codegen.recipe import variant_source
from opgen.emulator.cupy.standin import HostImports
from opgen.emulator.faults import UnavailableError
from opgen.errors import OpgenError
from opgen.runtime.arrays import Backend
from opgen.runtime.cuda.toolchain import CompileError
from opgen.runtime.derivatives import Formula
from opgen.runtime.folder import Definition, KernelFolder, MissingKernelError
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Implementation, Operator
from opgen.runtime.variants import Variant
from opgen.schema.variants import destinations
from opgen.sources.op import Op
from opgen.sources.project import as_shown, load_project
from opgen.targets.binding import Binding, Callee, CudaBinding, UnboundError
from opgen.targets.cuda import inspect_cuda, rejected
from opgen.targets.formula_script import formula_callee
from opgen.targets.imports import importing
from opgen.targets.library_script import Scripts

# Finding a kernel parses every module, which a process need do only once.
kernel_folder = cache(KernelFolder)


class ProjectLibrary:
    """The project in `root`. It binds any op of that project's registry, declared or derived."""

    def __init__(self, root: Path) -> None:
        project = load_project(root)
        self.folder = kernel_folder(project.kernels)
        self._scripts = Scripts(project, self.folder)
        self._operators: dict[str, Operator] = {}
        for path in (project.root, self.folder.import_root):
            sys.path.insert(0, str(path))

    def operator(self, op: Op) -> Operator:
        text, schema = declaration.schema_text(op), op.schema
        if text not in self._operators:
            arguments = declaration.parameters(schema), declaration.results(schema)
            self._operators[text] = Operator(text, *arguments, self._implementation(op), op.tags)
        return self._operators[text]

    def bind(self, op: Op, device: str = "cpu") -> Binding:
        operator, declared = self.operator(op), op.derived_from or op
        names = declaration.kernel_names(declared)
        try:
            definition = self._find(names.cpu.name)
            with importing(definition.module, unless=MissingKernelError):
                operator.kernel("cpu")
                fake = self._fake(op, declared)
        except MissingKernelError as error:
            raise UnboundError(str(error)) from error
        reference = self._callee(op, operator, definition, "cpu")
        return Binding(reference, fake, self._cuda(op, names.cuda, device))

    def formula(self, derivative: Derivative) -> tuple[Formula, Callee]:
        """A formula, and the function of its terms that runs it on the references."""
        references = {}
        for op in derivative.callees:
            callee = self.bind(op).reference
            if op.derived_from:  # Two variants that a script spells out would share their names.
                callee = self._scripts.through_runtime(callee.function, op)
            references[self.operator(op)] = callee
        call = derivative.call.with_ops(self.operator)
        formula = Formula(derivative.inputs, call.op, call.arguments)
        return formula, formula_callee(formula, references)

    def _implementation(self, op: Op) -> Implementation:
        if op.derived_from is None:
            names = declaration.kernel_names(op)
            cpu, cuda, shape = names.cpu.name, names.cuda.name, names.shape.name
            return Kernels(self.folder, cpu=cpu, cuda=cuda, shape=shape)
        scope: dict[str, Any] = {}
        source = variant_source(op.derived_from.schema, op.schema)
        exec(compile(source, f"<{op.name}>", "exec"), scope)
        return Variant(self.operator(op.derived_from), scope["variant"])

    def _find(self, name: str) -> Definition:
        definition = self.folder.find(name)
        if definition is None and self.folder.unreadable:
            path, why = next(iter(self.folder.unreadable.items()))
            raise OpgenError(f"cannot import {as_shown(path)}, which may define `{name}`: it {why}")
        if definition is None:
            raise UnboundError(self.folder.why_absent(name))
        if definition.is_stub:
            raise UnboundError(f"`{name}` is still a stub")
        return definition

    def _fake(self, op: Op, declared: Op) -> Callee | None:
        """The shape function, for the form whose arguments and results it describes."""
        source, schema = self.operator(declared), op.schema
        assert isinstance(source.implementation, Kernels)
        described = [p.name for p in source.parameters if not p.destination]
        produced = len(destinations(declared.schema) or declared.schema.returns)
        definition = source.implementation.shape_definition()
        if (
            not definition
            or [argument.name for argument in schema.arguments] != described
            or len(schema.returns) != produced
            or any(result.is_written for result in schema.returns)
        ):
            return None
        function = source.implementation.shape_function(source)
        assert function
        return self._scripts.direct(function, definition)

    def _cuda(self, op: Op, name: declaration.KernelName, device: str) -> CudaBinding | None:
        try:
            definition = self._find(name.name)
        except (UnboundError, MissingKernelError) as error:
            return CudaBinding(f"not checked: {error}") if name.key == "CUDA" else None
        if device == "cpu" and name.key not in (None, "CUDA"):
            return None  # The same array code as the reference.
        operator = self.operator(op)
        backend: Backend = "host" if device == "cpu" else "cuda"
        try:
            self._import(definition, backend)
            function = operator.kernel(backend)
        except OpgenError:
            raise
        except CompileError as error:
            return rejected(error)
        except Exception as error:
            return CudaBinding(f"not checked: {_why_unloadable(error)}")
        callee = self._callee(op, function, definition, backend)
        declared = self.operator(op.derived_from or op)
        binding = inspect_cuda(declared, callee, on_device=device != "cpu")
        return replace(binding, is_derived=op.derived_from is not None)

    def _import(self, definition: Definition, backend: Backend) -> None:
        """Import the module of a CUDA kernel.

        A CUDA module that fails to import ends the run, unless the stand-in may be to blame.
        """
        excused: tuple[type[Exception], ...] = (CompileError, UnavailableError, MissingKernelError)
        if backend == "host" and self.folder.imports_cupy:
            excused += (AttributeError, TypeError)
        imports = HostImports.of(self.folder) if backend == "host" else nullcontext()
        with importing(definition.module, unless=excused), imports:
            self.folder.load(definition)

    def _callee(self, op: Op, function: Any, definition: Definition, backend: Backend) -> Callee:
        kernel = self.operator(op.derived_from or op).kernel(backend)
        if backend == "host" or kernel is not HostImports.of(self.folder).load(definition):
            method = "on_host" if backend == "host" else ""
            return self._scripts.through_runtime(function, op, method)
        if op.derived_from:
            return self._scripts.around(function, op, definition)
        return self._scripts.direct(function, definition)


def load_function(folder: str, module: str, name: str) -> Any:
    """A function of a module that needs a GPU to load, for a reproducer where there is none."""
    kernels = kernel_folder(Path(folder))
    definition = kernels.find(f"{module}:{name}")
    assert definition
    return HostImports.of(kernels).load(definition)


def _why_unloadable(error: BaseException) -> str:
    if isinstance(error, NotImplementedError):
        return str(error)
    return f"its kernel does not load: {type(error).__name__}: {error}"
