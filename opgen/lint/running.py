"""Reach the kernels of the selected ops, and have the host examine those that are not cached."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from opgen.checks.project.lookup import CUDA_KERNEL, kernel_uses
from opgen.codegen.declaration import kernel_names
from opgen.effects import OpResult
from opgen.emulator.torch_device.build import library_path
from opgen.errors import OpgenError
from opgen.executor.execution import Settings
from opgen.executor.host import Host
from opgen.fuzz.budget import DERIVED
from opgen.fuzz.cache import Cache
from opgen.fuzz.examine import Examination, Guidance
from opgen.fuzz.siblings import Siblings
from opgen.fuzz.sweep import Sweep, Task
from opgen.lint import hosted
from opgen.lint.bound import as_in_source
from opgen.lint.options import Progress, RunOptions, Stop
from opgen.schema.model import Schema
from opgen.sources.op import Op, OpKind
from opgen.sources.registry import Registry
from opgen.targets.base import Target
from opgen.targets.function_target import FunctionTarget
from opgen.targets.project_target import ProjectTarget
from opgen.targets.torch_target import TorchLibrary

_UNREACHABLE = OpResult(reason="its kernel is out of reach")
_SKIPPED = OpResult(reason="it is skipped, by --skip-op or `skip-op`", is_skipped=True)
_HOW_TO_BIND = (
    "To run kernels, load their library with --import and name it with --torch NAMESPACE, or put "
    "NumPy kernels in kernels/ beside registry/. To only read the files, use --static."
)
# torch ops share a process in batches, to save forks.
_LARGEST_BATCH, _OPS_BEFORE_SHARING = 40, 60
_ROUNDS_OF_BORROWING = 2


@dataclass
class KernelRun:
    observed: list[tuple[Op, OpResult]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: Mapping[str, float] = field(default_factory=dict)


def run_kernels(
    registry: Registry,
    selects: Callable[[Op], bool],
    options: RunOptions,
    progress: Progress | None = None,
    sources: Registry | None = None,
) -> KernelRun:
    """Run the kernels of the selected ops, and return what was seen of each.

    With namespaces and no files, the ops are those that the running torch has. The kernels' source
    is looked for in `sources`, or else in the registry.
    """
    if (options.namespaces or options.functions) and not find_spec("torch"):
        flag = "--function" if options.functions else "--torch"
        raise OpgenError(f"{flag} needs PyTorch, which is not installed where opgen is")
    if options.emulated_gpu:
        library_path()  # Here, where its progress shows and no timeout applies.
    # The messages of PyTorch's own ops tell their checks apart.
    with Host(options.timeout, not TorchLibrary(options.namespaces).is_builtin) as host:
        session = _Session(host, registry, sources or registry, options, progress)
        try:
            if not options.clock.stop:
                session.run(selects)
        except TimeoutError:
            options.clock.stop = Stop.TIME_LIMIT
        except KeyboardInterrupt:
            options.clock.stop = Stop.INTERRUPT
        if session.sweep.cache:
            session.sweep.cache.drop_old_entries()
    stopped = OpResult(reason=options.clock.stop)
    ops = [*filter(selects, session.ops), *session.applied]
    observed = [(op, session.found[op].result if op in session.found else stopped) for op in ops]
    notes = [_HOW_TO_BIND] if any(result is _UNREACHABLE for _, result in observed) else []
    notes += (*_partly_checked(observed), *_without_cuda(registry, observed))
    return KernelRun(observed, notes, session.seconds)


class _Session:
    def __init__(
        self,
        host: Host,
        registry: Registry,
        sources: Registry,
        options: RunOptions,
        progress: Progress | None,
    ) -> None:
        self.host, self.registry, self.sources = host, registry, sources
        self.options, self.progress = options, progress
        self.ops = [*registry.ops, *registry.derived]
        self.applied: list[Op] = []
        self.found: dict[Op, Examination] = {}
        self.seconds = defaultdict[str, float](float)
        self.torch = TorchLibrary(
            options.namespaces,
            options.imports,
            options.torch_device,
            options.skipped,
            emulated_gpu=options.emulated_gpu,
            extensions=options.builds,
        )
        self.root = _project_root(registry)
        settings, cache = Settings(options.seed, options.timeout, options.kinds), None
        # A replay would not tell one GPU or driver from another.
        if options.uses_cache and options.device != "cuda":
            asked = options.imports, options.seed, options.timeout, sorted(options.kinds)
            cache = Cache(repr(asked), options.samples, host.folder.parent)
        self.sweep = Sweep(settings, host.folder, options.samples, options.jobs, cache)
        self._is_loaded = False

    def run(self, selects: Callable[[Op], bool]) -> None:
        if not self.registry.files and (self.options.namespaces or self.options.functions):
            self.ops = [as_in_source(op, self.sources) for op in self._load()]
        targets = {op: self._target(op) for op in self.ops if selects(op)}
        for op, target in targets.items():
            if self.options.skips(op) or not target:
                self.found[op] = Examination(_SKIPPED if self.options.skips(op) else _UNREACHABLE)
        reachable = {
            op: target for op, target in targets.items() if target and op not in self.found
        }
        if not reachable and self.options.imports and self.registry.files:
            self._load()  # One that fails is an error, even if no op needs it.
        guidance = self._guidance(list(reachable))
        tasks = {
            op: Task(
                target,
                tuple(dict.fromkeys((op.name, op.schema.full_name))),
                guidance.get(op, Guidance()),
            )
            for op, target in reachable.items()
        }
        self._examine(tasks)
        for _ in range(_ROUNDS_OF_BORROWING):
            borrowers = self._borrowers(tasks)
            tasks |= borrowers
            self._examine(borrowers)
        self._examine_applied(tasks)

    def _examine_applied(self, tasks: Mapping[Op, Task]) -> None:
        """Examine the Functions that the checked functions apply."""
        checked = {
            task.target: self.found[op].accepted
            for op, task in tasks.items()
            if op.kind is not OpKind.SCHEMA and not self.found[op].result.reason
        }
        further, known = {}, {op.name for op in (*tasks, *self.applied)}
        for op, calls in self._call(hosted.applied, checked, self.sweep) if checked else ():
            if op.name not in known and not self.options.skips(op):
                known.add(op.name)
                self.ops = [each for each in self.ops if each.name != op.name]
                self.applied.append(op)
                names = op.name, op.schema.full_name
                further[op] = Task(self._function(op), names, Guidance(borrowed=calls))
        if further:
            self._examine(further)
            self._examine_applied(further)

    def _function(self, op: Op) -> Target:
        return FunctionTarget(self.torch, self.options.functions, op.namespace, op.schema)

    def _borrowers(self, tasks: Mapping[Op, Task]) -> dict[Op, Task]:
        """New tasks for the ops with no valid call yet, seeded from their siblings' calls.

        The ops of a library share argument names, so what one accepts may do for another.
        """
        hard = [op for op in tasks if self.found[op].may_borrow]
        siblings = Siblings({op: self.found[op].accepted for op in tasks if hard})
        loans = {op: siblings.lend(op) for op in hard}
        return {
            op: replace(tasks[op], guidance=replace(tasks[op].guidance, borrowed=loans[op]))
            for op in hard
            # A further try is worth its cost only if the closest lender is a new one.
            if loans[op][:1] != list(tasks[op].guidance.borrowed[:1])
        }

    def _target(self, op: Op) -> Target | None:
        if op.kind is not OpKind.SCHEMA:
            return self._function(op)
        if self.options.namespaces and op.namespace in ("", *self.options.namespaces):
            return self.torch.target(op)
        if self.root:
            return ProjectTarget.of(
                self.root, self.registry, op, self.options.project_device, self.options.skips
            )
        return None

    def _guidance(self, ops: list[Op]) -> dict[Op, Guidance]:
        if not self.options.namespaces and not self.options.functions:
            return {op: Guidance(budget=DERIVED) for op in ops if op.derived_from}
        if not self.sources.files:
            return {}
        from opgen.sources.cpp.hints.reader import kernel_hints

        found = kernel_hints(self.sources, ops, self.options.torch_device)
        return {op: Guidance(hints=hints) for op, hints in found.items()}

    def _call(self, work: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[Any]:
        return self.host.call(work, *arguments, deadline=self.options.clock.deadline)

    def _load(self) -> list[Op]:
        """Have the host load the libraries and the samples. Returns the live ops, if needed."""
        # Only a whole registry or namespace shows that a sample's op does not exist.
        known = [(op.name, op.schema.full_name) for op in self.ops if self.registry.project]
        (live,) = self._call(
            hosted.load,
            self.torch,
            self.sweep,
            not self.registry.files,
            known,
            self.options.functions,
        )
        if any(use.role == CUDA_KERNEL for use in kernel_uses(self.registry)):
            list(self._call(hosted.load_cuda_tools))
        self._is_loaded = True
        return list(live)

    def _examine(self, tasks: Mapping[Op, Task]) -> None:
        if not (ops := list(tasks)):
            return
        if not self._is_loaded:
            self._load()
        examined = self._call(self.sweep.run, _batches(list(tasks.items())))
        for done, (key, examination, seconds) in enumerate(examined, 1):
            self._keep(ops[key], examination)
            self.seconds[ops[key].name] += seconds
            if self.progress:
                self.progress(done, len(ops))

    def _keep(self, op: Op, found: Examination) -> None:
        self.found[op] = self.found[op].with_second_try(found) if op in self.found else found


def _batches(tasks: list[tuple[Op, Task]]) -> list[dict[int, Task]]:
    """Group the tasks into the batches that share a process.

    The forms of an op go together, the functional one first. Those of a project's op go alone, so
    that it is known what they load.
    """
    size = min(1 + len(tasks) // _OPS_BEFORE_SHARING, _LARGEST_BATCH)
    families = defaultdict[object, dict[int, Task]](dict)
    for key, (op, task) in enumerate(tasks):
        is_alone = isinstance(task.target, ProjectTarget)
        families[op.derived_from or op if is_alone else (op.namespace, op.schema.base_name)][
            key
        ] = task
    batches: list[dict[int, Task]] = []
    for name, family in families.items():
        if not batches or isinstance(name, Op) or len(batches[-1]) >= size:
            batches.append({})
        batches[-1] |= sorted(
            family.items(), key=lambda item: len(tasks[item[0]][0].schema.written)
        )
    return batches


def _partly_checked(observed: list[tuple[Op, OpResult]]) -> Iterator[str]:
    by_text = defaultdict[str, list[str]](list)
    for op, seen in observed:
        for gap in () if seen.reason else seen.gaps:
            by_text[gap.text].append(op.schema.full_name)
    yield from (f"{', '.join(names)}: {text}" for text, names in by_text.items())
    gaps = [
        f"{op.schema.full_name}({', '.join(seen.never_given)})"
        for op, seen in observed
        if seen.never_given and not seen.reason
    ]
    if gaps:
        yield f"no valid call had these tensors, so a write is not ruled out: {', '.join(gaps)}"
    if names := [op.schema.full_name for op, seen in observed if seen.is_gradient_unchecked]:
        yield (
            "these gradients were not compared with finite differences, which need a backward"
            " pass that returns, and an op that does not round and has finite results in float32 or"
            f" float64: {', '.join(names)}"
        )
    with_numbers = [
        op.schema.full_name
        for op, seen in observed
        if not seen.reason and op.namespace != "aten" and _reduces_to_a_number(op.schema)
    ]
    if with_numbers:
        yield (
            "results that are not tensors were not checked for faults of memory, strides or state:"
            f" {', '.join(with_numbers)}"
        )


def _reduces_to_a_number(schema: Schema) -> bool:
    has_tensors = any(argument.is_tensor for argument in schema.arguments)
    return has_tensors and not all(result.is_tensor for result in schema.returns)


def _without_cuda(registry: Registry, observed: list[tuple[Op, OpResult]]) -> Iterator[str]:
    """A note of the ops that lack a CUDA kernel, where others have one.

    A kernel that is found by its name is optional, so a misspelt one would go unnoticed.
    """
    uses = kernel_uses(registry)
    served = {use.op for use in uses if use.role == CUDA_KERNEL}
    own = {
        use.op for use in uses if kernel_names(use.op).cuda.name != kernel_names(use.op).cpu.name
    }
    lacking = [op.schema.full_name for op, _ in observed if op in own and op not in served]
    if served and lacking:
        yield f"these ops have no CUDA kernel, though others have one: {', '.join(lacking)}"


def _project_root(registry: Registry) -> Path | None:
    project = registry.project
    if not project:
        return None
    names = (name for op in registry.ops for name in op.dispatch.values())
    named_by_module = any(re.fullmatch(r"[\w.]+:\w+", name) for name in names)
    return project.root if project.kernels.is_dir() or named_by_module else None
