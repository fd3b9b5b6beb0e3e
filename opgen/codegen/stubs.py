"""Stubs for the kernels that a registry asks for and that `kernels/` lacks."""

import keyword
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from opgen.codegen.catalogue import Catalogue, Overload
from opgen.codegen.declaration import KernelName, plain_name
from opgen.codegen.launcher import StubLauncher
from opgen.codegen.python import Module
from opgen.codegen.rendering import render
from opgen.codegen.sketch import Sketch, Template
from opgen.errors import OpgenError
from opgen.runtime.folder import Definition, KernelFolder, MissingKernelError
from opgen.runtime.parameters import Parameter, Result, unused_name

_MAX_STEM_LENGTH = 100


@dataclass(frozen=True)
class ShapeFunctionName:
    """The function that the other stubs call. `module` is relative, and None for their own file."""

    name: str
    module: str | None = None

    def spelled(self, module: Module) -> str:
        return module.use(self.name, self.module) if self.module else self.name


@dataclass(frozen=True)
class Stub:
    """A kernel to write a stub for. `role` is `cpu`, `cuda` or `shape`."""

    name: str
    role: str
    overload: Overload
    sketch: Sketch
    shape_function: ShapeFunctionName | None

    @property
    def inputs(self) -> list[Parameter]:
        return [p for p in self.overload.parameters if not p.destination]

    @property
    def described(self) -> list[Result]:
        """What a shape function describes: the destinations, or else the results."""
        destinations = [Result(p.type) for p in self.overload.parameters if p.destination]
        return destinations or self.overload.results

    @property
    def dtypes(self) -> str:
        """The constant that lists the dtypes of the op's values."""
        return f"{self.overload.variable.removesuffix('_default').upper()}_DTYPES"

    @property
    def uses_dtypes(self) -> bool:
        if self.role == "cuda":
            return self.sketch.template is not Template.RAW or self.launcher is not None
        values = self.sketch.holding("VALUES")
        has_values = any(not tensor.is_optional for tensor in values)
        return self.role == "shape" and self.sketch.is_regular and has_values

    @cached_property
    def launcher(self) -> StubLauncher | None:
        """The launcher of a whole kernel, if it gets one. Without a tensor it needs its shapes."""
        launcher = StubLauncher.of(self.overload, self.sketch)
        is_described = self.shape_function and self.sketch.is_regular
        return launcher if launcher and (launcher.first or is_described) else None

    @cached_property
    def axis(self) -> str:
        return unused_name("axis", self.sketch.spelled.values())

    @cached_property
    def sizes(self) -> dict[str, str]:
        """A variable for the shape of each tensor that is described."""
        taken = [self.name, *self.sketch.spelled.values()]
        return {t.name: unused_name(f"{t.name}_shape", taken) for t in self.sketch.described}


def render_stubs(catalogue: Catalogue, kernels: Path) -> dict[Path, str]:
    """The text of each new file of stubs, one for all the forms of an op. None exists yet."""
    folder = KernelFolder(kernels)
    stubs: dict[str, Stub] = {}
    for overload in catalogue.declared:
        for stub in _wanted(overload, folder):
            stubs.setdefault(stub.name, stub)
    if stubs and folder.unreadable:
        path, why = next(iter(folder.unreadable.items()))
        raise OpgenError(f"{path} {why}. It may hold `{next(iter(stubs))}`, so no stub was written")
    by_op = defaultdict(list)
    for stub in stubs.values():
        by_op[stub.overload.op.schema.base_name].append(stub)
    files: dict[Path, str] = {}
    for name, group in by_op.items():
        module = Module((stub.name for stub in group), runtime="opgen.runtime")
        constants = {stub.dtypes: stub.sketch.dtypes for stub in group if stub.uses_dtypes}
        text = render("stub.py", module, name=name, stubs=group, dtype_constants=constants)
        files[_new_path(kernels, name, files)] = text
    if files and not kernels.exists():
        files[kernels / "__init__.py"] = '"""The kernels of the ops in the registry."""\n'
    return files


def _wanted(overload: Overload, folder: KernelFolder) -> Iterator[Stub]:
    """The stubs that an op needs.

    A kernel that `dispatch` names is always due. The others come with a new reference.
    """
    names = overload.kernels
    is_new = _is_absent(names.cpu, folder)
    needs_cuda = (is_new or names.cuda.key) and _is_absent(names.cuda, folder)
    if not (is_new or needs_cuda or (names.shape.key and _is_absent(names.shape, folder))):
        return
    reference = _found(names.cpu, folder)
    sketch = Sketch(overload, reference.node if reference and not reference.is_stub else None)
    is_called = sketch.is_regular and (is_new or needs_cuda)
    needs_shape = names.shape.key or is_called or (is_new and not _implies_shape(overload))
    shape = _existing_shape_function(names.shape, folder)
    if needs_shape and _is_absent(names.shape, folder):
        shape = ShapeFunctionName(names.shape.name) if sketch.is_regular else None
        yield Stub(names.shape.name, "shape", overload, sketch, shape)
    if is_new:
        yield Stub(names.cpu.name, "cpu", overload, sketch, shape)
    if needs_cuda:
        yield Stub(names.cuda.name, "cuda", overload, sketch, shape)


def _found(kernel: KernelName, folder: KernelFolder) -> Definition | None:
    try:
        return folder.find(kernel.name)
    except MissingKernelError:  # It is defined twice, which lint reports.
        return None


def _existing_shape_function(kernel: KernelName, folder: KernelFolder) -> ShapeFunctionName | None:
    found = _found(kernel, folder)
    if not (found and found.path):
        return None
    module = found.module.removeprefix(folder.package) or "."
    is_importable = all(map(_is_identifier, filter(None, module.split("."))))
    return ShapeFunctionName(found.name, module) if is_importable else None


def _is_identifier(name: str) -> bool:
    return name.isidentifier() and name.isascii() and not keyword.iskeyword(name)


def _is_absent(kernel: KernelName, folder: KernelFolder) -> bool:
    """Whether the kernel is missing, and a new file could define it.

    A name with a module is not ours to define: that module would have to be edited.
    """
    if not _is_identifier(kernel.name):
        return False
    try:
        return folder.find(kernel.name) is None
    except MissingKernelError:
        return False


def _implies_shape(overload: Overload) -> bool:
    op, parameters = overload.op, overload.parameters
    if "pointwise" in op.tags and any(p.is_tensor and not p.destination for p in parameters):
        return True
    if any(p.destination for p in parameters):
        return not op.autogen  # Only a derived form has to allocate them.
    return all(result.alias or not result.is_tensor for result in overload.results)


def _new_path(kernels: Path, op: str, planned: dict[Path, str]) -> Path:
    # Lower case, since many file systems take `Add.py` for `add.py`.
    stem = plain_name(op).lower()[:_MAX_STEM_LENGTH]
    if keyword.iskeyword(stem):
        stem += "_"

    def is_free(path: Path) -> bool:
        package = path.with_suffix("")
        return not (path in planned or os.path.lexists(path) or os.path.lexists(package))

    names = chain([stem], (f"{stem}_{number}" for number in count(2)))
    return next(filter(is_free, (kernels / f"{name}.py" for name in names)))
