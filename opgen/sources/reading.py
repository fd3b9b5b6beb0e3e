"""From the paths that a user gives to the contents of each file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from opgen.errors import OpgenError
from opgen.sources.contents import Contents, Problem
from opgen.sources.files import CPP_SUFFIXES, PYTHON_SUFFIXES, source_files
from opgen.sources.project import Project, as_shown, is_registry_file
from opgen.sources.text import SourceFile, UnreadableError, read_file
from opgen.sources.yaml.reader import declares_ops, read_yaml


@dataclass(frozen=True)
class Input:
    """A file to read. `asked`: it is meant to declare ops, and was not just found in a folder.

    `namespace` is for the ops whose file gives them none.
    """

    path: Path
    asked: bool
    in_project: bool = False
    namespace: str = ""

    def read(self) -> Contents:
        try:
            return self.parse(read_file(self.path))
        except UnreadableError as error:
            contents = Contents(error.span.file)
            if self.asked and self.path.suffix not in CPP_SUFFIXES | PYTHON_SUFFIXES:
                contents.problems.append(Problem("invalid-yaml", error.message, error.span))
            else:
                contents.skipped = error.message
            return contents
        except OpgenError as error:  # One locked file should not end the reading of a repository.
            if self.asked:
                raise
            return Contents(SourceFile(self.path, ""), skipped=str(error).rpartition(": ")[2])

    def parse(self, file: SourceFile) -> Contents:
        if self.path.suffix in CPP_SUFFIXES:
            from opgen.sources.cpp.reader import read_cpp

            return read_cpp(file, self.namespace)
        if self.path.suffix in PYTHON_SUFFIXES:
            from opgen.sources.python.reader import read_python

            return read_python(file, self.namespace)
        if not (self.asked or declares_ops(file)):
            return Contents(file)
        return read_yaml(file, self.namespace, in_project=self.in_project, asked=self.asked)


def list_inputs(paths: Iterable[Path], project: Project | None = None) -> list[Input]:
    """Each file once, however many paths and links lead to it. A project's registry is YAML."""
    inputs: dict[str, Input] = {}
    for path in map(as_shown, paths) if project else paths:
        if not os.path.exists(path):
            raise OpgenError(f"{path}: no such file or folder")
        is_folder = os.path.isdir(path)
        for file in source_files(path) if is_folder else [path]:
            if not project:
                found = Input(file, asked=not is_folder)
            elif is_registry_file(file):
                found = Input(file, asked=True, in_project=True, namespace=project.namespace)
            else:
                continue
            real = os.path.realpath(file)
            if real not in inputs or not is_folder:
                inputs[real] = found
    return list(inputs.values())
