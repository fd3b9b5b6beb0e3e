"""Sort a command's files into registries: one for each project, and one for the rest."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from opgen.errors import OpgenError
from opgen.sources.contents import Contents
from opgen.sources.files import YAML_SUFFIXES, suffix_of
from opgen.sources.op import Op
from opgen.sources.project import Project, absolute, as_shown, find_project
from opgen.sources.reading import InputFile, list_inputs, read_inputs
from opgen.sources.registry import Registry, assemble
from opgen.sources.text import SourceFile, Span
from opgen.sources.wrappers import Wrapper


@dataclass(frozen=True, eq=False)
class Unit:
    """A registry, and how each of its files was read.

    A project's registry is always read whole, so `unasked` are the files that the user left out.
    """

    registry: Registry
    inputs: Sequence[InputFile] = ()
    unasked: frozenset[Path] = frozenset()
    wrappers: Sequence[Wrapper] = ()

    def covers(self, span: Span | None) -> bool:
        return span is None or span.file.path not in self.unasked

    @property
    def ops(self) -> list[Op]:
        every = [*self.registry.ops, *self.registry.derived]
        return [op for op in every if self.covers(op.span())] if self.unasked else every

    def with_files(self, edited: Mapping[Path, SourceFile]) -> Unit:
        """The unit as it would be read if its files had these texts."""
        # Python files are read together, so an edit to one has them all read again.
        in_python = any(found.is_python and found.path in edited for found in self.inputs)
        loaded: list[SourceFile | Contents] = []
        for found, contents in zip(self.inputs, self.registry.files, strict=True):
            if found.path in edited:
                loaded.append(edited[found.path])
            elif in_python and found.is_python and contents.file.text:
                loaded.append(contents.file)
            else:
                loaded.append(contents)
        files = read_inputs(self.inputs, self.wrappers, loaded)
        return replace(self, registry=assemble(files, self.registry.project))


def governing_project(paths: Sequence[Path]) -> Project | None:
    """The project whose settings apply: that of the first path, or else of the current folder."""
    return (find_project(paths[0]) if paths else None) or find_project(Path())


def default_paths(project: Project | None) -> list[Path]:
    if not project:
        return []
    registry = project.registry
    if registry == (project.root / "registry",) and not os.path.isdir(registry[0]):
        registry = ()
    return [as_shown(path) for path in (*registry, *project.paths)]


def paths_for(project: Project | None, namespaces: Sequence[str]) -> list[Path]:
    """The files that the settings give as the declarations of any of these torch namespaces.

    A registry counts only by `torch`: without that, its kernels are those in `kernels/`.
    """
    if project and not set(namespaces).isdisjoint(project.torch):
        return default_paths(project)
    if project and project.namespace in namespaces:
        return list(map(as_shown, project.paths))
    return []


def read_units(
    paths: Sequence[Path],
    settings: Project | None,
    namespace: str = "",
    built_into: Mapping[Path, str] | None = None,
) -> list[Unit]:
    """Read the paths into registries.

    `namespace` is for ops whose file and project give them none. `built_into` has the extension
    of each absolute path that is in one.
    """
    if not paths:
        raise OpgenError(
            "nothing to read: there is no registry/ here and no `paths` in [tool.opgen]."
            " Name a file or folder, as in `opgen lint --static .`, or start with `opgen init`"
        )
    project_of = cache(find_project)
    asked: dict[Path, tuple[Project, set[str]]] = {}
    loose: list[InputFile] = []
    for found in list_inputs(paths):
        if not found.asked and settings and _is_excluded(found.path, settings):
            continue
        nearest = project_of(found.path.parent) if suffix_of(found.path) in YAML_SUFFIXES else None
        owner = next((p for p in (nearest, settings) if p and p.owns(found.path)), None)
        if owner:
            asked.setdefault(owner.root, (owner, set()))[1].add(os.path.realpath(found.path))
        else:
            is_listed = settings and any(map(absolute(found.path).is_relative_to, settings.paths))
            own = settings.namespace if settings and is_listed else ""
            extension = built_into.get(absolute(found.path), "") if built_into else ""
            loose.append(found._replace(namespace=namespace or own, extension=extension))
    units = [_project_unit(project, files, namespace) for project, files in asked.values()]
    if loose:
        wrappers = settings.wrappers if settings else ()
        units.append(Unit(assemble(read_inputs(loose, wrappers)), loose, wrappers=wrappers))
    return units


def _project_unit(project: Project, asked: set[str], namespace: str) -> Unit:
    inputs = list_inputs(project.registry, project)
    listed = {os.path.realpath(found.path) for found in inputs}
    # A file that git ignores is not listed, but the user may still name it.
    inputs += list_inputs(map(Path, sorted(asked - listed)), project)
    inputs = [found._replace(namespace=project.namespace or namespace) for found in inputs]
    unasked = frozenset(i.path for i in inputs if os.path.realpath(i.path) not in asked)
    return Unit(assemble(read_inputs(inputs), project), inputs, unasked)


def _is_excluded(path: Path, project: Project) -> bool:
    if not project.holds(path):
        return False
    path = absolute(path)
    if path.is_relative_to(project.generated) and project.kernels.is_dir():
        return True
    inner = path.relative_to(project.root)
    names = [part.as_posix() for part in (inner, *inner.parents[:-1])]
    return any(fnmatchcase(name, glob.strip("/")) for glob in project.exclude for name in names)
