"""A file's text, and places in it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A decoded file. `path` is as the user gave it."""

    path: Path
    text: str

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


@dataclass(frozen=True, slots=True)
class Span:
    """A range of offsets in a file's text."""

    file: SourceFile
    start: int
    end: int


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
