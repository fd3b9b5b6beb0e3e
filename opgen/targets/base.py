"""An op bound to its kernels, and the picklable recipe for binding it in any process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from opgen.backends.base import Backend
from opgen.inputs.domain import Domain
from opgen.runtime.derivatives import Formula
from opgen.schema.model import Schema
from opgen.sources.hints.model import KernelHints
from opgen.sources.op import OpKind
from opgen.targets.binding import Callee, CudaBinding


class CallingMode(NamedTuple):
    """The state in which an op is called, and the `with` item that gives it in a script."""

    enter: Callable[[], AbstractContextManager[Any]] = nullcontext
    source: str | None = None


class TorchKernels(NamedTuple):
    """What is registered for an op of PyTorch. `is_python` is about its kernel for the device."""

    has_fake: bool
    has_autocast_rule: bool
    is_python: bool


@dataclass(frozen=True)
class LoadedOp:
    """An op that can be called in this process.

    `layouts` are those that it has kernels for. `twin` is its functional form. Only an op of
    PyTorch has `kernels`. An op of a project may have a `shape_function` that predicts its results,
    and a `cuda` kernel, which `on_cuda` loads as an op of its own, with a `reference` to agree
    with. A reference and its twin take NumPy arrays. `is_builtin` says that PyTorch defines it,
    `on_stand_in` that it is the user's CuPy code, run on the host, and `is_derived` that opgen
    wrote it round the kernel of another form.
    A torch op `has_autograd` if a gradient is registered for it, or follows from its parts. An op
    of a project has `formulas` instead, each with a function of its `terms` that runs it.

    An op of another `kind` has a made-up schema, which declares no write. `declares_write` tells
    whether the last call declared one to a tensor. `hints` were read from its Python source.
    """

    backend: Backend
    schema: Schema
    callee: Callee
    tags: frozenset[str] = frozenset()
    composite: bool = False
    layouts: tuple[str, ...] = ("dense",)
    twin: LoadedOp | None = None
    kernels: TorchKernels | None = None
    shape_function: Callee | None = None
    reference: Callee | None = None
    cuda: CudaBinding | None = None
    on_cuda: Target | None = None
    context: CallingMode = CallingMode()  # noqa: RUF009  (a tuple)
    on_stand_in: bool = False
    is_derived: bool = False
    is_builtin: bool = False
    has_autograd: bool = False
    formulas: tuple[tuple[Formula, Callee], ...] = ()
    kind: OpKind = OpKind.SCHEMA
    declares_write: Callable[[Any], bool] = lambda tensor: False
    hints: KernelHints = field(default_factory=KernelHints)

    @property
    def callees(self) -> Iterator[Callee]:
        others = (self.twin.callee if self.twin else None, self.reference)
        backward = (callee for _, callee in self.formulas)
        return filter(None, (self.callee, self.shape_function, *others, *backward))

    @property
    def uses_gpu(self) -> bool:
        is_on_gpu = self.backend.device != "cpu" and not self.backend.is_emulated
        return is_on_gpu or bool(self.cuda and self.cuda.on_device)

    @property
    def is_compiled(self) -> bool:
        """Whether its own kernel is native code, which may take any call on trust."""
        is_bound = self.kind is OpKind.BOUND_FUNCTION
        return is_bound or bool(self.kernels and not self.kernels.is_python)

    @property
    def is_private(self) -> bool:
        """PyTorch's private ops leave their checks to the public ones that call them."""
        return self.is_builtin and self.schema.name.startswith("_")

    @cached_property
    def domain(self) -> Domain:
        backend = self.backend
        return Domain(
            self.schema,
            backend.dtypes,
            self.layouts,
            tuple(backend.dialect.layouts),
            tuple(backend.dialect.constants),
            tuple(out.name for out in self.schema.outs if self.twin),
            backend.resizes_out,
            backend.negative_strides,
        )


class Target(Protocol):
    """A picklable description of an op, from which any process can load it."""

    def fingerprint(self) -> str:
        """All that decides which code is run, apart from the content of files."""

    def load(self) -> LoadedOp:
        """Import what the op needs and bind it, or raise `UnboundError`."""
