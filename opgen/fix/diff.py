"""A repair as a unified diff, which `git apply` and `patch -p1` take."""

import difflib
import re

from opgen.sources.project import as_shown
from opgen.sources.text import SourceFile

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def unified_diff(before: SourceFile, after: SourceFile) -> str:
    name = as_shown(before.path).as_posix()
    old, new = (_LINE.findall(_with_mark(file)) for file in (before, after))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
    )


def _with_mark(file: SourceFile) -> str:
    is_marked = file.byte_order_mark and file.encoding == "utf-8"
    return f"\ufeff{file.text}" if is_marked else file.text
