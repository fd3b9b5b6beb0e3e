"""A file's text, and places in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A decoded file. `path` is as the user gave it, and `text` keeps its line ends.

    `extension` is the name of the extension into which it is built, if that is known.
    """

    path: Path
    text: str
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    extension: str = ""

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, LINE_END.finditer(self.text))]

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
