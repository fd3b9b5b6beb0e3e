"""What the host run raises when a kernel does something that is wrong on a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from opgen.runtime.cuda.origin import SourceLine


class FaultKind(Enum):
    RACE = auto()
    OUT_OF_BOUNDS_READ = auto()
    OUT_OF_BOUNDS_WRITE = auto()
    UNINITIALIZED_READ = auto()
    MISALIGNED_ACCESS = auto()
    DIVERGENT_BARRIER = auto()
    FAILED_ASSERTION = auto()
    INVALID_LAUNCH = auto()


@dataclass(frozen=True)
class Thread:
    """A thread that took part in a fault: its `threadIdx`, its `blockIdx`, and where it was."""

    index: tuple[int, ...]
    block: tuple[int, ...]
    line: SourceLine | None

    def __str__(self) -> str:
        return f"thread {_spelled(self.index)} of block {_spelled(self.block)}"


class KernelFault(RuntimeError):
    """A fault in a kernel that was run on the host. The launch stops before the faulty access.

    `address` is where the array concerned starts, and `argument` is its name if it is one of the
    op's arguments. The message ends with the lines of CUDA source at which `threads` were.
    """

    def __init__(
        self,
        kind: FaultKind,
        summary: str,
        threads: Sequence[Thread] = (),
        address: int | None = None,
        argument: str | None = None,
    ) -> None:
        super().__init__(kind, summary, threads, address, argument)
        self.kind, self.summary, self.threads = kind, summary, tuple(threads)
        self.address, self.argument = address, argument

    @property
    def lines(self) -> list[SourceLine]:
        return list(dict.fromkeys(thread.line for thread in self.threads if thread.line))

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"{line}: {line.text}" for line in self.lines)])


class LaunchError(KernelFault, ValueError, TypeError):
    """A launch that no device would make, for its sizes or for the types of its arguments."""

    def __init__(self, summary: str) -> None:
        super().__init__(FaultKind.INVALID_LAUNCH, summary)
        self.args = (summary,)


def _spelled(index: tuple[int, ...]) -> str:
    return str(index[0] if len(index) == 1 else index)
