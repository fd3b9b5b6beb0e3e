"""Reads a host library's symbol table and debug information."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from opgen.emulator.faults import SourceLine
from opgen.emulator.sanitizer.build import WORKING_FOLDER, binutils
from opgen.runtime.cuda.origin import source_line

_PLACE = re.compile(rf"^(?:{WORKING_FOLDER}/)?(.+):([1-9]\d*)", re.MULTILINE)
# How opgen's own code is marked, in the source that goes round a user's.
_GENERATED = re.compile(r"^<opgen>|^<generated|emulator/include/")


@dataclass(frozen=True)
class Variable:
    """A variable of a library. A thread-local one's `offset` counts from the first such."""

    name: str
    offset: int
    size: int
    is_thread_local: bool

    @property
    def is_guard(self) -> bool:
        """Whether it is the compiler's note that a constructor has run."""
        return self.name.startswith(("guard variable for ", "__tls_guard"))


def variables(library: Path) -> list[Variable]:
    found = []
    for row in binutils("nm", "--format=sysv", "--demangle", "--defined-only", library).split("\n"):
        match [column.strip() for column in row.rsplit("|", 6)]:
            case [name, offset, _, "TLS" | "OBJECT" as kind, size, _, _] if size:
                found.append(Variable(name, int(offset, 16), int(size, 16), kind == "TLS"))
    return found


@lru_cache(maxsize=256)
def line_of_call(library: Path, source: str, return_address: int) -> SourceLine | None:
    """The innermost line of the user's that led to a call, or failing that one of opgen's."""
    chain = _PLACE.findall(binutils("addr2line", "-i", "-e", library, hex(return_address - 1)))
    chain.sort(key=lambda place: bool(_GENERATED.search(place[0])))
    return source_line(source, chain[0][0], int(chain[0][1])) if chain else None
