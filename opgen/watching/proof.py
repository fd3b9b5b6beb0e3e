"""Reproducers for what a watch has seen. One is given out only after it has failed as it should.

The watched program is never asked to call an op again, so they are tried in another process.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opgen.backends.base import Backend, Subject, dtype_kind
from opgen.lint.options import RunOptions
from opgen.probe.case import Case, Given, TensorSpec, map_specs, specs_of
from opgen.probe.effects import Kind
from opgen.probe.host import Notify, in_host
from opgen.probe.observe import Sighting
from opgen.probe.reproducer import Reproducer
from opgen.probe.sandbox import Sandbox
from opgen.schema.model import Schema
from opgen.targets.binding import Callee

_FEW_VALUES, _MOST_VALUES = 16, 20_000
_SECONDS_TO_LOAD = 120


def drafts(
    backend: Backend, schema: Schema, callee: Callee, case: Case, sighting: Sighting
) -> tuple[str, ...]:
    """Scripts that may show the sighting: first with made-up floats, which are short to write."""
    if sighting.effect.kind is Kind.WRITES:
        sighting = sighting._replace(detail=f"{sighting.place} changed")
    exact = {name: map_specs(value, _unguarded) for name, value in case.items()}
    brief = {name: map_specs(value, _made_up) for name, value in exact.items()}
    writer = Reproducer(backend, Subject(schema, callee), 0, RunOptions.timeout)
    cases = [each for each in (brief, exact) if _values_in(each) <= _MOST_VALUES]
    return tuple(dict.fromkeys(text for each in cases for text in writer.scripts(each, sighting)))


def _unguarded(spec: TensorSpec) -> TensorSpec:
    return spec._replace(layout="plain") if spec.layout == "padded" else spec


def _made_up(spec: TensorSpec) -> TensorSpec:
    is_long = dtype_kind(spec.dtype) in ("float", "complex") and spec.numel > _FEW_VALUES
    return spec._replace(fill="unit") if is_long else spec


def _values_in(case: Case) -> int:
    return sum(spec.numel for spec in specs_of(case) if isinstance(spec.fill, Given))


def confirmed(candidates: Sequence[Sequence[str]]) -> list[str | None]:
    """Of each list of scripts, the first that fails on its `assert` in a new process."""
    scripts: list[str | None] = [None] * len(candidates)
    if any(candidates):
        limit = _SECONDS_TO_LOAD + 2 * RunOptions.timeout * sum(map(len, candidates))
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            command = [sys.executable, "-P", "-m", __name__]
            asked = json.dumps(candidates).encode()
            done = subprocess.run(command, input=asked, capture_output=True, timeout=limit)
            scripts = json.loads(done.stdout)
    return scripts


def _main() -> None:
    candidates = json.load(sys.stdin)

    def try_all(folder: Path, notify: Notify) -> list[str | None]:
        os.chdir(folder)
        if any("\nimport torch\n" in script for scripts in candidates for script in scripts):
            import torch  # noqa: F401  (once, rather than in each script's process)
        fails = Sandbox({}, 0, RunOptions.timeout).fails
        return [next(filter(fails, scripts), None) for scripts in candidates]

    json.dump(in_host(try_all, lambda notice: None), sys.stdout)


if __name__ == "__main__":
    _main()
