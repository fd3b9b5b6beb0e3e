"""Finds the line of an extension's source that an address in its library belongs to."""

import ctypes
import linecache
import os
import re
from functools import cache
from pathlib import Path

from opgen.emulator.faults import SourceLine
from opgen.emulator.sanitizer.symbols import inlined_calls

_DEEPEST_STACK = 128
_CHEVRONS = re.compile(r"<<\s*<")


class Lines:
    """`files` are the user's. The library's code lies within its file's size from `start`."""

    def __init__(self, library: Path, files: set[Path]) -> None:
        self._library, self._files, self._size = library, files, library.stat().st_size
        self.at = cache(self._at)

    def _at(self, return_address: int) -> SourceLine | None:
        for path, number in inlined_calls(self._library, return_address):
            if Path(os.path.normpath(path)) in self._files:
                return SourceLine.at(os.path.normpath(path), number)
        return None

    def calling_line(self, start: int) -> SourceLine | None:
        """The innermost line on this thread's stack, if the library is loaded at `start`."""
        stack = (ctypes.c_size_t * _DEEPEST_STACK)()
        depth = _c_library().backtrace(stack, len(stack))
        offsets = (address - start for address in stack[:depth])
        return next(
            filter(None, (self.at(each) for each in offsets if 0 < each < self._size)), None
        )


def launching_line(line: SourceLine | None, kernel: str) -> SourceLine | None:
    """The line with `<<<`. The one given ends the launch, or starts a macro that is round it."""
    if not line:
        return None
    texts = linecache.getlines(line.path)
    for number in range(min(line.number, len(texts)), 0, -1):
        if _CHEVRONS.search(texts[number - 1]):
            return SourceLine.at(line.path, number)
        if texts[number - 2].rstrip().endswith((";", "{", "}")):
            break
    depth, is_named = 0, False
    for number, text in enumerate(texts[line.number - 1 :], line.number):
        is_named |= kernel in text
        if is_named and _CHEVRONS.search(text):
            return SourceLine.at(line.path, number)
        depth += text.count("(") - text.count(")")
        if depth <= 0:
            break
    return line


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
