"""What a terminal needs: colour, progress, and text that cannot steer it."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

# Controls, line separators, and the marks that reverse the direction of text.
_UNSAFE = ((0, 0x08), (0x0B, 0x1F), (0x7F, 0x9F), (0x2028, 0x202E), (0x2066, 0x2069))
_CONTROLS = {code: "\ufffd" for first, last in _UNSAFE for code in range(first, last + 1)}
_STYLES = {"error": "1;31", "warning": "1;33", "margin": "1;34", "strong": "1", "good": "1;32"}
_REDRAW_SECONDS = 0.1


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)


def paint(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def inert(text: str) -> str:
    """The text with each control character, but tab and line feed, replaced by one mark."""
    return text.translate(_CONTROLS)


@contextmanager
def progress_line() -> Iterator[Callable[[int, int], None] | None]:
    """A function that shows `done` of `total` ops on standard error, if that is a terminal."""
    if not _is_terminal(sys.stderr):
        yield None
        return
    drawn = 0.0

    def draw(done: int, total: int) -> None:
        nonlocal drawn
        if done == total or time.monotonic() - drawn >= _REDRAW_SECONDS:
            drawn = time.monotonic()
            print(f"\rrunning kernels: {done:,} of {total:,} ops\x1b[K", end="", file=sys.stderr)
            sys.stderr.flush()

    try:
        yield draw
    finally:
        if drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"
