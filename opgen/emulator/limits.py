"""The sizes of launch that a device accepts. They are those of compute capability 9.0."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from opgen.emulator.faults import GridLimitError, LaunchError, SourceLine
from opgen.runtime.cuda.program import DEFAULT_SHARED_BYTES

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_SHARED_BYTES = 227 << 10


@dataclass(frozen=True)
class Sizes:
    """A launch's grid and block, each with three dimensions, and its shared memory in bytes."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared: int
    has_opted_in: bool
    attribute: str

    def check_shared(self, kernel: str, static: int) -> None:
        """Raise unless a block has room for `static` bytes of shared variables as well."""
        limit = MAX_SHARED_BYTES if self.has_opted_in else DEFAULT_SHARED_BYTES
        if static + self.dynamic_shared > limit:
            needs = f"{kernel} needs {static + self.dynamic_shared} bytes of shared memory"
            remedy = "" if self.has_opted_in else f" unless `{self.attribute}` is set"
            raise LaunchError(f"{needs}, and a block has at most {limit}{remedy}")


@dataclass(frozen=True)
class Limits:
    """What a kernel has set by `__launch_bounds__` and by the `attribute` for shared memory."""

    threads: int | None
    dynamic_shared: int | None
    attribute: str = "max_dynamic_shared_size_bytes"

    def checked(self, kernel: str, grid: Sequence[int], block: Sequence[int], shared: int) -> Sizes:
        """The sizes of a launch. It raises `LaunchError` if a device would refuse them."""
        has_opted_in, shared = self.dynamic_shared is not None, operator.index(shared)
        sizes = Sizes(_padded(grid), _padded(block), shared, has_opted_in, self.attribute)
        launched, threads = f"{kernel} is launched with", math.prod(sizes.block)
        if threads > min(self.threads or MAX_THREADS, MAX_THREADS):
            limit = f"its `__launch_bounds__` allow {self.threads}"
            limit = limit if self.threads else f"a block has at most {MAX_THREADS}"
            raise LaunchError(f"{launched} {threads} threads in a block, and {limit}")
        check_grid(kernel, sizes.grid)
        for what, given, most in ("block", sizes.block, MAX_BLOCK), ("grid", sizes.grid, MAX_GRID):
            if any(map(operator.gt, given, most)):
                raise LaunchError(f"{launched} a {what} of {given}, and the largest is {most}")
        if shared < 0:
            raise LaunchError(f"{launched} {shared} bytes of shared memory")
        if self.dynamic_shared is not None and shared > self.dynamic_shared:
            limit = f"its `{self.attribute}` is {self.dynamic_shared}"
            raise LaunchError(f"{launched} {shared} bytes of shared memory, and {limit}")
        sizes.check_shared(kernel, 0)
        return sizes


def check_grid(kernel: str, grid: tuple[int, ...], line: SourceLine | None = None) -> None:
    if max(grid[1:]) > MAX_GRID[1]:
        limit = f"the limit in y and z is {MAX_GRID[1]}"
        raise GridLimitError(f"{kernel} is launched with a grid of {grid}, and {limit}", line)


def _padded(sizes: Sequence[int]) -> tuple[int, ...]:
    """The sizes in three dimensions. As in CuPy, one that is missing or 0 becomes 1."""
    return tuple(operator.index(max(1, size)) for size in (*sizes, 1, 1)[:3])
