"""What the command line asks of a lint run, completed from the project's settings."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opgen.checks.rule import Rule, Scope, all_rules, find_rule, static_rules
from opgen.effects import Kind
from opgen.emulator.extension.spec import Extension, with_flags
from opgen.emulator.gpus import DEFAULT_GPU, EMULATED
from opgen.errors import OpgenError
from opgen.lint.options import Clock, RunOptions
from opgen.sources.op import name_matches
from opgen.sources.project import Project, absolute, as_shown
from opgen.targets.imports import FunctionGlob, Import

_MAX_DEFAULT_JOBS = 8  # Each worker loads its own copy of the kernels' library.


@dataclass(frozen=True)
class Request:
    """The options of a lint run.

    Each field is the flag of that name. None and an empty tuple leave it to the settings. The last
    three are not flags: the configured ones come from the settings, and `within` are the
    namespaces to which a run is narrowed, if any.
    """

    paths: tuple[Path, ...] = ()
    static: bool = False
    imports: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    samples: tuple[Path, ...] = ()
    ops: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    against: str | None = None
    strict: bool = False
    baseline: Path | None = None
    update_baseline: bool = False
    jobs: int | None = None
    seed: int = 0
    timeout: float | None = None
    device: str | None = None
    gpu: str | None = None
    extensions: tuple[str, ...] = ()
    unsafe_fixes: bool = False
    extend_select: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    time_limit: float | None = None
    no_cache: bool = False
    configured_imports: tuple[Import, ...] = ()
    configured_extensions: tuple[Extension, ...] = ()
    within: tuple[str, ...] = ()

    def with_settings(self, project: Project | None) -> Request:
        if self.extensions and self.device not in (None, EMULATED):
            raise OpgenError(f"--extension builds for the emulated device, not for {self.device}")
        device = EMULATED if self.extensions else self.device
        if not project:
            return replace(self, device=device)
        # A rule that is named on the command line outranks the settings.
        ignored = tuple(n for n in project.ignore if n not in self.select + self.extend_select)
        extended = () if self.select else project.extend_select
        return replace(
            self,
            configured_imports=tuple(Import(name, project.root) for name in project.imports),
            imports=tuple(name for name in self.imports if name not in project.imports),
            namespaces=self.namespaces or project.torch,
            select=self.select or project.select,
            ignore=self.ignore + ignored,
            extend_select=self.extend_select + extended,
            skipped=self.skipped + project.skipped,
            device=device or project.device,
            configured_extensions=project.extensions,
            gpu=self.gpu or project.gpu,
            strict=self.strict or project.strict,
            baseline=self.baseline or (project.baseline and as_shown(project.baseline)),
        )

    @cached_property
    def rules(self) -> list[Rule]:
        available = static_rules() if self.static else all_rules()
        usual = [rule for rule in available.values() if not rule.opt_in]
        selected = [
            *(map(find_rule, self.select) if self.select else usual),
            *map(find_rule, self.extend_select),
        ]
        ignored = [find_rule(name) for name in self.ignore]
        ignored += (rule for rule in selected if rule.scope is Scope.HISTORY and not self.against)
        return [rule for rule in dict.fromkeys(selected) if rule not in ignored]

    @property
    def runs_kernels(self) -> bool:
        is_live = bool(self.namespaces)
        needs_them = (r.scope is Scope.RUN or (r.when_run and is_live) for r in self.rules)
        return not self.static and any(needs_them)

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset(kind for rule in self.rules for kind in rule.kinds)

    def function_globs(self, project: Project | None) -> tuple[FunctionGlob, ...]:
        """The flag outranks the setting, which a run that is narrowed to a namespace leaves out."""
        if self.functions or not project or self.within:
            return tuple(FunctionGlob.parse(each, Path.cwd()) for each in self.functions)
        return tuple(FunctionGlob.parse(each, project.root) for each in project.functions)

    def all_extensions(self) -> tuple[Extension, ...]:
        """On another device, a project's own build supplies its ops."""
        if self.device != EMULATED:
            return ()
        return with_flags(self.configured_extensions, self.extensions)

    def selects(self, name: str) -> bool:
        if self.within and name.rpartition("::")[0] not in ("", *self.within):
            return False
        return not self.ops or any(name_matches(name, pattern) for pattern in self.ops)

    def run_options(self, project: Project | None, clock: Clock) -> RunOptions:
        samples = (*(project.samples if project else ()), *map(absolute, self.samples))
        imports = (*self.configured_imports, *(Import(name, Path.cwd()) for name in self.imports))
        return RunOptions(
            imports=tuple(dict.fromkeys(imports)),
            namespaces=self.namespaces,
            samples=tuple(dict.fromkeys(samples)),
            jobs=self.jobs or _usable_cores(),
            seed=self.seed,
            timeout=self.timeout or (project and project.timeout) or RunOptions.timeout,
            device=self.device or "cpu",
            gpu=self.gpu or DEFAULT_GPU,
            extensions=self.all_extensions(),
            kinds=self.kinds,
            skipped=self.skipped,
            uses_cache=not self.no_cache,
            clock=clock,
        )


def _usable_cores() -> int:
    """The default number of workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_JOBS)
