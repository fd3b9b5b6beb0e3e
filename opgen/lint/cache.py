"""Results of earlier runs, each valid for as long as every file that it rests on is unchanged.

A stale "clean" is the worst fault that a cache can have, so any doubt is a miss.
"""

import hashlib
import os
import pickle
import shutil
import stat
import sys
import sysconfig
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from opgen import __version__
from opgen.errors import OpgenError
from opgen.executor.provenance import IMPORTABLE, LIBRARIES, LISTED, UNKNOWN
from opgen.runtime.places import cache_root
from opgen.writing import write_files

VERSION = 1

_DAYS_KEPT = 30
_DIGEST_BYTES = 32
_LARGEST_DIGESTED = 32 << 20
# These differ from one shell or commit hook to the next, and no kernel reads them.
_VOLATILE = ("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "PYTEST_CURRENT_TEST")
_VOLATILE_PREFIXES = ("GIT_", "GITHUB_", "RUNNER_", "CI_", "PRE_COMMIT", "SSH_", "TERM", "TMUX")
_NOT_FILES = ("/proc/", "/sys/", "/memfd:")
_FOLDER_MARKS = (LISTED, IMPORTABLE, LIBRARIES)
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


class Cache:
    """The stored results of earlier runs.

    `options` are all that the run was asked which can change a result. Files under `scratch` are
    the run's own. A file that has changed since the cache was opened may have been loaded as it was
    before, so nothing that rests on it is stored.
    """

    def __init__(self, options: str, scratch: Path) -> None:
        self._folder = cache_root() / f"results-{VERSION}"
        # A compiled kernel is named by a digest of the files that it was made from.
        own = scratch, cache_root() / "compiled-kernels"
        self._ignored = (*_NOT_FILES, *(f"{p}{os.sep}" for o in own for p in (o, o.resolve())))
        self._opened = time.time_ns()
        self._prefix = repr((__version__, sys.version, sys.path, _environment(), options))
        self._signature = cache(_signature)
        self._is_current = cache(self._verify)
        self._pending: dict[Path, bytes | None] = {}

    def get(self, key: str) -> Any:
        """The value under the key, or None if there is none or it is stale."""
        value, manifests = self._read(self._name(key)) or (None, ())
        return value if all(map(self._is_current, manifests)) else None

    def manifest(self, files: Collection[str]) -> str | None:
        """The name of a record of these files as they are now. None if they cannot be trusted."""
        paths = sorted(path for path in files if not (path + os.sep).startswith(self._ignored))
        if UNKNOWN in files or any(map(self._has_changed, paths)):
            return None
        signatures = {path: self._signature(path) for path in paths}
        name = hashlib.sha256(repr(signatures).encode(errors="surrogateescape")).hexdigest()
        self._write(name, signatures)
        return name

    def put(self, values: Mapping[str, Any], manifests: Iterable[str | None]) -> None:
        if None not in (manifests := tuple(manifests)):
            for key, value in values.items():
                self._write(self._name(key), (value, manifests))

    def save(self) -> None:
        """Write the new entries and drop the old. A failure costs only time, so it is ignored."""
        if not self._pending:
            return
        with suppress(OSError, OpgenError):
            oldest = time.time() - _DAYS_KEPT * 24 * 3600
            old = (p for p in self._folder.glob("*") if p.stat().st_mtime < oldest)
            write_files(dict.fromkeys(old) | self._pending)

    def _name(self, key: str) -> str:
        return hashlib.sha256((self._prefix + key).encode(errors="surrogateescape")).hexdigest()

    def _write(self, name: str, value: Any) -> None:
        data = pickle.dumps(value)
        self._pending[self._folder / name] = hashlib.sha256(data).digest() + data

    def _read(self, name: str) -> Any:
        """A stored value, or None if it is missing, damaged or from another build of opgen."""
        with suppress(OSError, ImportError, AttributeError, TypeError, ValueError):
            stored = (self._folder / name).read_bytes()
            if hashlib.sha256(data := stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                return pickle.loads(data)
        return None

    def _verify(self, manifest: str) -> bool:
        signatures = self._read(manifest)
        return signatures is not None and all(
            self._signature(p) == s for p, s in signatures.items()
        )

    def _has_changed(self, path: str) -> bool:
        """Whether the path has changed since the cache was opened.

        For a listing, and for a file that is missing, the time of the folder tells.
        """
        if not path.endswith(_FOLDER_MARKS) and os.path.lexists(path):
            statuses = [os.lstat(path), *([os.stat(path)] if os.path.exists(path) else [])]
            kept = (s for s in statuses if stat.S_ISREG(s.st_mode) or stat.S_ISLNK(s.st_mode))
            return any(status.st_ctime_ns >= self._opened for status in kept)
        with suppress(OSError):
            return os.stat(os.path.dirname(path)).st_ctime_ns >= self._opened
        return False


def _environment() -> list[object]:
    variables = (item for item in os.environ.items() if item[0] not in _VOLATILE)
    compiler = shutil.which(os.environ.get("CXX") or "c++")
    kept = sorted(item for item in variables if not item[0].startswith(_VOLATILE_PREFIXES))
    return [*kept, compiler and os.path.realpath(compiler)]


def _signature(path: str) -> object:
    try:
        if path.endswith(_FOLDER_MARKS):
            return _listing(path)
        return os.path.islink(path) and os.readlink(path), _content(path)
    except OSError as error:  # That a file is missing can matter as much as what it holds.
        return error.errno


def _listing(path: str) -> object:
    folder = os.path.dirname(path) or os.sep
    names = sorted(set(os.listdir(folder)) - {"__pycache__"})
    if path.endswith(LIBRARIES):
        paths = (os.path.join(folder, name) for name in names if ".so" in name)
        return [(each, os.path.islink(each) and os.readlink(each)) for each in paths]
    return list(filter(_is_importable, names)) if path.endswith(IMPORTABLE) else names


def _content(path: str) -> object:
    """A digest of the file. Installed and large ones would take long, so their times stand in."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return stat.S_IFMT(status.st_mode)
    if path.startswith(_INSTALLED) or status.st_size > _LARGEST_DIGESTED:
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _is_importable(name: str) -> bool:
    stem, dot, suffix = name.partition(".")
    is_code = not dot or suffix.endswith(("py", "pth", "so", "pyd"))
    return is_code and stem.isidentifier()
