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
from opgen.codegen.launcher import Launcher
from opgen.codegen.python import Module
from opgen.codegen.rendering import render
from opgen.errors import OpgenError
from opgen.runtime.cuda.frame import Frame, Use, frame_of
from opgen.runtime.folder import KernelFolder, MissingKernelError
from opgen.runtime.parameters import Parameter, Result

_MAX_STEM_LENGTH = 100


@dataclass(frozen=True)
class Stub:
    """A kernel to write a stub for.

    `role` is `cpu`, `cuda` or `shape`. `shape_function` names one in the same file.
    """

    name: str
    role: str
    overload: Overload
    shape_function: str | None = None

    @property
    def inputs(self) -> list[Parameter]:
        return [p for p in self.overload.parameters if not p.destination]

    @property
    def described(self) -> list[Result]:
        """What a shape function describes: the destinations, or else the results."""
        destinations = [Result(p.type) for p in self.overload.parameters if p.destination]
        return destinations or self.overload.results

    @property
    def frame(self) -> Frame | None:
        """The variables of its scalar CUDA body, if it gets one."""
        if self.role != "cuda" or "pointwise" not in self.overload.op.tags:
            return None
        try:
            return frame_of(self.overload.parameters, self.overload.results, "")
        except TypeError:
            return None

    @cached_property
    def launcher(self) -> Launcher | None:
        """The launcher of a whole kernel, if it gets one. Without a tensor it needs its shapes."""
        launcher = Launcher.of(self.overload) if self.role == "cuda" and not self.frame else None
        return launcher if launcher and (launcher.first or self.shape_function) else None

    @property
    def assigned(self) -> list[str]:
        assert self.frame
        return [operand.name for operand in self.frame.operands if operand.use is not Use.READ]

    @property
    def read(self) -> list[str]:
        assert self.frame
        tensors = [operand.name for operand in self.frame.operands if operand.use is not Use.RESULT]
        return tensors + [number.name for number in self.frame.numbers]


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
        files[_new_path(kernels, name, files)] = render("stub.py", module, name=name, stubs=group)
    if files and not kernels.exists():
        files[kernels / "__init__.py"] = '"""The kernels of the ops in the registry."""\n'
    return files


def _wanted(overload: Overload, folder: KernelFolder) -> Iterator[Stub]:
    """The stubs that an op needs.

    A kernel that `dispatch` names is always due. The others come with a new reference.
    """
    names = overload.kernels
    is_new = _is_absent(names.cpu, folder)
    if is_new:
        yield Stub(names.cpu.name, "cpu", overload)
    needs_shape = names.shape.key or (is_new and not _implies_shape(overload))
    shape = names.shape.name if needs_shape and _is_absent(names.shape, folder) else None
    if (is_new or names.cuda.key) and _is_absent(names.cuda, folder):
        yield Stub(names.cuda.name, "cuda", overload, shape)
    if shape:
        yield Stub(shape, "shape", overload)


def _is_absent(kernel: KernelName, folder: KernelFolder) -> bool:
    """Whether the kernel is missing, and a new file could define it.

    A name with a module is not ours to define: that module would have to be edited.
    """
    if not (kernel.name.isidentifier() and kernel.name.isascii()) or keyword.iskeyword(kernel.name):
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
