"""From the paths that a user gives to the contents of each file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opgen.errors import OpgenError
from opgen.sources.contents import Contents, Problem
from opgen.sources.decoding import CannotOpenError, read_file, read_python_file
from opgen.sources.files import CPP_SUFFIXES, PYTHON_SUFFIXES, source_files, suffix_of
from opgen.sources.project import Project, as_shown, is_registry_file
from opgen.sources.text import SourceFile, UnreadableError
from opgen.sources.wrappers import Wrapper


class InputFile(NamedTuple):
    """A file to read.

    `asked` says that it is meant to declare ops, and was not just found in a folder. `namespace` is
    for the ops whose file gives them none. `extension` is as in `SourceFile`.
    """

    path: Path
    asked: bool
    in_project: bool = False
    namespace: str = ""
    extension: str = ""

    @property
    def is_python(self) -> bool:
        return suffix_of(self.path) in PYTHON_SUFFIXES

    def load(self) -> SourceFile | Contents:
        """The file's text, or else contents that say why it has none."""
        try:
            file = read_python_file(self.path) if self.is_python else read_file(self.path)
            return replace(file, extension=self.extension)
        except UnreadableError as error:
            return self._unreadable(error)
        except CannotOpenError as error:  # One locked file should not end the reading of the rest.
            if self.asked:
                raise
            return Contents(SourceFile(self.path, ""), skipped=error.reason)

    def parse(self, file: SourceFile) -> Contents:
        """Read a YAML or C++ file. Each language's reader is imported only if it is needed."""
        try:
            if suffix_of(self.path) in CPP_SUFFIXES:
                from opgen.sources.cpp.reader import read_cpp

                return read_cpp(file, self.namespace)
            from opgen.sources.yaml.reader import declares_ops, read_yaml

            if not (self.asked or declares_ops(file)):
                return Contents(file)
            return read_yaml(file, self.namespace, in_project=self.in_project, asked=self.asked)
        except UnreadableError as error:
            return self._unreadable(error)

    def _unreadable(self, error: UnreadableError) -> Contents:
        contents = Contents(error.span.file)
        if self.asked and suffix_of(self.path) not in CPP_SUFFIXES | PYTHON_SUFFIXES:
            contents.problems.append(Problem("invalid-yaml", error.message, error.span))
        else:
            contents.skipped = error.message
        return contents


def read_inputs(
    inputs: Sequence[InputFile],
    wrappers: Sequence[Wrapper] = (),
    loaded: Sequence[SourceFile | Contents] | None = None,
) -> list[Contents]:
    """The contents of each input. `loaded` gives the texts, or contents that need no reading."""
    files = [found.load() for found in inputs] if loaded is None else loaded
    pairs = [(i, f) for i, f in zip(inputs, files, strict=True) if isinstance(f, SourceFile)]
    read = {file: found.parse(file) for found, file in pairs if not found.is_python}
    if python := [(file, found.namespace) for found, file in pairs if found.is_python]:
        from opgen.sources.python.reader import read_python

        read |= {contents.file: contents for contents in read_python(python, wrappers)}
    return [read[file] if isinstance(file, SourceFile) else file for file in files]


def list_inputs(paths: Iterable[Path], project: Project | None = None) -> list[InputFile]:
    """Each file once, however many paths and links lead to it. A project's registry is YAML."""
    inputs: dict[str, InputFile] = {}
    for path in map(as_shown, paths) if project else paths:
        if not os.path.exists(path):
            raise OpgenError(f"{path}: no such file or folder")
        is_folder = os.path.isdir(path)
        for file in source_files(path) if is_folder else [path]:
            if not project:
                found = InputFile(file, asked=not is_folder)
            elif is_registry_file(file) or os.path.isdir(file):
                found = InputFile(file, asked=True, in_project=True, namespace=project.namespace)
            else:
                continue
            real = os.path.realpath(file)
            if real not in inputs or not is_folder:
                inputs[real] = found
    return list(inputs.values())
