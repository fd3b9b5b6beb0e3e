"""An op of `torch.ops`, as a target. torch is imported only when one is loaded."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from opgen.emulator import torch_device
from opgen.errors import OpgenError
from opgen.schema.model import Schema
from opgen.sources.op import Op, name_matches
from opgen.targets.base import LoadedOp
from opgen.targets.binding import UnboundError
from opgen.targets.imports import Import, importing, load
from opgen.targets.twins import functional_twin

if TYPE_CHECKING:
    from opgen.emulator.extension.build import Build

BUILTIN_NAMESPACES = frozenset({"aten", "prim", "prims", "quantized", "_quantized", "sparse"})


@dataclass(frozen=True)
class TorchLibrary:
    """The namespaces to check, and what to import for them.

    `skipped` are globs of ops that must not be called, even as the twin of another. `statements`
    stand for `imports` in a reproducer, where the program has loaded the ops itself.
    """

    namespaces: tuple[str, ...]
    imports: tuple[Import, ...] = ()
    device: str = "cpu"
    skipped: tuple[str, ...] = ()
    statements: tuple[str, ...] = ()
    emulated_gpu: str | None = None
    extensions: tuple["Build", ...] = ()

    @property
    def is_builtin(self) -> bool:
        return bool(self.namespaces) and BUILTIN_NAMESPACES.issuperset(self.namespaces)

    def target(self, op: Op) -> "TorchTarget":
        source = op.derived_from.schema if op.derived_from else None
        return TorchTarget(self, op.namespace, op.schema, op.tags, source)

    def live_ops(self) -> list[Op]:
        from opgen.targets import torch_ops

        _, names = loaded(self)
        return [torch_ops.declaration(space, name) for space in names for name in names[space]]


@cache
def loaded(library: TorchLibrary) -> tuple[tuple[str, ...], dict[str, list[str]]]:
    """Load the library, once. Returns the statements that did, and the ops of each namespace."""
    if library.emulated_gpu:
        torch_device.enable(library.emulated_gpu)
    from opgen.targets import torch_ops

    statements = _load_extensions(library.extensions)
    statements += tuple(statement for named in library.imports for statement in load(named))
    names = {namespace: torch_ops.registered_names(namespace) for namespace in library.namespaces}
    empty = [namespace for namespace in names if not names[namespace]]
    # The ops of a file that was not built are each listed with the cause.
    if empty and not any(build.failures for build in library.extensions):
        raise OpgenError(f"torch.ops.{empty[0]} has no ops; load them with --import")
    torch_ops.require_device(library.device)
    torch_ops.warm_up()
    return (*library.statements, *statements), names


def _load_extensions(extensions: tuple["Build", ...]) -> tuple[str, ...]:
    if not extensions:
        return ()
    from opgen.emulator.extension import loading

    for build in extensions:
        with importing(build.extension.name):
            loading.loaded(build)
    return loading.loading_statements()


@dataclass(frozen=True)
class TorchTarget:
    """An op of a torch library. `source` is the schema that it is derived from, if any."""

    library: TorchLibrary
    namespace: str
    schema: Schema
    tags: frozenset[str] = frozenset()
    source: Schema | None = None

    def fingerprint(self) -> str:
        return f"{self.library} {self.namespace} {self.schema} {sorted(self.tags)} {self.source}"

    def load(self) -> LoadedOp:
        from opgen.targets import torch_ops

        statements, names = loaded(self.library)
        holders = (space for space in names if self.schema.full_name in names[space])
        namespace = self.namespace or next(holders, self.library.namespaces[0])

        def bind(schema: Schema) -> LoadedOp:
            try:
                return torch_ops.bind(namespace, schema, self.library.device, statements)
            except UnboundError:
                if self.library.extensions:
                    from opgen.emulator.extension.loading import why_missing

                    if cause := why_missing(schema.name):
                        raise UnboundError(str(cause)) from None
                raise

        op, twin = bind(self.schema), None
        if self.source:  # Its own kernel takes anything, and passes it on.
            op = replace(op, layouts=bind(self.source).layouts)
        family = torch_ops.family(namespace, self.schema.base_name) if self.schema.written else []
        schema = functional_twin(self.schema, family)
        name = schema and f"{namespace}::{schema.full_name}"
        if schema and name and not any(name_matches(name, glob) for glob in self.library.skipped):
            try:
                twin = bind(schema)
            except UnboundError:  # The twin is listed as not checked itself.
                if "generated" in op.tags:  # It only calls the twin.
                    raise
        return replace(op, tags=op.tags | self.tags, twin=twin)
