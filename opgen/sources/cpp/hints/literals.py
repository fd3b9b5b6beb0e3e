"""The constants of C++: numbers, dtypes, enumerators, and named constants outside functions."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from opgen.sources.cpp.program import CppProgram
from opgen.sources.cpp.syntax.preprocessor import CppSource
from opgen.sources.hints.model import Constant

_TABLES = tomllib.loads(files(__package__).joinpath("dtypes.toml").read_text("utf-8"))
_DTYPES = {word: dtype for dtype, words in _TABLES["spellings"].items() for word in words.split()}
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|\d{1,19})[uUlL]*")
_FLOAT = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fF]?")
_ENUM = re.compile(r"enum\s+(?:class\s+|struct\s+)?(\w*)[^;{}()]{0,80}\{([^{}]*)\}")
_DEFINITION = re.compile(r"const(?:expr)?\b[^;(){}=]{0,120}?\b(\w+)\s*(?:=|(?=\{))([^;]{1,2000});")


def literal(text: str) -> Constant | None:
    if text.startswith('"'):
        return text[1:-1]
    if found := _INTEGER.fullmatch(text.replace("'", "")):
        return int(found[1], 16 if found[1][1:2] in ("x", "X") else 10)
    return float(found[1]) if (found := _FLOAT.fullmatch(text)) else None


def dtype_named(name: str) -> str | None:
    return _DTYPES.get(name) or _DTYPES.get(name.removeprefix("k"))


def dtypes_in(name: str) -> list[str]:
    """The dtypes that a name such as `AT_DISPATCH_FLOATING_TYPES_AND_HALF` stands for."""
    words = name.upper().replace("REDUCED_FLOATING", "REDUCED").split("_")
    return [dtype for word in words for dtype in _TABLES["groups"].get(word, "").split()]


class Globals:
    """The enumerations and constants that a file can see."""

    def __init__(self, program: CppProgram) -> None:
        self.program = program
        self.values = cache(self._values)
        self._defined = cache(_defined)

    def _values(self, name: str, source: CppSource) -> list[Constant]:
        """A constant's value, an enumeration's values, or the strings in a table.

        An enumerator is also known as `Enum::item`.
        """
        visible = sorted(self.program.visible(source), key=lambda s: (s is not source, s.base))
        return next(filter(None, (self._defined(each).get(name) for each in visible)), [])


def _defined(source: CppSource) -> dict[str, list[Constant]]:
    defined: dict[str, list[Constant]] = {}
    for found in _DEFINITION.finditer(source.code):
        strings = re.findall(r'"(\w+)"', source.text[found.start(2) : found.end(2)])
        number = _signed(found[2].strip(" \n{}"))
        defined[found[1]] = strings if number is None else [number]
    for found in _ENUM.finditer(source.code):
        value, values = -1, defined.setdefault(found[1], [])
        for name, _, given in (item.partition("=") for item in found[2].split(",") if item.strip()):
            number = _signed(given.strip())
            value = number if isinstance(number, int) else value + 1
            defined[name.strip()] = defined[f"{found[1]}::{name.strip()}"] = [value]
            values.append(value)
    return defined


def _signed(text: str) -> int | float | None:
    number = literal(text.removeprefix("-"))
    if number is None or isinstance(number, str):
        return None
    return -number if text.startswith("-") else number
