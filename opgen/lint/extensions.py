"""What a run's extensions add to it: files to read, ops to check, and files that did not build."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from opgen.emulator.gpus import DEFAULT_GPU, GPUS
from opgen.lint.request import Request
from opgen.report.model import OpRow, OpStatus
from opgen.sources.files import CPP_SUFFIXES, suffix_of
from opgen.sources.op import OpKind
from opgen.sources.project import Project, as_shown
from opgen.sources.registry import read_registry


@dataclass(frozen=True)
class Extended:
    """If the request named no ops to run, it now names all of the extensions'."""

    request: Request
    built_into: dict[Path, str]
    notes: list[str] = field(default_factory=list)
    # For each extension whose module is in a file that was not built, the reason.
    unloadable: dict[str, str] = field(default_factory=dict)

    def explained(self, row: OpRow) -> OpRow:
        reason = self.unloadable.get(row.op.rpartition("::")[0])
        if reason and row.kind is OpKind.BOUND_FUNCTION:
            return row._replace(status=OpStatus.NOT_CHECKED, reason=reason)
        return row

    @property
    def paths(self) -> list[Path]:
        return [as_shown(path) for path in self.built_into if suffix_of(path) in CPP_SUFFIXES]


def extended(request: Request, settings: Project | None) -> Extended:
    """Build the extensions here, where their progress shows and no timeout applies."""
    extensions = request.all_extensions()
    if not extensions or not request.rules or request.static:
        return Extended(request, {path: each.name for each in extensions for path in each.files()})
    from opgen.emulator.extension.build import build

    builds = [build(each, GPUS[request.gpu or DEFAULT_GPU]) for each in extensions]
    if not request.namespaces and not request.function_globs(settings):
        by_name = [file for each in builds if each.registers_by_name for file in each.built]
        namespaces = [name for each in builds for name in each.namespaces]
        namespaces += (op.namespace for op in read_registry(by_name).ops if op.namespace)
        request = replace(
            request,
            namespaces=tuple(dict.fromkeys(namespaces)),
            functions=tuple(f"{each.extension.name}:*" for each in builds if each.binds_functions),
        )
    unloadable = {each.extension.name: str(why) for each in builds if (why := each.why_no_module())}
    globs = (glob for glob in request.functions if glob.rpartition(":")[0] not in unloadable)
    request = replace(request, functions=tuple(globs))
    files = {path: each.extension.name for each in builds for path in each.inputs}
    return Extended(request, files, [note for each in builds for note in each.notes()], unloadable)
