"""Read a file's bytes, and decode them so that they can be written back unchanged."""

import codecs
import io
import re
import tokenize
from pathlib import Path

from opgen.errors import OpgenError
from opgen.sources.text import SourceFile, Span, UnreadableError

MAX_FILE_BYTES = 16 * 2**20
# UTF-32 comes first, since its little-endian mark begins as UTF-16's does.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class CannotOpenError(OpgenError):
    """A file cannot be opened or read, as when permission is denied."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"cannot read {path}: {reason}")
        self.reason = reason


def read_python_file(path: Path) -> SourceFile:
    """Decode a Python file as the interpreter does, by its `# coding:` line or else as UTF-8."""
    data = _read_bytes(path)
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return SourceFile(path, data.decode(encoding), encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        message = f"Python cannot decode it ({error}); save it as UTF-8"
        raise UnreadableError(message, Span(SourceFile(path, ""), 0, 0)) from error


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CannotOpenError(path, error.strerror or str(error)) from error
    if len(data) > MAX_FILE_BYTES:
        message = f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB"
        raise UnreadableError(message, Span(SourceFile(path, ""), 0, 0))
    return data


def read_file(path: Path) -> SourceFile:
    """Decode a file so that `encode` gives its bytes back. What is not Unicode is Latin-1."""
    data = _read_bytes(path)
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding, body = _MARKS.get(mark) or _unmarked_encoding(data), data[len(mark) :]
    try:
        return SourceFile(path, body.decode(encoding), encoding, mark)
    except UnicodeDecodeError:
        return SourceFile(path, body.decode("latin-1"), "latin-1", mark)


def _unmarked_encoding(data: bytes) -> str:
    """The encoding of a file that has no byte order mark.

    A source file begins with ASCII, which UTF-16 pads with zeros.
    """
    if re.match(rb"[^\0]\0[^\0]\0", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"\0[^\0]\0[^\0]", data) else "utf-8"
