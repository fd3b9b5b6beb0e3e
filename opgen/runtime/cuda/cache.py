"""The cache on disk of what the compilers make."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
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
    name = hashlib.sha256("\0".join([_FORMAT, *key]).encode()).hexdigest()[:32] + suffix
    path = _folder() / name
    if _is_whole(path):
        return path
    with _turn_to_build(path):
        if _is_whole(path):
            return path
        content = build()
        try:
            return _store(path, content)
        except OSError:  # The cache is read-only or full.
            return _store(Path(_temporary_folder().name, name), content)


def content_of(path: Path) -> bytes:
    return path.read_bytes()[:-_DIGEST_BYTES]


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
