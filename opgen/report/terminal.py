"""What a terminal needs: colour, progress, and text that cannot steer it."""

import os
import time
from collections.abc import Callable
from math import ceil
from typing import Self, TextIO

# Controls, line separators, and the marks that reverse the direction of text.
_UNSAFE = ((0, 0x08), (0x0B, 0x1F), (0x7F, 0x9F), (0x2028, 0x202E), (0x2066, 0x2069))
_CONTROLS = {code: "\ufffd" for first, last in _UNSAFE for code in range(first, last + 1)}
_STYLES = {"error": "1;31", "warning": "1;33", "margin": "1;34", "strong": "1", "good": "1;32"}
_REDRAW_SECONDS = 0.1
_FIRST_LOG_SECONDS, _LOG_SECONDS = 10, 30


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)


def paint(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def inert(text: str) -> str:
    """The text with each control character, but tab and line feed, replaced by one mark."""
    return text.translate(_CONTROLS)


class ProgressLine:
    """Shows how many ops are done, and the time left.

    On a terminal it redraws one line. In a log it adds a line now and then, once a run is long.
    """

    def __init__(self, stream: TextIO, now: Callable[[], float] = time.monotonic) -> None:
        self._stream, self._now = stream, now
        self._is_terminal = _is_terminal(stream)
        self._due = now() + (0 if self._is_terminal else _FIRST_LOG_SECONDS)
        self._is_drawn = False
        self._first_done_at, self._round = now(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=self._stream, flush=True)

    def __call__(self, done: int, total: int) -> None:
        now = self._now()
        if done == 1:  # What came before was mostly the loading of libraries.
            self._first_done_at, self._round = now, self._round + 1
        if now < self._due and not (self._is_terminal and done == total):
            return
        further = f", round {self._round}" if self._round > 1 else ""
        line = f"running kernels{further}: {done:,} of {total:,} ops"
        if 1 < done < total:
            left = (now - self._first_done_at) / (done - 1) * (total - done)
            line += f", about {_duration(left)} left"
        if self._is_terminal:
            self._is_drawn, self._due = True, now + _REDRAW_SECONDS
            print(f"\r{line}\x1b[K", end="", file=self._stream, flush=True)
        else:
            self._due = now + _LOG_SECONDS
            print(f"opgen: {line}", file=self._stream, flush=True)


def _duration(seconds: float) -> str:
    return f"{ceil(seconds)} s" if seconds < 100 else f"{round(seconds / 60)} min"


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"
