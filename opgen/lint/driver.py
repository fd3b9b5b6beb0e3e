"""A whole lint run, from a request to a report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from opgen.checks.apply import unwaived
from opgen.checks.precedence import strongest
from opgen.checks.rule import Finding, Scope
from opgen.errors import OpgenError
from opgen.fix.plan import plan_repairs
from opgen.lint.extensions import extended
from opgen.lint.inspection import Inspection
from opgen.lint.no_match import why_no_match
from opgen.lint.options import Clock, Progress
from opgen.lint.reach import RuleReach
from opgen.lint.request import Request
from opgen.report.model import OpRow, OpStatus, Report, counted
from opgen.sources.op import OpKind, name_matches
from opgen.sources.registry import Registry, read_registry
from opgen.sources.waivers import Waiver, Waivers, read_waivers
from opgen.sources.workspace import Unit, default_paths, governing_project, paths_for, read_units

if TYPE_CHECKING:
    from opgen.fix.fixes import Fixes
    from opgen.sources.history import Earlier

# One repair can bring the next to light, as a new variant does. Real files need one round.
MAX_FIX_ROUNDS = 5


class Lint:
    """One lint run. Making it reads the files and runs the kernels."""

    def __init__(self, request: Request, progress: Progress | None = None) -> None:
        self.settings = governing_project(request.paths)
        self.request = request.with_settings(self.settings)
        self._skipped_by_flag = request.skipped
        self.clock = Clock(request.time_limit or inf)
        self.fixes: Fixes | None = None
        self.baseline = None
        if self.request.baseline and not request.update_baseline:
            from opgen.lint.baseline import Baseline

            self.baseline = Baseline.read(self.request.baseline)
        elif self.request.baseline:
            from opgen.lint.baseline import baseline_file

            self._new_baseline = baseline_file(self.request.baseline)
        elif request.update_baseline:
            raise OpgenError(
                "--update-baseline needs --baseline FILE, or `baseline` in the settings"
            )
        read_waivers(self.settings)  # A fault in them should not wait for the kernels to run.
        self.earlier = self._read_earlier(request.against) if request.against is not None else None
        self._lent: list[Waiver] = []
        self._extended = extended(self.request, self.settings)
        self.request = self._extended.request
        # Whoever names files, as pre-commit does, asks for no others of the settings'.
        self._built_from = self._extended.paths if request.extensions or not request.paths else []
        if request.namespaces and not request.paths and not request.static:
            self.inspections = self._of_namespaces(progress)
        elif request.functions and not request.paths and not self._built_from:
            if request.static:
                raise OpgenError("--static imports nothing, so it needs files to read")
            self.inspections = []
        else:
            self.inspections = self._of_files(progress)
        self.inspections += self._of_functions(progress)
        for inspection in self.inspections:
            inspection.judge()
        self._require_matches()

    def _of_files(self, progress: Progress | None) -> list[Inspection]:
        request = self.request
        paths = [*(request.paths or default_paths(self.settings)), *self._built_from]
        if not paths and request.namespaces:
            if request.static:
                raise OpgenError("--static imports nothing, so it needs files to read")
            return self._of_namespaces(progress)
        if not paths and not request.static and request.function_globs(self.settings):
            return []
        if not paths and (request.imports or request.configured_imports):
            raise OpgenError("--import needs --torch or --function, to say which ops to check")
        units = self._read(paths)
        if not request.namespaces or not request.runs_kernels:
            return self._inspections(units, progress, None)
        # The library may have more ops: those that a macro makes, or that other files declare.
        unread = [u.registry for u in units if any(file.unread for file in u.registry.files)]
        sources = unread[0] if unread else units[0].registry if units else Registry()
        inspections = self._inspections(units, progress, sources)
        # Whoever names single files does not expect the rest of the library to be run.
        is_narrow = bool(request.paths) and not request.extensions
        inspections[-1].only_counts = is_narrow and not any(map(Path.is_dir, paths))
        return inspections

    def _of_namespaces(self, progress: Progress | None) -> list[Inspection]:
        """Every op of the namespaces: with its file if the settings have one, and else live."""
        settings, namespaces = self.settings, self.request.namespaces
        self.request = replace(self.request, within=(*namespaces, *self._extended.unloadable))
        paths = [*paths_for(settings, namespaces), *self._built_from]
        units = self._read(paths) if paths else []
        if settings and settings.namespace in namespaces:
            # The registry's ops are checked as they are registered, but its waivers still hold.
            rest = [p for p in default_paths(settings) if p not in paths and p.exists()]
            self._lent = read_waivers(None, read_registry(rest, settings).files).waivers
        return self._inspections(units, progress, units[0].registry if units else Registry())

    def _of_functions(self, progress: Progress | None) -> list[Inspection]:
        globs = () if self.request.static else self.request.function_globs(self.settings)
        if not globs:
            return []
        common = (
            replace(self.request, namespaces=(), within=()),
            self.settings,
            self.clock,
            progress,
        )
        read = (each.unit.registry for each in reversed(self.inspections) if not each.live)
        sources = next(read, None)
        return [Inspection(Unit(Registry()), *common, True, sources=sources, functions=globs)]

    def _inspections(
        self, units: list[Unit], progress: Progress | None, sources: Registry | None
    ) -> list[Inspection]:
        """An inspection of each unit, and with `sources` one of the remaining live ops."""
        common = self.request, self.settings, self.clock, progress
        declared = frozenset(op.name for unit in units for op in unit.ops)
        live = [Inspection(Unit(Registry()), *common, True, declared, sources)] if sources else []
        return [*(Inspection(unit, *common) for unit in units), *live]

    def _read(self, paths: Sequence[Path]) -> list[Unit]:
        return read_units(paths, self.settings, self._namespace, self._extended.built_into)

    def _read_earlier(self, against: str) -> Earlier:
        from opgen.sources.history import read_earlier

        return read_earlier(against, self.request.paths, self.settings, self._namespace)

    @property
    def _namespace(self) -> str:
        namespaces = self.request.namespaces
        return namespaces[0] if len(namespaces) == 1 else ""

    def _compare(self, units: Sequence[Unit]) -> tuple[list[Finding], list[str]]:
        if not self.earlier:
            return [], []
        from opgen.lint.history import compare

        return compare(self.earlier, units, self.request)

    def _require_matches(self) -> None:
        """Raise if `--op` matches nothing, so that a mistyped glob is no clean run."""
        found = any(inspection.rows or inspection.findings for inspection in self.inspections)
        earlier = (op for unit in self.earlier.units for op in unit.ops) if self.earlier else ()
        found = found or any(self.request.selects(op.name) for op in earlier)
        if self.request.ops and not found and not self.clock.stop:
            raise OpgenError(why_no_match(self.request.ops, self._names))

    @property
    def _names(self) -> list[str]:
        units = (inspection.unit for inspection in self.inspections)
        return [op.name for unit in units for op in (*unit.ops, *unit.registry.schemaless)]

    def waivers(self, units: Iterable[Unit] = ()) -> Waivers:
        files = (c for u in units for c in u.registry.files if c.file.path not in u.unasked)
        own = read_waivers(self.settings, files)
        return replace(own, waivers=[*own.waivers, *self._lent])

    def fix(self) -> Fixes:
        """Repair what can be repaired, in memory. `report` then shows what remains."""
        from opgen.fix.fixes import Fixes
        from opgen.fix.verify import apply_repairs

        self.fixes = fixes = Fixes()
        for inspection in self.inspections:
            before = [contents.file for contents in inspection.unit.registry.files]
            for _ in range(MAX_FIX_ROUNDS):
                found = unwaived(inspection.findings, self.waivers([inspection.unit]))
                found = [each for each in found if self.request.unsafe_fixes or not each.trace]
                plan = plan_repairs(inspection.unit.registry, found)
                applied = apply_repairs(inspection.unit, plan.repairs)
                fixes.refusals += (line for line in applied.refusals if line not in fixes.refusals)
                if not applied.count:
                    break
                fixes.count += applied.count
                inspection.unit = applied.unit
                inspection.judge()
            after = [contents.file for contents in inspection.unit.registry.files]
            fixes.files += [
                pair for pair in zip(before, after, strict=True) if pair[0] is not pair[1]
            ]
        return fixes

    def report(self) -> Report:
        units = [inspection.unit for inspection in self.inspections]
        waivers = self.waivers(units)
        groups = [[f for f in each.findings if not _is_schemaless(f)] for each in self.inspections]
        plans = [
            plan_repairs(unit.registry, unwaived(group, waivers))
            for unit, group in zip(units, groups, strict=True)
        ]
        others, notes = self._compare(units)
        # An op with no schema is read by one inspection and run by another, and has no repairs.
        every = (found for inspection in self.inspections for found in inspection.findings)
        others += strongest(list(filter(_is_schemaless, every)))
        findings = [finding for plan in plans for finding in plan.findings]
        findings += unwaived(others, waivers)
        waived = sum(map(len, groups)) + len(others) - len(findings)
        rows = _merged(row for inspection in self.inspections for row in inspection.rows)
        rows = list(map(self._extended.explained, rows))
        reach = RuleReach(self.request, rows)
        spared = waivers.used.union(self._lent)
        waivers.idle = [w for w in waivers.waivers if w not in spared and reach.would_have_used(w)]
        for rule in self.request.rules:
            if rule.scope is Scope.WAIVERS:
                findings += rule.findings(waivers)
        files = [c for unit in units for c in unit.registry.files]
        unread = [span for contents in files for span in contents.unread]
        skipped = {contents.file.path: contents.skipped for contents in files if contents.skipped}
        # Both are of the files as a whole, and say nothing of the ops that `--op` picks.
        traces = [each.traces for each in self.inspections if each.traces and not self.request.ops]
        limits = [limit for each in traces for limit in each.limits]
        report = Report(
            findings=sorted(findings, key=_order),
            ops=rows,
            notes=list(dict.fromkeys([*self._notes(), *notes])),
            unread=unread,
            skipped=skipped,
            unaccepted=len(skipped) + len(limits) + (0 if self._covers_unread else len(unread)),
            unresolved=len(self._unresolved()),
            waived=waived,
            fixed=self.fixes.count if self.fixes else 0,
            stopped=self.clock.stop,
            limits=limits,
            unreached=[span for each in traces for span in each.unreached],
        )
        return self._against_baseline(report, reach)

    def slowest(self, count: int) -> list[tuple[str, float]]:
        """The ops that took a worker the longest, each with its seconds."""
        times = (pair for inspection in self.inspections for pair in inspection.seconds.items())
        return sorted(times, key=lambda pair: -pair[1])[:count]

    def _against_baseline(self, report: Report, reach: RuleReach) -> Report:
        if self.request.update_baseline and report.stopped:
            return replace(report, notes=[*report.notes, "the baseline was left as it is"])
        if self.request.update_baseline and self.request.baseline:
            from opgen.lint.baseline import Baseline

            self.baseline = Baseline.of(report)
            self.baseline.write(self._new_baseline)
            report = replace(report, notes=[*report.notes, f"wrote {self.request.baseline}"])
        return self.baseline.apply(report, reach) if self.baseline else report

    @property
    def _covers_unread(self) -> bool:
        """Whether declarations that could not be read leave no gap in this run.

        A live run checks unread declarations as registered, and `--op` leaves them out.
        """
        return bool(self.request.ops) or any(
            each.live and not (each.only_counts or each.functions) for each in self.inspections
        )

    def _unresolved(self) -> list[str]:
        names = (bare.name for each in self.inspections for bare in each.unit.registry.unresolved)
        return list(filter(self.request.selects, names))

    def _notes(self) -> Iterator[str]:
        request, unresolved = self.request, self._unresolved()
        running = [rule.name for rule in request.rules if rule.scope is Scope.RUN]
        if request.static and request.select and running:
            yield f"--static runs no kernel, so it cannot check for {', '.join(running)}"
        yield from self._extended.notes
        for inspection in self.inspections:
            yield from inspection.notes
            for contents in inspection.unit.registry.files:
                if contents.skipped:
                    extent = "read only in part" if contents.extents else "not read"
                    yield f"{contents.file.path} was {extent}: {contents.skipped}"
        if not request.against and "breaking-change" in (*request.select, *request.extend_select):
            yield "breaking-change needs --against, to say what to compare with"
        if not (request.ops or self.clock.stop):
            names = self._names
            names += (row.op for inspection in self.inspections for row in inspection.rows)
            if not any(inspection.rows for inspection in self.inspections):
                yield (
                    "no op was found. --import MODULE --torch NAMESPACE checks those that a library"
                    " registers, and --function MODULE:GLOB code that has no schema"
                )
            for glob in self._skipped_by_flag:
                if not any(name_matches(name, glob) for name in names):
                    yield f"--skip-op {glob} matches no op"
        if in_aten := sum(name.startswith("aten::") for name in unresolved):
            yield f"{counted(in_aten, 'bare name')} not resolved, since torch is not installed"
        if elsewhere := len(unresolved) - in_aten:
            yield f"{counted(elsewhere, 'bare name')} outside aten not resolved"
        yield from self.fixes.refusals if self.fixes else ()


def _is_schemaless(finding: Finding) -> bool:
    return finding.op is not None and finding.op.kind is not OpKind.SCHEMA


def _merged(rows: Iterable[OpRow]) -> list[OpRow]:
    """One row for each name. Of several, the one that got furthest speaks for it."""

    def progress(row: OpRow) -> tuple[bool, int]:
        return row.status is not OpStatus.STATIC, row.calls

    merged: dict[str, OpRow] = {}
    for row in rows:
        if row.op not in merged or progress(row) > progress(merged[row.op]):
            merged[row.op] = row
    return list(merged.values())


def _order(finding: Finding) -> tuple[Path, int, str, str, str]:
    place = (finding.span.file.path, finding.span.start) if finding.span else (Path(), 0)
    return *place, finding.op_name or "", finding.rule, finding.argument or ""
