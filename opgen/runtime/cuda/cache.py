"""The cache on disk of what the compilers make."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from opgen.runtime.places import cache_root, scratch_folder

# Each file ends with the digest of the rest, which loaders and linkers pass over.
_FORMAT = "with digest"
_DIGEST_BYTES = hashlib.sha256().digest_size

_temporary_folder = cache(scratch_folder)


def cached(key: Sequence[str], suffix: str, build: Callable[[], bytes]) -> Path:
    """The file for `key`, which is built if it is absent, cut short or damaged."""
    path = _folder() / (_name(key) + suffix)
    if _is_whole(path):
        return path
    with _turn_to_build(path):
        if _is_whole(path):
            return path
        return _store_somewhere(path, build())


def cached_with_inputs(
    key: Sequence[str], suffix: str, build: Callable[[], tuple[bytes, Iterable[str]]]
) -> Path:
    """As `cached`, for a build that also gives the files it read. A change to one outdates it."""
    with _turn_to_build(_index(key)):
        if path := up_to_date(key, suffix):
            return path
        started = time.time()
        content, read = build()
        inputs = sorted(read)
        _store_somewhere(_index(key), json.dumps(inputs).encode())
        versions = list(map(_version, inputs))
        if any(os.path.exists(each) and os.path.getctime(each) > started for each in inputs):
            versions.append("edited during the build")
        return _store_somewhere(_folder() / (_name([*key, *versions]) + suffix), content)


def up_to_date(key: Sequence[str], suffix: str) -> Path | None:
    """The file that `cached_with_inputs` would give without a build."""
    path = _folder() / (_name([*key, *map(_version, inputs_of(key))]) + suffix)
    return path if _is_whole(path) else None


def inputs_of(key: Sequence[str]) -> list[str]:
    """The files that the last build for `key` read."""
    return json.loads(content_of(_index(key))) if _is_whole(_index(key)) else []


def folder_for(key: Sequence[str], suffix: str) -> Path:
    """Where `cached_folder` puts it."""
    return _folder() / (_name(key) + suffix)


def cached_folder(key: Sequence[str], suffix: str, fill: Callable[[Path], None]) -> Path:
    """The folder for `key`, for files that a compiler finds by name or that are too big to hash."""
    folder = folder_for(key, suffix)
    with _turn_to_build(folder):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=folder.parent, suffix=".tmp") as parent:
                draft = Path(parent, "draft")
                draft.mkdir()
                fill(draft)
                draft.rename(folder)
    return folder


def content_of(path: Path) -> bytes:
    return path.read_bytes()[:-_DIGEST_BYTES]


def _name(key: Sequence[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join([_FORMAT, *key]))).hexdigest()[:32]


def _index(key: Sequence[str]) -> Path:
    return _folder() / f"{_name(key)}.inputs"


def _version(path: str) -> str:
    try:
        return f"{path} {hashlib.sha256(Path(path).read_bytes()).hexdigest()}"
    except OSError:
        return f"{path} is absent"


@contextmanager
def _turn_to_build(path: Path) -> Iterator[None]:
    """Wait for a process that is building the same file. Without a lock, both build it."""
    lock = path.with_suffix(".lock")
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            fcntl.flock(stack.enter_context(lock.open("w")), fcntl.LOCK_EX)
            stack.callback(lock.unlink, missing_ok=True)
        yield


def _is_whole(path: Path) -> bool:
    try:
        stored = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(stored[:-_DIGEST_BYTES]).digest() == stored[-_DIGEST_BYTES:]


def _store_somewhere(path: Path, content: bytes) -> Path:
    try:
        return _store(path, content)
    except OSError:  # The cache is read-only or full.
        return _store(Path(_temporary_folder().name, path.name), content)


def _store(path: Path, content: bytes) -> Path:
    """Write by renaming, since other processes may be building or running the same file."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(content + hashlib.sha256(content).digest())
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return path


def _folder() -> Path:
    folder = cache_root() / "compiled-kernels"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else Path(_temporary_folder().name)
