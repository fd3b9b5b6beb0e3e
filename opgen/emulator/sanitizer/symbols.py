"""Reads a host library's symbol table and debug information."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from opgen.emulator.faults import SourceLine
from opgen.emulator.memory import Allocation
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
    section: str

    def allocation(self, start: int, is_shared: bool) -> Allocation:
        name = self.name.rpartition("::")[2]
        label = f"shared `{name}`" if is_shared else f"`{name}`"
        return Allocation(start, self.size, label, is_shared=is_shared, owner=self.name)

    @property
    def is_opgens(self) -> bool:
        """Whether it is the sanitizer's. A function's static variable is a kernel's to use."""
        return self.name.startswith("opgen_") and ")::" not in self.name

    @property
    def is_guard(self) -> bool:
        """Whether it is the compiler's note that a constructor has run."""
        return self.name.startswith(("guard variable for ", "__tls_guard"))


def variables(library: Path) -> list[Variable]:
    found = []
    for row in binutils("nm", "--format=sysv", "--demangle", "--defined-only", library).split("\n"):
        match [column.strip() for column in row.rsplit("|", 6)]:
            case [name, offset, _, "TLS" | "OBJECT" as kind, size, _, section] if size:
                found.append(Variable(name, int(offset, 16), int(size, 16), kind == "TLS", section))
    return found


def inlined_calls(library: Path, return_address: int) -> list[tuple[str, int]]:
    """The file and line of a call, and of each inlined call that led to it, innermost first."""
    found = binutils("addr2line", "-i", "-e", library, hex(return_address - 1))
    return [(path, int(number)) for path, number in _PLACE.findall(found)]


@lru_cache(maxsize=256)
def line_of_call(library: Path, source: str, return_address: int) -> SourceLine | None:
    """The innermost line of the user's that led to a call, or failing that one of opgen's."""
    chain = inlined_calls(library, return_address)
    chain.sort(key=lambda place: bool(_GENERATED.search(place[0])))
    return source_line(source, *chain[0]) if chain else None
