"""What each op's kernel names lead to in `kernels/`. Nothing there is imported."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from opgen.sources.op import Op
from opgen.sources.project import as_shown
from opgen.sources.registry import Registry

if TYPE_CHECKING:
    from opgen.runtime.folder import Definition

REFERENCE, CUDA_KERNEL, SHAPE_FUNCTION = "NumPy reference", "CUDA kernel", "shape function"


class KernelUse(NamedTuple):
    """One name of one op. `fault` says why it leads to no single definition, where it must."""

    op: Op
    role: str
    name: str
    is_required: bool
    definition: Definition | None = None
    fault: str | None = None
    is_absent: bool = False

    @property
    def place(self) -> str:
        assert self.definition and self.definition.path and self.definition.node
        return f"{as_shown(self.definition.path)}:{self.definition.node.lineno}"


@lru_cache(maxsize=1)
def kernel_uses(registry: Registry) -> list[KernelUse]:
    if registry.project is None or not registry.project.kernels.is_dir():
        return []
    return list(_uses(registry))


def _uses(registry: Registry) -> Iterator[KernelUse]:
    # These bring in NumPy, which a run that only reads other people's files does without.
    from opgen.codegen.declaration import kernel_names
    from opgen.runtime.folder import KernelFolder, MissingKernelError

    assert registry.project
    folder = KernelFolder(registry.project.kernels)
    by_convention: dict[str, str] = {}
    for op in registry.ops:
        names, own = kernel_names(op), op.schema.full_name
        # `max.dim` and `max_dim` come to one name, and one would run the other's kernel.
        if not names.cpu.key and (first := by_convention.setdefault(names.cpu.name, own)) != own:
            fault = f"`{names.cpu.name}` is that of `{first}`; name one under `dispatch`"
            yield KernelUse(op, REFERENCE, names.cpu.name, True, fault=fault)
            continue
        roles = {REFERENCE: names.cpu, CUDA_KERNEL: names.cuda, SHAPE_FUNCTION: names.shape}
        if names.cuda.name == names.cpu.name:
            del roles[CUDA_KERNEL]
        for role, kernel in roles.items():
            required = role == REFERENCE or kernel.key is not None
            try:
                definition = folder.find(kernel.name)
            except MissingKernelError as error:
                yield KernelUse(op, role, kernel.name, required, fault=str(error))
                continue
            if definition:
                yield KernelUse(op, role, kernel.name, required, definition)
            elif required:
                fault = folder.why_absent(kernel.name)
                yield KernelUse(op, role, kernel.name, required, fault=fault, is_absent=True)
