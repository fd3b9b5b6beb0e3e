"""YAML as a tree of text with positions. Every scalar stays a string."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from opgen.sources.text import Literal, SourceFile

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")
_ESCAPE_LENGTHS = {"x": 4, "u": 6, "U": 10}


@dataclass(slots=True, eq=False)
class Scalar:
    """A YAML scalar, as text. `style` is its quote or its block indicator, if it has one."""

    start: int
    end: int
    value: str
    style: str | None = None

    @property
    def is_null(self) -> bool:
        return not self.style and self.value in ("", "~", "null", "Null", "NULL")

    def literal(self, file: SourceFile) -> Literal:
        """The value, without the blank end that a block scalar has."""
        value = self.value.rstrip()
        if self.end - self.start == len(value):
            return Literal(file, value, range(self.start, self.end + 1))
        return Literal(file, value, _align(file, self, value))


@dataclass(slots=True, eq=False)
class Items:
    """A YAML sequence. `flow` says that it is written in brackets."""

    start: int
    end: int
    flow: bool
    items: list[Node] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Table:
    """A YAML mapping.

    `last_end` is where the last value of a flow mapping ends, before any comma or comment.
    """

    start: int
    end: int
    flow: bool
    keys: dict[str, Scalar] = field(default_factory=dict)
    values: dict[str, Node] = field(default_factory=dict)
    last_end: int = 0


Node = Scalar | Items | Table


def _align(file: SourceFile, scalar: Scalar, value: str) -> list[int]:
    """Find each character of a quoted, folded or anchored scalar in the text."""
    text, end = file.text, scalar.end
    properties = _PROPERTIES.match(text, scalar.start, end)
    at = properties.end() if properties else scalar.start
    if scalar.style in ("|", ">"):
        at = min(file.line_end(at), end)
    elif scalar.style:
        at += 1
    offsets = []
    for character in value:
        blank = character.isspace()
        while at < end and not (blank and text[at].isspace()):
            continued = scalar.style == '"' and text.startswith(("\\\n", "\\\r"), at)
            if not (continued or text[at].isspace()):
                break
            at += 1
        offsets.append(min(at, end))
        if scalar.style == '"' and text.startswith("\\", at):
            at += _ESCAPE_LENGTHS.get(text[at + 1 : at + 2], 2)
        elif scalar.style == "'" == character:
            at += 2
        elif not blank or text[at : at + 1].isspace():
            at += 1
    return [*offsets, min(at, end)]
