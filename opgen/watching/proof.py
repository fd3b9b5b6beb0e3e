"""Reproducers for what a watch has seen. One is given out only after it has failed as it should.

The watched program is never asked to call an op again, so they are tried in another process.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opgen.detectors.aliases import alias_claim
from opgen.detectors.gradients.trials import Trial
from opgen.detectors.gradients.writes import backward_write_claim
from opgen.detectors.observation import Observation
from opgen.detectors.sanitizer import has_fault
from opgen.detectors.writes import write_claim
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
from opgen.repro.script import reproducer
from opgen.repro.terms import OP, Apply, arguments
from opgen.targets.base import LoadedOp

_FEW_VALUES, _MOST_VALUES = 16, 20_000
_SECONDS_TO_LOAD = 120


def drafts(op: LoadedOp, case: Case, seen: Observation) -> tuple[str, ...]:
    """Scripts that may show what was seen: first with made-up floats, which are short to write."""
    if seen.effect.kind is Kind.WRITES:
        detail, claims = f"{seen.place} changed", [write_claim(c, seen) for c in _forms(case)]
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
    via, case = (call.both_passes, call.case) if isinstance(call, Trial) else (OP, call)
    claims = (Apply(has_fault, via, arguments(c), fault.kind.name) for c in _forms(case))
    return tuple(dict.fromkeys(reproducer(op, c, fault.summary, 0, is_backward) for c in claims))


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
