"""`opgen init`: a small project that works."""

import os
from importlib.resources import files
from pathlib import Path

from opgen.errors import OpgenError
from opgen.sources.project import as_shown
from opgen.writing import write_files

_SETTINGS = "pyproject.toml"
_FILES = (_SETTINGS, "registry/ops.yaml", "kernels/__init__.py", "kernels/example.py")


def init(folder: Path) -> list[Path]:
    """Write the project, and return its files. An existing pyproject.toml is left as it is."""
    taken = [name for name in _FILES if os.path.lexists(folder / name)]
    for name in taken:
        if name != _SETTINGS:
            raise OpgenError(f"{as_shown(folder / name)} exists already; nothing was written")
    templates = files("opgen") / "templates" / "project"
    texts = {
        folder / name: (templates / f"{name}.txt").read_text("utf-8")
        for name in _FILES
        if name not in taken
    }
    shown = {as_shown(path): text.encode() for path, text in texts.items()}
    write_files(shown, new=shown)
    return list(texts)
