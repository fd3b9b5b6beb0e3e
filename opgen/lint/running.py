"""Reach the kernels of the selected ops and examine them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from opgen.errors import OpgenError
from opgen.lint.options import RunOptions
from opgen.probe.effects import Observations
from opgen.probe.host import Notify, in_host
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.spelling import did_you_mean

if TYPE_CHECKING:
    from opgen.probe.sweep import Target, Task

_UNREACHABLE = "its kernel is out of reach"
_HOW_TO_BIND = (
    "To run kernels, load their library with --import and name it with --torch NAMESPACE, or put "
    "NumPy kernels in kernels/ beside registry/. To only read the files, use --static."
)


@dataclass
class Run:
    observed: list[tuple[Op, Observations]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run_kernels(
    registry: Registry,
    selects: Callable[[Op], bool],
    options: RunOptions,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    """With namespaces and no files, the ops are those that the running torch has."""
    declared = list(filter(selects, (*registry.ops, *registry.derived)))
    live: list[Op] = []
    found: list[Observations | None] = [None] * len(declared)
    if options.namespaces and not find_spec("torch"):
        raise OpgenError("--torch needs PyTorch, which is not installed where opgen is")
    if options.namespaces or options.imports or (declared and _project_root(registry)):
        work = partial(_in_host, registry, declared, selects, options)
        live, found = in_host(work, lambda counts: progress(*counts) if progress else None)
    unreachable = Observations(reason=_UNREACHABLE)
    observed = [(op, seen or unreachable) for op, seen in zip(declared or live, found, strict=True)]
    return Run(observed, [*[_HOW_TO_BIND] * (None in found), *_partly_checked(observed)])


def _partly_checked(observed: list[tuple[Op, Observations]]) -> Iterator[str]:
    gaps = [
        f"{op.schema.full_name}({', '.join(seen.never_given)})"
        for op, seen in observed
        if seen.never_given and not seen.reason
    ]
    if gaps:
        yield f"no valid call had these tensors, so a write is not ruled out: {', '.join(gaps)}"


def _project_root(registry: Registry) -> Path | None:
    project = registry.project
    if not project:
        return None
    names = (name for op in registry.ops for name in op.dispatch.values())
    named_by_module = any(re.fullmatch(r"[\w.]+:\w+", name) for name in names)
    return project.root if project.kernels.is_dir() or named_by_module else None


def _in_host(
    registry: Registry,
    declared: list[Op],
    selects: Callable[[Op], bool],
    options: RunOptions,
    folder: Path,
    notify: Notify,
) -> tuple[list[Op], list[Observations | None]]:
    from opgen.probe.loading import load
    from opgen.probe.sweep import Sweep

    imports = tuple(statement for named in options.imports for statement in load(*named))
    live: list[Op] = []
    targets: dict[Op, Target] = {}
    if root := _project_root(registry):
        from opgen.probe.project_target import ProjectTarget

        targets = dict.fromkeys(declared, ProjectTarget(root, registry, options.device))
    if options.namespaces:
        from opgen.probe.torch_target import TorchTarget

        torch = TorchTarget(options.namespaces, imports, options.device)
        live = [] if registry.files else torch.live_ops()
        targets |= {
            op: torch for op in (*declared, *filter(selects, live)) if torch.namespace_of(op)
        }
    # Only a whole registry or namespace shows that a sample's op does not exist.
    known = [*registry.ops, *registry.derived] if registry.project else live
    tasks = _tasks(targets, known, options)
    # Some kernels write files.
    os.chdir(folder)
    notify((0, len(tasks)))
    sweep = Sweep(tasks, options.seed, options.timeout)
    results = sweep.run(options.jobs, lambda done: notify((done, len(tasks))))
    found = dict(zip(targets, results, strict=True))
    live = list(filter(selects, live))
    return live, [found.get(op) for op in declared or live]


def _tasks(targets: dict[Op, Target], known: list[Op], options: RunOptions) -> list[Task]:
    from opgen.probe.samples import case_of, read_samples
    from opgen.probe.sweep import Task

    samples = read_samples(options.samples)
    spellings = {name for op in known for name in (op.name, op.schema.full_name)}
    namespaces = {"", *(op.namespace for op in known)} if known else set()
    for name, given in samples.items():
        # A recording has every op that the program called, linted or not.
        given = [sample for sample in given if sample.source]
        if given and name not in spellings and name.rpartition("::")[0] in namespaces:
            hint = did_you_mean(name, spellings)
            raise OpgenError(f"{given[0].origin}: there is no op `{name}`{hint}")
    tasks = []
    for op, target in targets.items():
        names = dict.fromkeys((op.name, op.schema.full_name))
        given = [sample for name in names for sample in samples.get(name, ())]
        tasks.append(Task(op, target, [case_of(target.backend, op.schema, s) for s in given]))
    return tasks
