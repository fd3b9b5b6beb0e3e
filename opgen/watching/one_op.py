"""`opgen.check`: lint one op, starting from one call."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from opgen.checks.rule import Severity
from opgen.effects import ON_EMULATED_DEVICE, OpResult
from opgen.emulator import journal, torch_device
from opgen.errors import OpgenError
from opgen.executor.execution import Settings
from opgen.executor.host import Host
from opgen.executor.process import can_fork
from opgen.fuzz.examine import Guidance
from opgen.fuzz.sweep import Examined, Sweep, Task
from opgen.inputs.case import leaves
from opgen.report import model
from opgen.runtime.modes import STACK
from opgen.runtime.operator import Dispatcher
from opgen.sources.op import Op
from opgen.sources.project import find_project
from opgen.targets.base import LoadedOp, Target
from opgen.targets.binding import Callee, UnboundError
from opgen.targets.project_target import ProjectTarget
from opgen.targets.samples import Sample, case_of
from opgen.targets.torch_target import TorchLibrary
from opgen.watching import generated_ops
from opgen.watching.capture import by_name
from opgen.watching.judge import Reporter
from opgen.watching.public import CheckError, Report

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
    is_emulated = _device_of(values) != "cpu"
    if is_emulated and not (torch_device.is_enabled() and resolve is _of_torch):
        raise OpgenError(
            "opgen.check takes tensors of the CPU or of the emulated device;"
            " for a GPU, use `opgen lint --device cuda`"
        )
    judge = Reporter(find_project(Path()))
    if not can_fork():
        raise OpgenError("opgen.check needs `fork` to reach this process's ops; use `opgen lint`")
    timeout = (judge.project and judge.project.timeout) or Settings.timeout
    with Host(timeout) as host:
        sweep = Sweep(Settings(0, timeout, judge.kinds), host.folder, always_forks=True)
        (seen,) = host.call(_examine, declared, values, target, sweep)

    if is_emulated and not seen.reason:
        seen = replace(seen, cuda=ON_EMULATED_DEVICE)
    found, kept = judge.findings(declared, seen)
    kept.sort(key=lambda finding: finding.severity is not Severity.ERROR)
    rows = [model.OpRow.observed(declared.name, seen)]
    result = model.Report(kept, rows, waived=len(found) - len(kept))
    report = Report(lambda prove: result)
    if result.fails() or seen.reason:
        raise CheckError(report)
    if kept:
        warnings.warn(str(report), stacklevel=2)
    return report


def _device_of(values: dict[str, Any]) -> str:
    tensors = (v for _, v in leaves(list(values.values())) if hasattr(v, "__dlpack_device__"))
    return "cuda" if any(str(getattr(t, "device", "cpu")) != "cpu" for t in tensors) else "cpu"


def _of_torch(
    op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Op, dict[str, Any], Target]:
    torch, overload = sys.modules.get("torch"), getattr(op, "_opoverload", op)
    if not torch or not isinstance(overload, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise TypeError(f"opgen.check takes an op of torch.ops or a generated op, not {op!r}")
    from opgen.targets import torch_ops
    from opgen.watching import torch_origin

    if isinstance(overload, torch._ops.OpOverloadPacket):
        name = torch._C._jit_resolve_packet(overload._qualified_op_name, *args, **kwargs)
        overload = getattr(overload, name)
    try:
        declared = torch_ops.declaration_of(overload)
    except UnboundError as error:
        raise OpgenError(f"cannot check {overload}: {error}") from None
    positional = [a.name for a in declared.schema.arguments if not a.keyword_only]
    if len(args) > len(positional) or kwargs.keys() & positional[: len(args)]:
        raise TypeError(f"too many arguments for {declared.schema}")
    import_module("torch._dynamo")  # Here, or each check's process would spend seconds on it.
    imports = torch_origin.imports(declared)
    if not imports and declared.namespace != "aten":
        imports = (f"# Register {declared.name} here.",)
    values = by_name(declared.schema, args, kwargs)
    library = TorchLibrary((declared.namespace,), device=_device_of(values), statements=imports)
    return declared, values, library.target(declared)


def _generated(
    op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Op, dict[str, Any], Target]:
    """A generated op as its registry declares it, with its other forms, if that is at hand."""
    operator, _, values = op._select(args, kwargs)
    if found := generated_ops.in_its_registry(operator):
        project, registry, declared = found
        return declared, values, ProjectTarget.of(project.root, registry, declared)
    declared = generated_ops.declaration_of(operator)
    return declared, values | {"": operator}, _LoneTarget(declared)


@dataclass(frozen=True)
class _LoneTarget:
    """A generated op of which nothing else is known. The op itself is in `_given`."""

    op: Op

    def fingerprint(self) -> str:
        return str(self.op.schema)

    def load(self) -> LoadedOp:
        callee = Callee(_given[""], (), f'{_GIVEN}[""]')
        return LoadedOp(generated_ops.backend_of((), {}), self.op.schema, callee, self.op.tags)


def _examine(op: Op, values: dict[str, Any], target: Target, sweep: Sweep) -> Iterator[OpResult]:
    with ExitStack() as stack:
        # The caller may be under a watch, or a mode of its own.
        STACK.set(())
        journal.abandon_all()
        sys.setprofile(None)
        if modes := sys.modules.get("torch.utils._python_dispatch"):
            from opgen.watching.torch_mode import compiling

            stack.enter_context(modes._disable_current_modes())
            stack.enter_context(compiling("default"))
        sys.path[:] = map(os.path.abspath, sys.path)
        _given.update(values)
        try:
            backend = target.load().backend
        except UnboundError as error:
            yield OpResult(reason=str(error))
            return
        arguments = {name: value for name, value in values.items() if name}
        case = case_of(backend, op.schema, Sample(arguments, _GIVEN, "the call"))
        (found,) = sweep.run_batch({0: Task(target, (), Guidance([case], needs_sample=True))})
    assert isinstance(found, Examined)
    seen = found.examination.result
    # A script that needs this process's objects does not stand alone.
    evidence = {
        effect: replace(proof, reproducer=None) if _GIVEN in (proof.reproducer or "") else proof
        for effect, proof in seen.evidence.items()
    }
    yield replace(seen, evidence=evidence)
