"""Reproducers for what a watch has seen. One is given out only after it has failed as it should.

The watched program is never asked to call an op again, so they are tried in another process.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgen.detectors.aliases import alias_claim
from opgen.detectors.gradients.trials import Trial
from opgen.detectors.gradients.writes import backward_write_claim
from opgen.detectors.observation import Observation
from opgen.detectors.sanitizer import has_fault
from opgen.detectors.writes import changes
from opgen.dtypes import is_inexact
from opgen.effects import Kind
from opgen.emulator.faults import KernelFault
from opgen.errors import OpgenError
from opgen.executor.execution import Settings
from opgen.executor.host import Host
from opgen.executor.process import can_fork
from opgen.executor.proof import Proof
from opgen.executor.sandbox import Sandbox
from opgen.inputs.case import Case, Given, TensorSpec, map_specs, specs_of
from opgen.repro.helpers.common import Function, tensors_in
from opgen.repro.script import reproducer
from opgen.repro.terms import CONTENTS, OP, Apply, Term, arguments, label_of
from opgen.sources.op import OpKind
from opgen.targets.base import LoadedOp

Calls = list[tuple[Term, Case]]

_FEW_VALUES, _MOST_VALUES = 16, 20_000
_SECONDS_TO_LOAD = 120


def drafts(op: LoadedOp, case: Case, seen: Observation) -> tuple[str, ...]:
    """Scripts that may show what was seen: first with made-up floats, which are short to write."""
    if seen.effect.kind is Kind.WRITES:
        detail, label = f"{seen.place} changed", label_of(seen.place)
        claims = [Apply(changes, via, arguments(c), label, CONTENTS) for via, c in _calls(op, case)]
    else:
        detail, claims = seen.detail, [alias_claim(op, c, seen) for c in _forms(case)]
    return tuple(dict.fromkeys(reproducer(op, claim, detail, 0) for claim in claims))


def backward_drafts(op: LoadedOp, trial: Trial, label: str) -> tuple[str, ...]:
    """As `drafts`, for a write in a backward pass."""
    claims = (backward_write_claim(replace(trial, case=c), label) for c in _forms(trial.case))
    return tuple(dict.fromkeys(reproducer(op, c, f"{label} changed", 0, True) for c in claims))


def fault_drafts(op: LoadedOp, call: Case | Trial, fault: KernelFault) -> tuple[str, ...]:
    """As `drafts`, for a kernel's fault in a call, or in the backward pass of a trial."""
    is_backward = isinstance(call, Trial)
    if isinstance(call, Trial):
        calls: Calls = [(call.both_passes, case) for case in _forms(call.case)]
    else:
        calls = _calls(op, call)
    claims = (Apply(has_fault, via, arguments(case), fault.kind.name) for via, case in calls)
    return tuple(dict.fromkeys(reproducer(op, c, fault.summary, 0, is_backward) for c in claims))


def _calls(op: LoadedOp, case: Case) -> Calls:
    """A Function may do more for an input that requires a gradient, which a case does not say."""
    routes: list[Term] = [OP]
    if op.kind is OpKind.AUTOGRAD_FUNCTION:
        routes.append(Apply(in_training, OP))
    return [(via, form) for form in _forms(case) for via in routes]


def in_training(op: Function) -> Function:
    import torch

    def call(**values: Any) -> Any:
        for tensor in tensors_in(**values).values():
            if torch.is_tensor(tensor) and tensor.is_floating_point():
                tensor.requires_grad_()
        with torch.enable_grad():
            return op(**values)

    return call


def _forms(case: Case) -> list[Case]:
    exact = {name: map_specs(value, _unguarded) for name, value in case.items()}
    brief = {name: map_specs(value, _made_up) for name, value in exact.items()}
    return [each for each in (brief, exact) if _values_in(each) <= _MOST_VALUES]


def _unguarded(spec: TensorSpec) -> TensorSpec:
    return spec._replace(strides="plain") if spec.strides == "padded" else spec


def _made_up(spec: TensorSpec) -> TensorSpec:
    is_long = is_inexact(spec.dtype) and spec.numel > _FEW_VALUES
    return spec._replace(fill="unit") if is_long else spec


def _values_in(case: Case) -> int:
    return sum(spec.numel for spec in specs_of(case) if isinstance(spec.fill, Given))


def confirmed(candidates: Sequence[Sequence[str]]) -> list[str | None]:
    """Of each list of scripts, the first that fails on its `assert` in a new process."""
    if not any(candidates):
        return [None] * len(candidates)
    limit = _SECONDS_TO_LOAD + 2 * Settings.timeout * sum(map(len, candidates))
    command, asked = [sys.executable, "-P", "-m", __name__], json.dumps(candidates).encode()
    try:
        done = subprocess.run(command, input=asked, capture_output=True, timeout=limit, check=True)
        scripts: list[str | None] = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise OpgenError(f"the reproducers could not be tried, and are left out: {error}") from None
    return scripts


def _try_all(candidates: list[list[str]], folder: Path) -> Iterator[str | None]:
    if any("\nimport torch\n" in script for scripts in candidates for script in scripts):
        import torch  # noqa: F401  (once, rather than in each script's process)
    with Sandbox(Settings(), folder, can_fork()) as sandbox:
        for scripts in candidates:
            yield next((each for each in scripts if sandbox.prove(each) is Proof.FAILS), None)


def _main() -> None:
    with Host(Settings.timeout) as host:
        json.dump(list(host.call(_try_all, json.load(sys.stdin), host.folder)), sys.stdout)


if __name__ == "__main__":
    _main()
