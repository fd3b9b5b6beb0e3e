"""Watch the ops that `opgen generate` wrote."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from opgen.backends.base import Backend
from opgen.codegen.declaration import schema_text
from opgen.inputs.case import Case, leaves
from opgen.runtime.folder import KernelFolder
from opgen.runtime.kernels import Kernels
from opgen.runtime.modes import Mode
from opgen.runtime.operator import Operator
from opgen.runtime.variants import Variant
from opgen.schema.parser import parse_schema
from opgen.sources.op import Op
from opgen.sources.project import Project, find_project
from opgen.sources.registry import Registry, read_registry
from opgen.targets.base import LoadedOp
from opgen.targets.library_script import Scripts
from opgen.targets.project_target import backend_for
from opgen.watching.checker import Call, Checker, WatchContext, unchecked
from opgen.watching.ledger import Ledger


class GeneratedMode(Mode):
    """A mode that sends each call of a generated op to that op's checker."""

    def __init__(self, ledger: Ledger, context: WatchContext, wants: Callable[[str], bool]) -> None:
        self.ledger, self.context, self.wants = ledger, context, wants
        self._calls: dict[tuple[Operator, Backend], Call] = {}

    def __opgen_dispatch__(
        self, op: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        key = op, backend_of(args, kwargs)
        if key not in self._calls:
            self._calls[key] = self._call_for(*key)
        return self._calls[key](op, args, kwargs)

    def _call_for(self, operator: Operator, backend: Backend) -> Call:
        if not self.wants(operator.namespace):
            return unchecked
        tally = self.ledger.tally(declaration_of(operator))
        return Checker(backend, tally, self.context, partial(_loaded, operator, backend)).call


def declaration_of(operator: Operator) -> Op:
    schema = parse_schema(operator.schema)
    return Op(replace(schema, namespace=""), operator.namespace, tags=operator.tags)


def backend_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Backend:
    array = getattr(sys.modules.get("cupy"), "ndarray", None)
    values = leaves([args, list(kwargs.values())])
    is_on_device = array and any(isinstance(value, array) for _, value in values)
    return backend_for("cuda" if is_on_device else "cpu")


def in_its_registry(operator: Operator) -> tuple[Project, Registry, Op] | None:
    """The op's declaration, with its project and registry.

    It is None if the library was installed without its registry, or that has changed since.
    """
    folder = _kernel_folder(operator)
    project = find_project(folder.path) if folder else None
    if not project or not all(path.exists() for path in project.registry):
        return None
    registry = read_registry(project.registry, project)
    ops = (op for op in (*registry.ops, *registry.derived) if schema_text(op) == operator.schema)
    return next(((project, registry, op) for op in ops), None)


def _kernel_folder(operator: Operator) -> KernelFolder | None:
    implementation = operator.implementation
    if isinstance(implementation, Variant):
        return _kernel_folder(implementation.source)
    return implementation.folder if isinstance(implementation, Kernels) else None


def _loaded(operator: Operator, backend: Backend, case: Case) -> LoadedOp | None:
    if not (found := in_its_registry(operator)):
        return None
    project, _, op = found
    callee = Scripts(project, KernelFolder(project.kernels)).through_runtime(operator, op)
    return LoadedOp(backend, op.schema, callee)
