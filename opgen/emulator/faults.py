"""What a kernel can do wrong on a device, and what the emulator cannot judge.

It imports nothing else of opgen, since the runtime exports `KernelFault`.
"""

import linecache
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self


class FaultKind(Enum):
    RACE = auto()
    OUT_OF_BOUNDS_READ = auto()
    OUT_OF_BOUNDS_WRITE = auto()
    UNINITIALIZED_READ = auto()
    MISALIGNED_ACCESS = auto()
    DIVERGENT_BARRIER = auto()
    FAILED_ASSERTION = auto()
    INVALID_LAUNCH = auto()
    # These stop no launch, so only a journal shows them.
    INDEX_OVERFLOW = auto()
    UNSAFE_AUTOTUNE = auto()
    DEFAULT_STREAM = auto()
    MISSING_DEVICE_GUARD = auto()
    HOST_SYNC = auto()


@dataclass(frozen=True)
class SourceLine:
    """A line of a kernel, or of the code that launches it."""

    path: str
    number: int
    text: str

    @classmethod
    def at(cls, path: str, number: int) -> Self:
        return cls(path, number, linecache.getline(path, number).strip())

    def __str__(self) -> str:
        return f"{self.path}:{self.number}"


@dataclass(frozen=True)
class Thread:
    """A thread that took part in a fault: its `threadIdx`, its `blockIdx`, and where it was.

    A program of a Triton kernel is a whole block, and has no `index`.
    """

    index: tuple[int, ...]
    block: tuple[int, ...]
    line: SourceLine | None

    def __str__(self) -> str:
        if not self.index:
            return f"program {_spelled(self.block)}"
        return f"thread {_spelled(self.index)} of block {_spelled(self.block)}"


class KernelFault(RuntimeError):
    """A fault that the emulator saw. If it is raised, the launch stops before the faulty access.

    `address` is where the array concerned starts, and `argument` is its name if it is one of the
    op's arguments. `line` places a fault that no one thread has, such as a wrong stream. The
    message ends with the lines of source.
    """

    def __init__(
        self,
        kind: FaultKind,
        summary: str,
        threads: Sequence[Thread] = (),
        address: int | None = None,
        argument: str | None = None,
        line: SourceLine | None = None,
    ) -> None:
        super().__init__(kind, summary, tuple(threads), address, argument, line)
        self.kind, self.summary, self.threads = kind, summary, tuple(threads)
        self.address, self.argument, self.line = address, argument, line

    @property
    def lines(self) -> list[SourceLine]:
        places = (*(thread.line for thread in self.threads), self.line)
        return list(dict.fromkeys(filter(None, places)))

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"{line}: {line.text}" for line in self.lines)])


class LaunchError(KernelFault, ValueError, TypeError):
    """A launch that no device would make, for its sizes or for the types of its arguments."""

    def __init__(self, summary: str, line: SourceLine | None = None) -> None:
        super().__init__(FaultKind.INVALID_LAUNCH, summary, line=line)
        self.args = (summary, line)


class GridLimitError(LaunchError):
    """A launch with too many blocks in y or z, where the limit is far lower than in x."""


class UnavailableError(Exception):
    """A kernel cannot be compiled or run here, though it may be sound. The message says why."""


class NotCoveredError(UnavailableError):
    """A kernel uses something that the emulator lacks, such as "inline assembly"."""

    def __init__(self, construct: str, line: SourceLine | None = None) -> None:
        super().__init__(construct, line)
        self.construct, self.line = construct, line

    def __str__(self) -> str:
        place = f", at {self.line}" if self.line else ""
        return f"the emulated device does not cover {self.construct}{place}"


def _spelled(index: tuple[int, ...]) -> str:
    return str(index[0] if len(index) == 1 else index)
