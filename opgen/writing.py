"""The one way in which opgen writes a user's files: all of them whole, or none at all."""

import os
import signal
import stat
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from opgen.errors import OpgenError

_INTERRUPTS = ("SIGINT", "SIGTERM", "SIGHUP")


def write_files(
    files: Mapping[Path, bytes | None],
    *,
    new: Collection[Path] = (),
    as_read: Mapping[Path, bytes | None] | None = None,
    follow_links: bool = False,
) -> None:
    """Give each file its bytes, or remove it for None. Missing folders are made.

    A failure leaves every file and folder as it was, and an interrupt waits for the end. A path in
    `new` must not exist yet, and one in `as_read` must still have those bytes, or for None be
    absent. A link is replaced, unless `follow_links` says to write through it.
    """

    def require_expected(path: Path) -> None:
        if path in new and os.path.lexists(path):
            raise OpgenError(f"{path} exists already, so nothing was written")
        if as_read and path in as_read and _content(path) != as_read[path]:
            raise OpgenError(f"{path} changed while opgen ran, so nothing was written")

    with _interrupts_deferred(), ExitStack() as undo:
        staged: list[tuple[Path, Path, Path | None]] = []
        for path, data in files.items():
            target = Path(os.path.realpath(path)) if follow_links else path
            with _named(path):
                require_expected(path)
                if _is_read_only(target):
                    raise OpgenError(f"{path} is read-only, so nothing was written")
                staged.append((path, target, None if data is None else _stage(target, data, undo)))
        for path, target, temporary in staged:
            with _named(path):
                require_expected(path)  # Again, since staging many files takes a while.
                _commit(temporary, target, files[path], undo)
        undo.pop_all()


class OutputFile:
    """A file that the user has named for opgen to write, such as a baseline.

    Make it before the work, since it raises at once if the file holds anything but what
    `is_of_kind` accepts. `kind` says that in words.
    """

    def __init__(self, path: Path, kind: str, is_of_kind: Callable[[bytes], bool]) -> None:
        self.path = path
        with _named(path):
            if path.is_dir():
                raise OpgenError(f"cannot write {path}: it is a folder")
            self._is_stream = _is_stream(path)
            if not self._is_stream and _is_read_only(path.resolve()):
                raise OpgenError(f"{path} is read-only, so nothing was written")
            self._found = None if self._is_stream else _content(path)
        if self._found and self.has_content and not is_of_kind(self._found):
            raise OpgenError(f"{path} is not {kind}, so it was left as it is")

    @property
    def has_content(self) -> bool:
        return bool(self._found and self._found.strip())

    def write(self, data: bytes) -> None:
        if self._is_stream:
            with _named(self.path), self.path.open("ab") as stream:
                stream.write(data)
        else:
            write_files({self.path: data}, as_read={self.path: self._found}, follow_links=True)
            self._found = data


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, or stands for a descriptor as `/dev/stdout` does."""
    is_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or path.is_fifo() or path.is_char_device()


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _is_read_only(path: Path) -> bool:
    """A rename would succeed on such a file, or on a device, and lose what the user meant."""
    if path.is_symlink() or not path.exists():
        return False
    return not (path.is_file() and os.access(path, os.W_OK))


def _stage(target: Path, data: bytes, undo: ExitStack) -> Path:
    """Write the bytes to a hidden file beside the target, with the target's mode and owner."""
    for folder in reversed([parent for parent in target.parents if not parent.exists()]):
        folder.mkdir()
        undo.callback(folder.rmdir)
    temporary = target.with_name(f".opgen-{os.urandom(8).hex()}.tmp")
    with temporary.open("xb") as stream:
        undo.callback(temporary.unlink, missing_ok=True)
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if target.is_file():
        old = target.stat()
        if hasattr(os, "chown"):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(temporary, old.st_uid, old.st_gid)
        temporary.chmod(stat.S_IMODE(old.st_mode))
    return temporary


def _commit(temporary: Path | None, target: Path, data: bytes | None, undo: ExitStack) -> None:
    old = _content(target)
    if temporary:
        os.replace(temporary, target)
    else:
        target.unlink(missing_ok=True)
    undo.callback(_restore, target, old, data)


def _restore(target: Path, old: bytes | None, written: bytes | None) -> None:
    if _content(target) != written:  # Someone has saved it since.
        return
    if old is None:
        target.unlink(missing_ok=True)
        return
    with ExitStack() as cleanup:
        os.replace(_stage(target, old, cleanup), target)
        cleanup.pop_all()


@contextmanager
def _named(path: Path) -> Iterator[None]:
    """Report a failure under the file's own name, not the temporary one's."""
    try:
        yield
    except OSError as error:
        raise OpgenError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """A signal mask would not do, since another thread can take the signal for this one."""
    caught: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (getattr(signal, name) for name in _INTERRUPTS if hasattr(signal, name)):
            handlers[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        for number in caught:
            signal.raise_signal(number)
