"""`opgen.check`: lint one op, starting from one call."""

from __future__ import annotations

import os
import sys
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opgen.backends.base import Backend, Subject
from opgen.errors import OpgenError
from opgen.lint.options import RunOptions
from opgen.probe.case import Case, leaves
from opgen.probe.effects import Observations
from opgen.probe.examine import examine
from opgen.probe.host import Notify, in_host
from opgen.probe.project_target import ProjectTarget
from opgen.probe.samples import Sample, case_of
from opgen.probe.sandbox import Sandbox
from opgen.probe.trial import Depth
from opgen.report import model
from opgen.runtime.modes import STACK
from opgen.runtime.operator import Dispatcher, Operator
from opgen.sources.op import Op
from opgen.sources.project import find_project
from opgen.targets.binding import Callee, UnboundError
from opgen.watching import generated_ops
from opgen.watching.capture import by_name
from opgen.watching.judge import Judge
from opgen.watching.public import CheckError, Report

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from opgen.probe.sweep import Target

# The caller's arguments, through which the forked processes reach one that no recipe describes.
_given: dict[str, Any] = {}
_GIVEN = f'__import__("sys").modules["{__name__}"]._given'


def check(op: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Lint one op, varying the call `op(*args, **kwargs)`. The arguments are left as they are.

    `op` is one of `torch.ops`, a `torch.library.custom_op` or a generated op, with or without its
    overload. Raises `CheckError` if it has an error or could not be checked. Warnings are issued as
    Python warnings.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    resolve = _generated if isinstance(op, Dispatcher) else _of_torch
    declared, values, target = resolve(op, args, kwargs)
    if any(_is_on_a_device(value) for _, value in leaves(list(values.values()))):
        raise OpgenError("opgen.check takes CPU tensors; for a GPU, use `opgen lint --device cuda`")
    judge = Judge(find_project(Path()))
    timeout = (judge.project and judge.project.timeout) or RunOptions.timeout
    seen = in_host(partial(_examine, declared, values, target, timeout), lambda notice: None)

    found = list(judge.findings(declared, seen))
    kept = [finding for finding in found if not judge.waives(finding)]
    rows = [model.OpRow.observed(declared.name, seen)]
    result = model.Report(kept, rows, waived=len(found) - len(kept))
    report = Report(lambda prove: result)
    if result.fails() or seen.reason:
        raise CheckError(report)
    if kept:
        warnings.warn(str(report), stacklevel=2)
    return report


def _is_on_a_device(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and str(getattr(value, "device", "cpu")) != "cpu"


def _of_torch(
    op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Op, dict[str, Any], Callable[[], Target]]:
    torch, overload = sys.modules.get("torch"), getattr(op, "_opoverload", op)
    if not torch or not isinstance(overload, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise TypeError(f"opgen.check takes an op of torch.ops or a generated op, not {op!r}")
    from opgen.probe.torch_target import TorchTarget
    from opgen.watching import torch_origin

    if isinstance(overload, torch._ops.OpOverloadPacket):
        name = torch._C._jit_resolve_packet(overload._qualified_op_name, *args, **kwargs)
        overload = getattr(overload, name)
    try:
        declared = torch_origin.declaration_of(overload)
    except UnboundError as error:
        raise OpgenError(f"cannot check {overload}: {error}") from None
    positional = [a.name for a in declared.schema.arguments if not a.keyword_only]
    if len(args) > len(positional) or kwargs.keys() & positional[: len(args)]:
        raise TypeError(f"too many arguments for {declared.schema}")
    import_module("torch._dynamo")  # Here, or each check's process would spend seconds on it.
    imports = torch_origin.imports(declared)
    if not imports and declared.namespace != "aten":
        imports = (f"# Register {declared.name} here.",)
    target = partial(TorchTarget, [declared.namespace], imports, "cpu")
    return declared, by_name(declared.schema, args, kwargs), target


def _generated(
    op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Op, dict[str, Any], Callable[[], Target]]:
    """As its registry declares it, with its other forms and its CUDA kernel, if that is at hand."""
    operator, _, values = op._select(args, kwargs)
    if found := generated_ops.in_its_registry(operator):
        project, registry, declared = found
        return declared, values, partial(ProjectTarget, project.root, registry, "cpu")
    return generated_ops.declaration_of(operator), values, partial(_LoneTarget, operator)


class _LoneTarget:
    """A generated op of which nothing else is known."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.backend: Backend = generated_ops.backend_of((), {})

    def enrol(self, op: Op, sandbox: Sandbox) -> None:
        callee = Callee(self.operator, (), f'{_GIVEN}[""]')
        _given[""] = self.operator
        sandbox.subjects[id(op)] = self.backend, Subject(op.schema, callee, op.tags)

    def examine(self, op: Op, sandbox: Sandbox, samples: Sequence[Case]) -> Observations:
        return examine(sandbox, id(op), samples)


def _examine(
    op: Op,
    values: dict[str, Any],
    make_target: Callable[[], Target],
    timeout: float,
    folder: Path,
    notify: Notify,
) -> Observations:
    with ExitStack() as stack:
        # The caller may be under a watch, or a mode of its own.
        STACK.set(())
        if modes := sys.modules.get("torch.utils._python_dispatch"):
            stack.enter_context(modes._disable_current_modes())
        target, sandbox = make_target(), stack.enter_context(Sandbox({}, 0, timeout))
        _given.update(values)
        case = case_of(target.backend, op.schema, Sample(values, _GIVEN, "the call"))
        try:
            target.enrol(op, sandbox)
        except UnboundError as error:
            return Observations(reason=str(error))
        sys.path[:] = map(os.path.abspath, sys.path)
        os.chdir(folder)  # Some kernels write files.
        if refusal := sandbox.run(id(op), case, Depth.SINGLE).error:
            return Observations(reason=f"it refused its sample: {refusal}")
        seen = target.examine(op, sandbox, [case])
    # A script that needs this process's objects does not stand alone.
    witnesses = {
        effect: replace(witness, reproducer=None)
        if _GIVEN in (witness.reproducer or "")
        else witness
        for effect, witness in seen.witnesses.items()
    }
    return replace(seen, witnesses=witnesses)
