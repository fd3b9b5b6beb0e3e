"""Learn from a Python kernel's own constants which modes, sizes and dtypes it tells apart."""

import dis
import re
import sys
from collections.abc import Callable, Iterator
from enum import EnumType
from inspect import getattr_static
from itertools import pairwise
from types import CodeType, FrameType, ModuleType
from typing import Any

Word = int | float | str

_FOREIGN = sys.stdlib_module_names | {"torch", "numpy", "cupy", "opgen", "sympy"}
_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_MOST_ITEMS = 32


class KernelReader:
    """Follows a call into Python code that belongs to neither Python nor an array library.

    `objects` are the other globals that this code names, among which may be random generators.
    """

    def __init__(self) -> None:
        self._seen: set[CodeType] = set()
        self._words: dict[Word, None] = {}
        self.objects: list[Any] = []
        self.found_code = False

    def follow(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        sys.settrace(self._enter)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(None)

    def take_words(self) -> tuple[Word, ...]:
        words, self._words = tuple(self._words), {}
        return words

    def _enter(self, frame: FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        if code in self._seen:
            return
        self._seen.add(code)
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _FOREIGN:
            return
        self.found_code = True
        for constant in _constants(code):
            self._read(constant)
        named = [frame.f_globals.get(name) for name in code.co_names]
        for value in (*named, *(frame.f_locals.get(name) for name in (*code.co_freevars, "self"))):
            self._read(value)
            for member in _members(value, code.co_names):
                self._read(member)

    def _read(self, value: object, depth: int = 0) -> None:
        if isinstance(value, bool) or value is None or depth > 3:
            return
        if isinstance(value, int | float):
            self._words[int(value) if isinstance(value, int) else float(value)] = None
        elif isinstance(value, str):
            if re.fullmatch(r"\S{1,40}", value):
                self._words[str(value)] = None
        elif isinstance(value, tuple | list | dict | set | frozenset):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
            for item in items[:_MOST_ITEMS]:
                self._read(item, depth + 1)
        else:
            self.objects.append(value)


def _members(value: object, names: tuple[str, ...]) -> list[object]:
    """An enum's values, or those attributes of a class, module or object that the code names."""
    if isinstance(value, EnumType):
        members: list[Any] = list(value)
        return [word for member in members for word in (member.value, member.name)]
    home = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
    if isinstance(value, type):
        home = value.__module__
    if home.partition(".")[0] in _FOREIGN:
        return []
    return [getattr_static(value, name, None) for name in names]


def _constants(code: CodeType) -> Iterator[object]:
    """Those that the code computes with, leaving out the names of keyword arguments."""
    for instruction, following in pairwise(dis.get_instructions(code)):
        if isinstance(instruction.argval, CodeType):
            yield from _constants(instruction.argval)
        elif instruction.opname in _LOADS and following.opname != "CALL_KW":
            yield instruction.argval
