"""What `--fix` has made in memory, to be written or shown."""

import difflib
import io
import os
from dataclasses import dataclass, field

from opgen.sources.project import as_shown
from opgen.sources.text import SourceFile
from opgen.writing import write_files


@dataclass
class Fixes:
    """Each file before and after, how many findings that repairs, and what was held back."""

    files: list[tuple[SourceFile, SourceFile]] = field(default_factory=list)
    count: int = 0
    refusals: list[str] = field(default_factory=list)

    def write(self) -> None:
        """Write every file or none, since the forms of one op may be in several."""
        write_files(
            {after.path: after.encode() for _, after in self.files},
            as_read={before.path: before.encode() for before, _ in self.files},
            follow_links=True,
        )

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
    """The file's lines for a diff. No tool patches UTF-16, so that is shown as UTF-8."""
    is_wide = file.encoding.startswith(("utf-16", "utf-32"))
    return io.BytesIO(file.text.encode() if is_wide else file.encode()).readlines()
