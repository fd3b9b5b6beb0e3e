"""What `--fix` has made in memory, to be written or shown."""

import difflib
import io
import os
from dataclasses import dataclass, field

from opgen.fix.writing import replace_sources
from opgen.sources.project import as_shown
from opgen.sources.text import SourceFile


@dataclass
class Fixes:
    """Each file before and after, how many findings that repairs, and what was held back."""

    files: list[tuple[SourceFile, SourceFile]] = field(default_factory=list)
    count: int = 0
    refusals: list[str] = field(default_factory=list)

    def write(self) -> None:
        replace_sources(self.files)

    def diff(self) -> bytes:
        """A unified diff, which `git apply` and `patch -p1` take."""
        lines: list[bytes] = []
        for before, after in self.files:
            name = os.fsencode(as_shown(before.path).as_posix())
            old, new = _lines(before), _lines(after)
            lines += difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _lines(file: SourceFile) -> list[bytes]:
    """No tool patches UTF-16, so such a file is shown as text."""
    is_wide = file.encoding.startswith(("utf-16", "utf-32"))
    return io.BytesIO(file.text.encode() if is_wide else file.encode()).readlines()
