"""Ops that have no schema: Python functions, pybind11 functions, autograd.Functions."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import torch

from opgen.backends.base import Backend
from opgen.errors import OpgenError
from opgen.inputs.case import Case
from opgen.schema.model import Schema
from opgen.sources.decoding import read_python_file
from opgen.sources.op import Op, OpKind
from opgen.sources.project import as_shown
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import Span, UnreadableError
from opgen.sources.waivers import is_glob
from opgen.targets import parameters
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee, UnboundError
from opgen.targets.expressions import attribute, is_module_name
from opgen.targets.imports import LoadedModule
from opgen.targets.launchers.definitions import jitted
from opgen.targets.launchers.reader import hints_of
from opgen.targets.signatures import schema_of
from opgen.targets.torch_ops import NO_GRAD


class Member(NamedTuple):
    """A callable, and the module and the name by which a script reaches it."""

    value: Any
    module: LoadedModule
    name: str

    @property
    def kind(self) -> OpKind:
        if parameters.is_autograd_function(self.value):
            return OpKind.AUTOGRAD_FUNCTION
        is_bound = parameters.bound_signatures(self.value)
        return OpKind.BOUND_FUNCTION if is_bound else OpKind.PLAIN_FUNCTION

    @property
    def op_name(self) -> tuple[str, str]:
        """A Function goes by the module that defines it, as it does when it is read or watched."""
        if self.kind is not OpKind.AUTOGRAD_FUNCTION:
            return self.module.name, self.name
        is_own = self.value.__module__ == self.module.members["__name__"]
        return self.module.name if is_own else self.value.__module__, self.value.__name__


def members(module: LoadedModule, glob: str) -> list[Member]:
    """The callables that a glob matches. A plain name may be any that the module has."""
    held = module.members
    public = [
        name
        for name, value in held.items()
        if name in held.get("__all__", ()) or (name[:1] != "_" and _home(value) == held["__name__"])
        if _is_op(value)
    ]
    names = [name for name in public if fnmatchcase(name, glob)]
    if not names and not is_glob(glob) and glob in held:
        if not _is_op(held[glob]):
            what = "a Triton kernel: name its launcher" if jitted(held[glob]) else "no function"
            raise OpgenError(f"--function: `{glob}` in {module.name} is {what}")
        names = [glob]
    if not names:
        hint = did_you_mean(glob, public)
        raise OpgenError(f"--function: no function of {module.name} matches `{glob}`{hint}")
    return [Member(held[name], module, name) for name in names]


def member_of(function: Any, statements: tuple[str, ...] = ()) -> Member | None:
    """A Function in the module that defines it, which the statements load, unless it is local."""
    home, name = function.__module__, function.__name__
    held = vars(sys.modules.get(home, object))
    if held.get(name) is not function or not is_module_name(home):
        return None
    return Member(function, LoadedModule(home, held, statements), name)


def _home(value: Any) -> str | None:
    owner = parameters.applied_by(value) or getattr(value, "func", value)
    return getattr(owner, "__module__", None) if callable(owner) else None


def _is_op(value: Any) -> bool:
    if parameters.is_autograd_function(value):
        return value.forward is not torch.autograd.Function.forward
    return callable(value) and not isinstance(value, type | torch.nn.Module) and not jitted(value)


def declarations(member: Member, examples: Sequence[Case] = ()) -> Iterator[Op]:
    """An op for each overload. One whose parameters are unknown has none, and `bind` says so."""
    namespace, name = member.op_name
    value, source = member.value, member.module.expression(member.name)
    source += ".forward" if member.kind is OpKind.AUTOGRAD_FUNCTION else ""
    for overload in range(len(parameters.bound_signatures(value)) or 1):
        schema = Schema(name)
        if _has_signature(value):
            schema = schema_of(name, value, source, examples, overload)
        yield Op(schema, namespace, named_at=_place(value), kind=member.kind)


def _has_signature(value: Any) -> bool:
    try:
        parameters.parameters_of(value)
    except ValueError:
        return False
    return True


def _place(value: Any) -> Span | None:
    """Its name in its definition."""
    defined = parameters.applied_by(value) or value
    defined = defined if isinstance(defined, type) else parameters.unwrapped(defined)
    if not isinstance(defined, type | FunctionType):
        return None
    with suppress(OSError, TypeError, OpgenError, UnreadableError):  # It has no source.
        file = read_python_file(as_shown(Path(inspect.getfile(defined))))
        start = file.line_starts[inspect.getsourcelines(defined)[1] - 1]
        pattern = re.compile(rf"\b(?:def|class)\s+({re.escape(defined.__name__)})\b")
        if found := pattern.search(file.text, start):
            return Span(file, *found.span(1))
    return None


def bind(member: Member, schema: Schema, backend: Backend) -> LoadedOp:
    if not _has_signature(member.value):
        raise UnboundError("its parameters are not known; check a Python function that calls it")
    is_function = member.kind is OpKind.AUTOGRAD_FUNCTION
    # A script has variables named after the arguments, and helpers of its own.
    alias = member.name if is_function else f"{member.name}_function"
    expression = attribute(alias, "apply") if is_function else alias
    formals = parameters.parameters_of(member.value)
    if any(each.is_variadic for each in formals):
        expression = _spreading(expression, formals)
    function = eval(expression, {alias: member.value})
    dirty = _DirtyTensors(member.value, function) if is_function else None
    imports = *member.module.statements, member.module.binding(member.name, alias)
    return LoadedOp(
        backend,
        schema,
        Callee(dirty.call if dirty else function, imports, expression),
        context=NO_GRAD,
        has_autograd=is_function,
        kind=member.kind,
        declares_write=dirty.holds if dirty else lambda tensor: True,
        hints=hints_of(member.value, schema),
    )


def _spreading(expression: str, formals: list[parameters.Formal]) -> str:
    """A function that takes `*args` as one list."""

    def passed(each: parameters.Formal) -> str:
        if each.keyword_only:
            return f"{each.name}={each.name}"
        return f"*{each.name}" if each.is_variadic else each.name

    names = ", ".join(each.name for each in formals)
    return f"(lambda {names}: {expression}({', '.join(map(passed, formals))}))"


class _DirtyTensors:
    """Applies a Function, and keeps what the last call passed to `ctx.mark_dirty`."""

    def __init__(self, function: Any, apply: Callable[..., Any]) -> None:
        self._context, self._apply = function._backward_cls, apply
        self._tensors: Sequence[Any] = ()

    def call(self, *args: Any, **kwargs: Any) -> Any:
        mark_dirty, self._tensors = self._context.mark_dirty, ()

        def noting(ctx: Any, *tensors: Any) -> None:
            self._tensors = tensors
            mark_dirty(ctx, *tensors)

        self._context.mark_dirty = noting
        try:
            return self._apply(*args, **kwargs)
        finally:
            del self._context.mark_dirty

    def holds(self, tensor: Any) -> bool:
        return any(each is tensor for each in self._tensors)
