"""Learn from a Python kernel's own constants which modes, sizes and dtypes it tells apart."""

import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

Word = int | float | str

_LIBRARIES = ("torch", "numpy", "cupy", "opgen")
_MOST_ITEMS = 32


class KernelReader:
    """Follows a call into Python code that belongs to neither Python nor an array library.

    `objects` are the other globals that this code names, among which may be random generators.
    """

    def __init__(self) -> None:
        modules = [sys.modules[name] for name in _LIBRARIES if name in sys.modules]
        self._foreign = ("<frozen", *(f"{Path(str(m.__file__)).parent}/" for m in modules))
        self._standard = sysconfig.get_path("stdlib")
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
        path = code.co_filename
        if path.startswith(self._foreign) or (
            path.startswith(self._standard) and "-packages" not in path
        ):
            return
        self.found_code = True
        self._read(code)
        for name in code.co_names:
            self._read(frame.f_globals.get(name))
        for name in code.co_freevars:
            self._read(frame.f_locals.get(name))

    def _read(self, value: object, depth: int = 0) -> None:
        if isinstance(value, bool) or value is None or depth > 3:
            return
        if isinstance(value, int | float):
            self._words[int(value) if isinstance(value, int) else float(value)] = None
        elif isinstance(value, str):
            if len(value) <= 40:
                self._words[str(value)] = None
        elif isinstance(value, CodeType):
            self._read(value.co_consts, depth)
        elif isinstance(value, tuple | list | dict | set | frozenset):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
            for item in items[: None if isinstance(value, tuple) and not depth else _MOST_ITEMS]:
                self._read(item, depth + 1)
        else:
            self.objects.append(value)
