"""Maps lines of CUDA source back to the files in which they were written."""

import inspect
import linecache
import re
from pathlib import Path
from typing import NamedTuple

from opgen.emulator.faults import SourceLine

_LINE_DIRECTIVE = re.compile(r'#line (\d+) "(.*)"')
_OWN_PACKAGES = ("opgen.runtime", "opgen.emulator")


class _Call(NamedTuple):
    file: str
    # Not the absolute path, so that a moved project still finds its kernels compiled.
    shown: str
    line: int


# For source that was put together from pieces: its label, and the calls that put it together.
_ASSEMBLED: dict[str, list[_Call]] = {}


class Origin:
    """Where a piece of CUDA was written: in a Python file, or in a `.cu` file beside it."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        frame = inspect.currentframe()
        while frame:
            module = str(frame.f_globals.get("__name__"))
            if not module.startswith(_OWN_PACKAGES):
                shown = module.replace(".", "/") + ".py"
                self._calls.append(_Call(frame.f_code.co_filename, shown, frame.f_lineno))
                if frame.f_code.co_name == "<module>":
                    break
            elif self._calls:
                break
            frame = frame.f_back

    def marked(self, code: str) -> str:
        """The code after a `#line` directive that says where it is."""
        for call in self._calls:
            lines = linecache.getlines(call.file)
            text, offset = "".join(lines), sum(map(len, lines[: call.line - 1]))
            start = text.find(code, offset) if code in text[offset:] else text.find(code)
            if start >= 0:
                return f'#line {text.count(chr(10), 0, start) + 1} "{call.shown}"\n{code}'
        for call in self._calls if "__global__" in code else ():
            folder = Path(call.file).parent
            for path in sorted((*folder.glob("*.cu"), *folder.glob("*/*.cu"))):
                if path.is_file() and path.read_text("utf-8", "replace") == code:
                    shown = Path(call.shown).parent / path.relative_to(folder)
                    return f'#line 1 "{shown.as_posix()}"\n{code}'
        package = self._calls[0].shown.partition("/")[0]
        own = [call for call in self._calls if call.shown.partition("/")[0] == package]
        label = f"<CUDA source of {own[-1].shown}:{own[-1].line}>"
        _ASSEMBLED[label] = own
        return f'#line 1 "{label}"\n{code}'


def source_line(source: str, path: str, number: int) -> SourceLine:
    """The line that a compiler of `source` calls `path:number`."""
    text = _numbered(source).get((path, number), linecache.getline(path, number)).strip()
    places = [
        (abs(found - call.line), call.shown, found)
        for call in _ASSEMBLED.get(path, ())
        for found, line in enumerate(linecache.getlines(call.file), 1)
        if text and text in line
    ]
    if places:
        _, path, number = min(places)
    return SourceLine(path, number, text)


def _numbered(source: str) -> dict[tuple[str, int], str]:
    lines, path, number = {}, "", 1
    for line in source.split("\n"):
        if directive := _LINE_DIRECTIVE.fullmatch(line):
            path, number = directive[2], int(directive[1])
        else:
            lines[path, number] = line
            number += 1
    return lines
