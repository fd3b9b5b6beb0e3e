"""Trace a Python kernel: the branches that a call takes, and the constants in its code."""

import dis
import gc
import re
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from enum import EnumType
from inspect import getattr_static
from itertools import pairwise
from types import CodeType, FrameType, ModuleType
from typing import Any
from zlib import crc32

from opgen.dtypes import DTYPES
from opgen.inputs.dictionary import Constant

# The packages whose code is no part of a kernel.
FOREIGN = {
    *sys.stdlib_module_names,
    "torch",
    "triton",
    "numpy",
    "cupy",
    "opgen",
    "sympy",
    "ml_dtypes",
}

_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_MOST_ITEMS = 32
# A kernel that loops over elements has shown its branches long before it ends.
_MOST_STEPS = 3000

_Hook = Callable[[FrameType, str, object], Any]


class Tracer:
    """Follows calls into Python code that belongs to neither Python nor an array library.

    `objects` are the other globals that this code names, among which may be random generators.
    """

    def __init__(self) -> None:
        self._hooks: dict[CodeType, _Hook | None] = {}
        self._constants: dict[Constant, None] = {}
        self._known: set[tuple[int, int]] = set()
        self._reached: set[tuple[int, int]] = set()
        self._steps = 0
        self.objects: list[Any] = []
        self.found_code = False

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self._steps = 0
        # Python 3.12 reports instructions only if some frame has asked for them beforehand.
        sys._getframe().f_trace_opcodes = True
        previous, was_collecting = sys.gettrace(), gc.isenabled()
        # A collection runs finalizers and callbacks, which would pass for the kernel's code.
        gc.disable()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(previous)
            if was_collecting:
                gc.enable()

    def take(self) -> tuple[tuple[Hashable, ...], tuple[Constant, ...], int]:
        """The new edges, the new constants and the instructions reached, since the last time."""
        taken = tuple(self._reached - self._known), tuple(self._constants), len(self._reached)
        self._known |= self._reached
        self._reached.clear()
        self._constants = {}
        return taken

    def _enter(self, frame: FrameType, event: str, argument: object) -> _Hook | None:
        code = frame.f_code
        if code not in self._hooks:
            is_foreign = str(frame.f_globals.get("__name__")).partition(".")[0] in FOREIGN
            self._hooks[code] = None if is_foreign else self._learn(frame)
        if (hook := self._hooks[code]) and self._steps < _MOST_STEPS:
            frame.f_trace_opcodes, frame.f_trace_lines = True, False
            return hook
        return None

    def _learn(self, frame: FrameType) -> _Hook:
        """Read the constants of a function, and make the hook that records its instructions."""
        code, self.found_code = frame.f_code, True
        for constant in (*_constants(code), *(name for name in code.co_names if name in DTYPES)):
            self._read(constant)
        named = [frame.f_globals.get(name) for name in code.co_names]
        for value in (*named, *(frame.f_locals.get(name) for name in (*code.co_freevars, "self"))):
            for each in (value, *_members(value, code.co_names)):
                self._read(each)
        # The same in every process, unlike the code's hash.
        function, reach = (
            crc32(f"{code.co_qualname}:{code.co_firstlineno}".encode()),
            self._reached.add,
        )

        def step(frame: FrameType, event: str, argument: object) -> _Hook:
            reach((function, frame.f_lasti))
            self._steps += 1
            frame.f_trace_opcodes = self._steps < _MOST_STEPS
            return step

        return step

    def _read(self, value: object, depth: int = 0) -> None:
        if isinstance(value, bool) or value is None or depth > 3:
            return
        if isinstance(value, int | float):
            self._constants[int(value) if isinstance(value, int) else float(value)] = None
        elif isinstance(value, str):
            if re.fullmatch(r"\S{1,40}", value):
                self._constants[str(value)] = None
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
    if home.partition(".")[0] in FOREIGN:
        return []
    return [getattr_static(value, name, None) for name in names]


def _constants(code: CodeType) -> Iterator[object]:
    """Those that the code computes with, leaving out the names of keyword arguments."""
    for instruction, following in pairwise(dis.get_instructions(code)):
        if isinstance(instruction.argval, CodeType):
            yield from _constants(instruction.argval)
        elif instruction.opname in _LOADS and following.opname != "CALL_KW":
            yield instruction.argval
