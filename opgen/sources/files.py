"""The files in a folder that may declare ops."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

YAML_SUFFIXES = frozenset({".yaml", ".yml"})
PYTHON_SUFFIXES = frozenset({".py"})
CPP_SUFFIXES = frozenset(
    {".cpp", ".cc", ".cxx", ".c++", ".cu", ".hip", ".mu", ".mm", ".sycl"}
    | {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl"}
)
_SUFFIXES = YAML_SUFFIXES | PYTHON_SUFFIXES | CPP_SUFFIXES

# A repository's own configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false")
_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def source_files(folder: Path) -> list[Path]:
    """In a fixed order, without what git ignores, hidden folders and installed packages."""

    @cache
    def is_foreign(inner: str) -> bool:
        if not inner:
            return False
        parent, name = os.path.split(inner)
        return is_foreign(parent) or _is_foreign(folder / parent, name)

    names = _listed_by_git(folder)
    found: list[Path] = []
    for name in sorted(set(_walk(folder) if names is None else names)):
        if is_foreign(os.path.dirname(name)) or os.path.basename(name).startswith("."):
            continue
        if name.endswith("/"):  # A repository inside this one, which has its own ignore files.
            found += source_files(folder / name)
        elif os.path.splitext(name)[1] in _SUFFIXES and os.path.isfile(folder / name):
            found.append(folder / name)
    return found


def _is_foreign(parent: Path, name: str) -> bool:
    if name.startswith(".") or name in ("node_modules", "site-packages", "__pycache__"):
        return True
    return any(os.path.exists(parent / name / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _walk(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _is_foreign(Path(parent), name)]
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in files)


def _listed_by_git(folder: Path) -> list[str] | None:
    real = folder.resolve()
    if any(os.path.exists(parent / ".git") for parent in (real, *real.parents)):
        # An ignored folder lists nothing, yet the user has asked for it.
        return _git(folder, *_LIST) or None
    if not os.path.isfile(folder / ".gitignore"):
        return None
    import tempfile

    with tempfile.TemporaryDirectory() as empty:  # An unpacked archive still says what to ignore.
        _git(Path(empty), "init", "--bare", "--template=")
        return _git(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST)


def _git(folder: Path, *arguments: str) -> list[str] | None:
    import subprocess

    # Inside a hook these point at the repository being committed to, which may be another.
    located = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {key: value for key, value in os.environ.items() if key not in located}
    try:
        done = subprocess.run(
            [*_GIT, *arguments], cwd=folder, env=environment, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
