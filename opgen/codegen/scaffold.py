"""`opgen init`: a small project that works, bare or as an installable package."""

import keyword
import os
import re
import sys
from importlib.resources import files
from pathlib import Path

from opgen.codegen.catalogue import Catalogue
from opgen.codegen.generate import stale_files
from opgen.codegen.python import Module
from opgen.codegen.rendering import render
from opgen.codegen.requirement import opgen_source
from opgen.errors import OpgenError
from opgen.sources.project import Project, as_shown
from opgen.sources.reading import InputFile
from opgen.sources.registry import assemble
from opgen.sources.text import SourceFile
from opgen.writing import write_files

_SETTINGS, _REGISTRY = "pyproject.toml", "registry/ops.yaml"
_KERNELS = ("kernels/__init__.py", "kernels/example.py")
# The package would hide a module that it or its test needs, or join one of PyTorch's namespaces.
_TAKEN_NAMES = frozenset(
    {*sys.stdlib_module_names, "cupy", "ml_dtypes", "numpy", "opgen", "pytest", "torch"}
    | {"aten", "c10d", "higher_order", "inductor", "prim", "prims", "quantized"}
)


def init(folder: Path, package: str | None = None) -> list[Path]:
    """Write the project, and return its files. Nothing that exists is replaced."""
    if package is None:
        texts = {folder / name: _starter(name) for name in (_SETTINGS, _REGISTRY, *_KERNELS)}
        optional = [folder / _SETTINGS]
    else:
        texts = _package_files(folder, package)
        optional = [folder / ".gitignore", folder / ".pre-commit-config.yaml"]
    for path in [path for path in texts if os.path.lexists(path)]:
        if path not in optional:
            raise OpgenError(f"{as_shown(path)} exists already; nothing was written")
        del texts[path]
    shown = {as_shown(path): text.encode() for path, text in texts.items()}
    write_files(shown, new=shown)
    return list(texts)


def _package_files(folder: Path, package: str) -> dict[Path, str]:
    """The project with its generated code, so that it can be installed at once."""
    _check_name(package)
    home = folder / "src" / package
    templates = {
        folder / _SETTINGS: "pyproject.toml",
        folder / ".gitignore": "gitignore",
        folder / ".pre-commit-config.yaml": "pre-commit-config.yaml",
        folder / "tests/test_ops.py": "test_ops.py",
        home / "__init__.py": "__init__.py",
        home / "torch_ops.py": "torch_ops.py",
    }
    texts = {
        path: render(f"package/{name}", Module(), package=package, source=opgen_source())
        for path, name in templates.items()
    }
    texts |= {home / "py.typed": "", folder / _REGISTRY: _starter(_REGISTRY)}
    texts |= {home / name: _starter(name) for name in _KERNELS}
    project = Project(folder, (folder / "registry",), home / "kernels", home / "generated", package)
    source = InputFile(folder / _REGISTRY, asked=True, in_project=True, namespace=package)
    registry = assemble([source.parse(SourceFile(source.path, texts[source.path]))], project)
    return texts | {c.path: c.text for c in stale_files(Catalogue(registry), project) if c.text}


def _check_name(package: str) -> None:
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_]*[A-Za-z0-9])?", package):
        raise OpgenError(
            f"`{package}` cannot be a package: use letters, digits and inner underscores, "
            "as in my_ops"
        )
    if keyword.iskeyword(package) or package in _TAKEN_NAMES:
        raise OpgenError(
            f"`{package}` means something else to Python or PyTorch: pick another name"
        )


def _starter(name: str) -> str:
    return (files("opgen") / "templates" / "project" / f"{name}.txt").read_text("utf-8")
