"""Replace files so that nothing is lost: not on a crash, and not an edit made meanwhile."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from opgen.errors import OpgenError
from opgen.sources.text import SourceFile


def replace_sources(pairs: Sequence[tuple[SourceFile, SourceFile]]) -> None:
    """Write the second text of each pair over the first: to every file, or to none.

    The forms of an op may be in several files, and half a repair is worse than none.
    """
    staged: list[tuple[Path, Path]] = []
    try:
        for before, after in pairs:
            if _current_bytes(before.path) != before.encode():
                raise OpgenError(f"{before.path} changed while opgen ran, so nothing was fixed")
            staged.append(_stage(before.path, after.encode()))
        for temporary, target in staged:
            _commit(temporary, target)
    finally:
        for temporary, _ in staged:
            temporary.unlink(missing_ok=True)


def replace_file(path: Path, data: bytes) -> None:
    _commit(*_stage(path, data))


def _current_bytes(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def _stage(path: Path, data: bytes) -> tuple[Path, Path]:
    """Write beside the file that a link leads to, with that file's mode and owner."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".opgen-{os.urandom(8).hex()}.tmp")
    try:
        old = target.stat() if target.exists() else None
        if old and not (target.is_file() and os.access(target, os.W_OK)):
            raise OpgenError(f"{path} is read-only, so nothing was written")
        with temporary.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            with contextlib.suppress(OSError, AttributeError):  # Only root may give a file away.
                os.chown(temporary, old.st_uid, old.st_gid)
            shutil.copymode(target, temporary)
    except OSError as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise OpgenError(f"cannot write {path}: {error.strerror}") from error
    return temporary, target


def _commit(temporary: Path, target: Path) -> None:
    try:
        os.replace(temporary, target)
    except OSError as error:
        temporary.unlink()
        raise OpgenError(f"cannot write {target}: {error.strerror}") from error
