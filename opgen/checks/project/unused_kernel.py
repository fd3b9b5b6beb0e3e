from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from opgen.checks.project.lookup import kernel_uses
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.decoding import read_file
from opgen.sources.project import as_shown
from opgen.sources.registry import Registry
from opgen.sources.text import Span

if TYPE_CHECKING:
    from opgen.runtime.folder import Definition


@rule("unused-kernel", Severity.WARNING, Scope.REGISTRY)
def unused_kernel(registry: Registry) -> Iterator[Finding]:
    """A kernel in `kernels/` belongs to no op of the registry.

    Its op was renamed or removed, so it is neither called nor checked. A kernel is a CUDA body, or
    a function whose name ends in `_cpu` or `_cuda`. One that other code in the folder uses, or
    whose name begins with an underscore, is taken for a helper.

    Wrong:

    ```yaml
    - func: twice(Tensor self) -> Tensor
    ```

    ```python
    def twice_cpu(self):
        return self + self


    def double_cuda(self):
        return self + self
    ```

    Right:

    ```python
    def twice_cpu(self):
        return self + self


    def twice_cuda(self):
        return self + self
    ```
    """
    project = registry.project
    # An entry that could not be read may be the one that a kernel belongs to.
    if project is None or not project.kernels.is_dir() or registry.problems:
        return
    from opgen.runtime.folder import KernelFolder

    folder = KernelFolder(project.kernels)
    used = {use.name.rpartition(":")[2] for use in kernel_uses(registry)}
    unnamed = [d for d in folder.definitions if d.name not in used and _is_kernel(d)]
    mentioned = set(_mentions(folder.definitions)) if unnamed else set()
    for definition in unnamed:
        if definition.name not in mentioned and not folder.unreadable:
            message = f"the kernel `{definition.name}` belongs to no op of the registry"
            advice = "delete it, rename it after its op, or name it under `dispatch`"
            yield Finding(None, None, message, advice=advice, span=_span(definition))


def _is_kernel(definition: Definition) -> bool:
    from opgen.runtime.folder import BODY_CLASSES

    match definition.node:
        case _ if definition.name.startswith("_"):
            return False
        case ast.FunctionDef():
            return definition.name.endswith(("_cpu", "_cuda"))
        case ast.Assign(value=ast.Call(func=called)):
            return ast.unparse(called).endswith(BODY_CLASSES)
    return False


def _mentions(definitions: list[Definition]) -> Iterator[str]:
    """The names that these definitions read or import."""
    for statement in {definition.node for definition in definitions if definition.node}:
        for node in ast.walk(statement):
            match node:
                case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name) | ast.alias(name):
                    yield name


def _span(definition: Definition) -> Span:
    assert definition.path and definition.node
    file = read_file(as_shown(definition.path))
    start = file.line_starts[definition.node.lineno - 1]
    return Span(file, start, file.line_end(start))
