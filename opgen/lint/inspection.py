"""Read, run and judge one registry, as often as fixes change it."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace

from opgen.checks.apply import reading_findings, running_findings
from opgen.checks.precedence import TRACED, strongest
from opgen.checks.rule import Finding
from opgen.effects import CUDA_NOT_ASKED_FOR, ON_EMULATED_DEVICE, CudaStatus, OpResult
from opgen.emulator.gpus import EMULATED
from opgen.lint.options import Clock, Progress
from opgen.lint.request import Request
from opgen.report.model import OpRow, OpStatus
from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op, OpKind
from opgen.sources.project import Project
from opgen.sources.registry import Registry
from opgen.sources.tracing import Traces, traces_of
from opgen.sources.workspace import Unit
from opgen.targets.imports import FunctionGlob

_UNDECLARED = "the files given do not declare it; give a folder or no path to check it too"


@dataclass
class Inspection:
    """The findings about one unit, and how far each of its ops was checked.

    With `live`, no file was read, and the ops are those of the namespaces asked for. It then leaves
    out the ops named in `declared`, which are checked with their files. Its kernels may be in
    `sources`. One that `only_counts` lists those ops as not checked. With `functions`, its ops are
    the callables that those match.
    """

    unit: Unit
    request: Request
    settings: Project | None
    clock: Clock
    progress: Progress | None = None
    live: bool = False
    declared: frozenset[str] = frozenset()
    sources: Registry | None = None
    only_counts: bool = False
    functions: tuple[FunctionGlob, ...] = ()
    findings: list[Finding] = field(default_factory=list)
    rows: list[OpRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    traces: Traces | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    _seen: dict[Hashable, OpResult | None] = field(default_factory=dict)

    def judge(self) -> None:
        """Bring `findings` and `rows` up to date. Only ops that have changed are run again."""
        ops = [op for op in self.unit.ops if self.request.selects(op.name)]
        rules = self.request.rules
        if self.only_counts:
            self._count_the_rest()
            return
        if self.live:
            observed = self._run(self._is_left_to_it)
            ops = [op for op, _ in observed]
            is_partial = bool(self.request.ops or self.declared)
            with_schema = [op for op in ops if op.kind is OpKind.SCHEMA]
            self.unit = Unit(Registry(ops=with_schema, is_partial=is_partial))
        else:
            observed = self._observe(ops) if self.request.runs_kernels else []
        found = [*reading_findings(self.unit.registry, rules), *running_findings(observed, rules)]
        self.findings = strongest(list(filter(self._is_asked_for, found)))
        seen = dict(observed)
        self.rows = [self._row(op, seen[op]) if op in seen else OpRow(op.name) for op in ops]
        if any(rule.name == TRACED for rule in rules):
            self.traces = traces_of(self.unit.registry)
        self.rows += self._schemaless_rows()
        self.rows += (
            OpRow(bare.name, reason="the name was not resolved")
            for bare in self.unit.registry.unresolved
            if self.request.selects(bare.name)
        )

    def _row(self, op: Op, seen: OpResult) -> OpRow:
        """A build for the CPU alone has none of the CUDA kernels that the source registers."""
        row = OpRow.observed(op.name, seen)._replace(kind=op.kind)
        request = self.request
        is_of_torch = request.namespaces and op.namespace in ("", *request.namespaces)
        is_on_cpu = request.device in (None, "cpu")
        if is_of_torch and is_on_cpu and not row.cuda and self._registers_cuda_kernel(op):
            return row._replace(cuda=CudaStatus(False, CUDA_NOT_ASKED_FOR))
        takes_tensors = is_of_torch or op.kind is not OpKind.SCHEMA
        if takes_tensors and request.device == EMULATED and row.status is OpStatus.CHECKED:
            return row._replace(cuda=ON_EMULATED_DEVICE)
        return row

    def _registers_cuda_kernel(self, op: Op) -> bool:
        sources = self.sources or self.unit.registry
        if op.dispatch or not has_cpp_kernels(sources):
            return "CUDA" in op.dispatch
        from opgen.sources.cpp.analysis import Analysis

        return any(binding.key == "CUDA" for binding in Analysis.of(sources).registered(op))

    def _count_the_rest(self) -> None:
        options = self.request.run_options(self.settings, self.clock)
        listing = replace(self, request=replace(self.request, skipped=("*",)), notes=[])
        ops = [op for op, _ in listing._run(self._is_left_to_it)]
        self.unit = Unit(Registry(ops=ops, is_partial=True))
        self.rows = [
            OpRow(op.name, OpStatus.NOT_CHECKED, reason=_UNDECLARED, is_skipped=options.skips(op))
            for op in ops
        ]

    def _schemaless_rows(self) -> Iterator[OpRow]:
        written = self.traces.written_arguments() if self.traces else None
        for op in self.unit.registry.schemaless:
            if self.request.selects(op.name):
                names = (argument.name for argument in op.schema.arguments)
                writes = (
                    None if written is None else tuple(n for n in names if n in written.get(op, ()))
                )
                yield OpRow(op.name, kind=op.kind, writes=writes)

    def _is_left_to_it(self, op: Op) -> bool:
        is_declared = op.name in self.declared or op.schema.full_name in self.declared
        return self.request.selects(op.name) and not is_declared

    def _observe(self, ops: list[Op]) -> list[tuple[Op, OpResult]]:
        keys = {op: _declaration(op) for op in ops}
        if fresh := {op.name for op in ops if keys[op] not in self._seen}:
            self._seen |= {keys[op]: None for op in ops if op.name in fresh}
            ran = self._run(lambda op: op.name in fresh and op in keys)
            self._seen |= {_declaration(op): seen for op, seen in ran}
        return [(op, seen) for op in ops if (seen := self._seen[keys[op]])]

    def _run(self, selects: Callable[[Op], bool]) -> list[tuple[Op, OpResult]]:
        from opgen.executor.host import ONE_THREAD

        os.environ.update(ONE_THREAD)  # Before NumPy is imported, since the host inherits it.
        from opgen.lint.running import run_kernels

        options = self.request.run_options(self.unit.registry.project or self.settings, self.clock)
        options = replace(options, functions=self.functions)
        run = run_kernels(self.unit.registry, selects, options, self.progress, self.sources)
        self.notes += run.notes
        self.seconds |= run.seconds
        return run.observed

    def _is_asked_for(self, finding: Finding) -> bool:
        if finding.op_name and not self.request.selects(finding.op_name):
            return False
        return self.unit.covers(finding.op.span() if finding.op else finding.span)


def _declaration(op: Op) -> Hashable:
    """All that a fix can change about how an op is run."""
    source = op.derived_from
    return op.name, str(op.schema), op.tags, op.site.library, source and str(source.schema)
