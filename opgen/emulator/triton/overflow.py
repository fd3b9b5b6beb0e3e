"""Proves that 32-bit index arithmetic wraps in a huge launch, by running only its corners.

They run with that arithmetic widened to 64 bits. If a value then exceeds 32, they run again as
written. It is a fault if they touch other memory, and the widened run stayed inside its tensors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product, zip_longest

import numpy as np

from opgen.emulator.faults import FaultKind, KernelFault
from opgen.emulator.triton.batch import Lanes, ProgramGrid, Update
from opgen.emulator.triton.buffers import Reach
from opgen.emulator.triton.dataflow import Access, Dataflow
from opgen.emulator.triton.elementwise import FUNCTIONS, Compute
from opgen.emulator.triton.interpreter import Interpreter
from opgen.emulator.triton.ir import KernelModule, Operation
from opgen.runtime.arrays import Array

# No memory has a larger one. Such a value is a hash, which wraps on purpose.
_LARGEST_OFFSET = 1 << 40


@dataclass(frozen=True)
class _Touch:
    access: Access
    addresses: Array


class _TracedMemory:
    """Notes where each access goes. Stores are dropped, so no page of a huge tensor is made."""

    shortens_loops = True

    def __init__(self, reach: Reach) -> None:
        self.touches: list[_Touch] = []
        self._reach = reach

    def is_contended(self, access: Access) -> bool:
        return False

    def load(self, access: Access, lanes: Lanes) -> Array:
        addresses, dtype = lanes.addresses, access.dtype
        self.store(access, lanes, addresses)
        values = np.zeros(len(addresses), dtype)
        # Only integers become addresses, and each page that is read costs time.
        for buffer in self._reach.candidates(access, addresses) if dtype.kind == "i" else ():
            inside = buffer.spans(addresses, dtype.itemsize)
            if inside.any():
                indices = buffer.storage.indices(addresses[inside], dtype)
                values[inside] = buffer.storage.view(dtype).take(indices)
        return values

    def store(self, access: Access, lanes: Lanes, values: Array) -> None:
        if len(lanes.addresses):
            self.touches.append(_Touch(access, lanes.addresses))

    def update(self, access: Access, lanes: Lanes, update: Update, operands: list[Array]) -> Array:
        return self.load(access, lanes)


class OverflowProbe:
    def __init__(self, module: KernelModule, flow: Dataflow, as_written: Interpreter) -> None:
        self._flow, self._as_written = flow, as_written
        self._wraps: dict[Operation, int] = {}
        replacements = {operation: self._widen(operation) for operation in flow.index_arithmetic}
        self._widened = Interpreter(module, flow.accesses, replacements)

    def fault(
        self, kernel: str, arguments: Sequence[Array], grid: ProgramGrid, reach: Reach
    ) -> KernelFault | None:
        x, y, _ = grid.sizes
        corners = product(*({0, size - 1} for size in grid.sizes))
        for rank in sorted((i + x * (j + y * k) for i, j, k in corners), reverse=True):
            self._wraps.clear()
            meant, made = _TracedMemory(reach), _TracedMemory(reach)
            self._widened.run(arguments, grid, meant, [rank])
            if not self._wraps:
                continue
            self._as_written.run(arguments, grid, made, [rank])
            for right, wrong in zip_longest(meant.touches, made.touches):
                if right is None or not _is_inside(right, reach):
                    break
                if wrong is None or not np.array_equal(right.addresses, wrong.addresses):
                    return self._fault(kernel, grid, rank, right, wrong, reach)
        return None

    def _widen(self, operation: Operation) -> Compute:
        function: Compute = FUNCTIONS.get(operation.name, np.asarray)

        def compute(*operands: Array) -> Array:
            exact = function(*(operand.astype(np.int64) for operand in operands))
            narrow = exact.astype(np.int32)
            if np.abs(exact).max() > _LARGEST_OFFSET:
                return narrow
            if len(wrapped := exact[exact != narrow]):
                self._wraps.setdefault(operation, int(wrapped[0]))
            return exact

        return compute

    def _fault(
        self,
        kernel: str,
        grid: ProgramGrid,
        rank: int,
        right: _Touch,
        wrong: _Touch | None,
        reach: Reach,
    ) -> KernelFault:
        access = right.access
        behind = self._flow.arithmetic_behind(access.operation.operands)
        operation = next((each for each in self._wraps if each in behind), next(iter(self._wraps)))
        buffer = reach.candidates(access, right.addresses)[0]
        effect = f"skips its part of {buffer.name}"
        if wrong and wrong.access is access and not _is_inside(wrong, reach):
            effect = f"{access.action.value} outside {buffer.name}"
        elif wrong and wrong.access is access:
            effect = f"{access.action.value} the wrong elements of {buffer.name}"
        threads = grid.thread(rank, operation.line), grid.thread(rank, access.line)
        summary = f"{threads[0]} of {kernel} computes {self._wraps[operation]} in 32 bits, "
        summary += f"which wraps, and so {effect}"
        return KernelFault(FaultKind.INDEX_OVERFLOW, summary, threads, buffer.address)


def _is_inside(touch: _Touch, reach: Reach) -> bool:
    buffers = reach.candidates(touch.access, touch.addresses)
    inside = [buffer.spans(touch.addresses, touch.access.dtype.itemsize) for buffer in buffers]
    return bool(inside) and bool(np.any(inside, axis=0).all())
