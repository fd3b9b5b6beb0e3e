"""How a reproducer reaches an op of a project in which nothing is generated yet."""

from functools import cache
from pathlib import Path

from opgen.runtime.operator import Operator
from opgen.sources.project import load_project
from opgen.sources.registry import read_registry
from opgen.targets.library import ProjectLibrary


@cache
def load_operator(root: str, name: str) -> Operator:
    """The op of that name, in the project in `root`."""
    project = load_project(Path(root))
    registry = read_registry(project.registry, project)
    ops = {op.name: op for op in (*registry.ops, *registry.derived)}
    return ProjectLibrary(project.root).operator(ops[name])
