"""The files in a folder that may declare ops."""

import os
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from opgen.sources.git import git, repository_root

YAML_SUFFIXES = frozenset({".yaml", ".yml"})
PYTHON_SUFFIXES = frozenset({".py"})
HEADER_SUFFIXES = frozenset({".h", ".hh", ".hpp", ".hxx", ".cuh", ".muh", ".inc", ".inl", ".ipp"})
CPP_SUFFIXES = HEADER_SUFFIXES.union(
    {".cpp", ".cc", ".cxx", ".c++", ".cu", ".hip", ".mu", ".mm", ".sycl"}
)
_SUFFIXES = YAML_SUFFIXES | PYTHON_SUFFIXES | CPP_SUFFIXES

_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def suffix_of(path: Path | str) -> str:
    """The suffix in lower case, since `OPS.CPP` is C++ too."""
    return os.path.splitext(path)[1].lower()


def is_source(path: Path | str) -> bool:
    return suffix_of(path) in _SUFFIXES


def source_files(folder: Path) -> list[Path]:
    """List the files in a fixed order, without what git ignores, hidden folders and packages.

    A file or a folder that cannot be opened is listed too, so that reading it says why.
    """
    found: list[Path] = []
    pending, seen = [folder], {os.path.realpath(folder)}
    while pending:
        for path, is_folder in _entries(pending.pop(0)):
            if not is_folder:
                found.append(path)
            elif (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                # A link to a folder above would bring in all that lies beside this one.
                if not folder.resolve().is_relative_to(real):
                    pending.append(path)
    return found


def _entries(folder: Path) -> Iterator[tuple[Path, bool]]:
    """The files, and the folders that need a listing of their own: links and repositories."""

    @cache
    def is_foreign(inner: str) -> bool:
        if not inner:
            return False
        parent, name = os.path.split(inner)
        return is_foreign(parent) or _is_foreign(folder / parent, name)

    for name in sorted(set(_listed_by_git(folder) or _walk(folder))):
        if is_foreign(os.path.dirname(name)) or os.path.basename(name).startswith("."):
            continue
        path = os.path.join(folder, name)
        if name.endswith("/") or not name:
            yield Path(path), os.access(path, os.R_OK | os.X_OK)
        elif is_source(name) and _is_file_or_closed(path):
            yield Path(path), False
        elif os.path.islink(path) and os.path.isdir(path) and not is_foreign(name):
            yield Path(path), True


def _is_file_or_closed(path: str) -> bool:
    """Whether this is a regular file, or cannot be examined.

    git also lists a file that was deleted. Opening a pipe or a device could block.
    """
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return os.path.islink(path)
    except OSError:
        return True


def _is_foreign(parent: Path, name: str) -> bool:
    """Whether a folder holds other people's code or tools' files, such as a virtual environment."""
    if name.startswith(".") or name in ("node_modules", "site-packages", "__pycache__"):
        return True
    return any(os.path.exists(parent / name / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _walk(folder: Path) -> Iterator[str]:
    """The files and the links. A folder that cannot be listed comes with a slash at its end."""
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not _is_foreign(Path(parent), name)]
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        inner = os.path.relpath(parent, folder)
        yield from (os.path.normpath(os.path.join(inner, name)) for name in files + links)
    for error in errors:
        inner = os.path.relpath(error.filename, folder)
        yield "" if inner == os.curdir else f"{inner}/"


def _listed_by_git(folder: Path) -> list[str]:
    """The files that git does not ignore: none outside a repository, or in an ignored folder."""
    if repository_root(folder):
        return _list(folder)
    if not os.path.isfile(folder / ".gitignore"):
        return []
    import tempfile

    with tempfile.TemporaryDirectory() as empty:  # An unpacked archive still says what to ignore.
        git(Path(empty), "init", "--bare", "--template=")
        return _list(folder, f"--git-dir={empty}", "--work-tree=.")


def _list(folder: Path, *options: str) -> list[str]:
    done = git(folder, *options, *_LIST)
    if not done or done.returncode:
        return []
    names = [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
    if done.stderr:  # git only warns of a folder that it cannot open.
        names += (name for name in _walk(folder) if name.endswith("/"))
    return names
