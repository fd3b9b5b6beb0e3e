"""A file's text, and places in it."""

from __future__ import annotations

import codecs
import io
import re
import tokenize
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opgen.errors import OpgenError

MAX_FILE_BYTES = 16 * 2**20

LINE_END = re.compile(r"\r\n?|\n")

# UTF-32 comes first, since its little-endian mark begins as UTF-16's does.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A decoded file. `path` is as the user gave it, and `text` keeps its line ends."""

    path: Path
    text: str
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    @property
    def newline(self) -> str:
        first = LINE_END.search(self.text)
        return first[0] if first else "\n"

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def line_start(self, offset: int) -> int:
        return self.line_starts[self.position(offset)[0] - 1]

    def line_end(self, offset: int) -> int:
        """Where the line that holds `offset` ends, before its line break."""
        found = LINE_END.search(self.text, offset)
        return found.start() if found else len(self.text)

    def encode(self) -> bytes:
        return self.byte_order_mark + self.text.encode(self.encoding)


@dataclass(frozen=True, slots=True)
class Span:
    """A range of offsets in a file's text."""

    file: SourceFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]

    def holds(self, other: Span) -> bool:
        return self.file is other.file and self.start <= other.start <= self.end

    def __str__(self) -> str:
        line, column = self.file.position(self.start)
        return f"{self.file.path}:{line}:{column}"


@dataclass(frozen=True, slots=True)
class Literal:
    """A string's value, and where each of its characters stands in a file.

    `offsets` has one more item than `value`, for its end. Quoting, escapes, folding and
    concatenation make it other than a plain range.
    """

    file: SourceFile
    value: str
    offsets: Sequence[int]

    def span(self, start: int = 0, end: int | None = None) -> Span:
        end = len(self.value) if end is None else end
        stop = self.offsets[end - 1] + 1 if end > start else self.offsets[start]
        return Span(self.file, self.offsets[start], stop)


def joined(parts: Sequence[Literal]) -> Literal:
    """Concatenate literals, keeping the place of each character."""
    if len(parts) == 1:
        return parts[0]
    offsets = [offset for part in parts for offset in part.offsets[:-1]]
    value = "".join(part.value for part in parts)
    return Literal(parts[0].file, value, [*offsets, parts[-1].offsets[-1]])


class UnreadableError(Exception):
    """A file, or a part of one, cannot be read."""

    def __init__(self, message: str, span: Span) -> None:
        super().__init__(message)
        self.message, self.span = message, span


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
