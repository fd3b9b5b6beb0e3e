"""The calls of earlier runs, with what came of each. A result stands only if they do so again.

No list of files and variables can say what native code depends on. So an entry is found by what is
cheap and sure, and is then put to the test. Any doubt is a miss.
"""

import hashlib
import os
import pickle
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import opgen
from opgen.errors import OpgenError
from opgen.executor import loading
from opgen.executor.execution import Checks, Execution, Executor
from opgen.fuzz.examine import Examination
from opgen.inputs.case import Case
from opgen.runtime.places import cache_root
from opgen.writing import write_files

_DAYS_KEPT = 30
_DIGEST_BYTES = 32
_LARGEST_DIGESTED = 32 << 20
# These differ from one shell or commit hook to the next. A kernel that reads one shows in a replay.
_VOLATILE = ("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "PYTEST_CURRENT_TEST")
_VOLATILE_PREFIXES = ("GIT_", "GITHUB_", "RUNNER_", "CI_", "PRE_COMMIT", "SSH_", "TERM", "TMUX")


class Stored(NamedTuple):
    """`outcome` is a digest of what the examination's corpus did in a new process."""

    examination: Examination
    outcome: bytes
    files: dict[str, object]


class Cache:
    """`options` are all that the run was asked which can change a result, and `given` its files.

    Files under `scratch` are the run's own. A file that has changed since the cache was opened may
    have been loaded as it was before, so nothing that rests on it is stored.
    """

    def __init__(self, options: str, given: Collection[Path], scratch: Path) -> None:
        self._folder = cache_root() / "corpora"
        self._given = {os.path.abspath(path) for path in given}
        self._scratch = f"{scratch}{os.sep}", f"{scratch.resolve()}{os.sep}", "/memfd:"
        self._opened = time.time_ns()
        self._prefix = repr((sys.version, sys.path, _installed(), _environment(), options))

    def get(self, key: str) -> Stored | None:
        """The entry under the key, unless it is missing or damaged, or a file of it has changed."""
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if hashlib.sha256(data := content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                stored: Stored = pickle.loads(data)
                if all(_signature(path) == was for path, was in stored.files.items()):
                    return stored
        return None

    def holds(self, stored: Stored, outcome: bytes, files: set[str]) -> bool:
        """Whether a replay came out as before, and loaded nothing new."""
        return outcome == stored.outcome and self._kept(files) <= stored.files.keys()

    def put(self, key: str, examination: Examination, outcome: bytes, files: set[str]) -> None:
        """A failure costs only time, so it is ignored."""
        paths = self._kept(files)
        # What opgen compiles is named by a digest of its sources.
        built = f"{cache_root()}{os.sep}", f"{cache_root().resolve()}{os.sep}"
        with suppress(OSError, OpgenError):
            statuses = (os.stat(p) for p in paths if not p.startswith(built) and os.path.exists(p))
            if all(status.st_ctime_ns < self._opened for status in statuses):
                data = pickle.dumps(Stored(examination, outcome, {p: _signature(p) for p in paths}))
                write_files({self._path(key): hashlib.sha256(data).digest() + data})

    def drop_old_entries(self) -> None:
        oldest = time.time() - _DAYS_KEPT * 24 * 3600
        with suppress(OSError):
            for path in cache_root().glob("corpora/*"), cache_root().glob("results-*/*"):
                for old in (each for each in path if each.stat().st_mtime < oldest):
                    old.unlink()

    def _kept(self, files: set[str]) -> set[str]:
        own = files | self._given | loading.files()
        return {path for path in own if not path.startswith(self._scratch)}

    def _path(self, key: str) -> Path:
        text = (self._prefix + key).encode(errors="surrogateescape")
        return self._folder / hashlib.sha256(text).hexdigest()


def replay(corpus: Sequence[tuple[Checks, Sequence[Case]]], executor: Executor) -> bytes:
    """A digest of all that these calls do."""
    executions = (each for checks, cases in corpus for each in executor.run(cases, checks))
    return hashlib.sha256(repr([*map(_outcome, executions)]).encode()).digest()


def _outcome(execution: Execution) -> object:
    effects = [seen.effect for seen in execution.observations]
    values = [
        hashlib.sha256(each.tobytes()).digest() for each in (execution.outputs or {}).values()
    ]
    made = execution.written, execution.results, values
    return execution.status, effects, made, sorted(map(repr, execution.edges)), execution.progress


def _environment() -> list[tuple[str, str]]:
    variables = (item for item in os.environ.items() if item[0] not in _VOLATILE)
    return sorted(item for item in variables if not item[0].startswith(_VOLATILE_PREFIXES))


def _installed() -> list[object]:
    """The release of each package, and opgen's own files, which may be a checkout's."""
    releases = (each.name for folder in sys.path for each in Path(folder).glob("*.dist-info"))
    own = Path(opgen.__file__).parent.rglob("*.[pt][yo]*")
    return [sorted(releases), max(p.stat().st_mtime_ns for p in own if p.suffix != ".pyc")]


@cache
def _signature(path: str) -> object:
    """A digest of the file. Installed and large ones would take long, so their times stand in."""
    try:
        status = os.stat(path)
        is_fixed = path.startswith(loading.INSTALLED) or ".so" in path
        if is_fixed or status.st_size > _LARGEST_DIGESTED:
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        return error.errno
