"""The sanitizer's view of one launch: it makes each access, and checks it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opgen.emulator.faults import FaultKind, KernelFault, Thread
from opgen.emulator.journal import Store
from opgen.emulator.triton.batch import Lanes, ProgramGrid, Update
from opgen.emulator.triton.buffers import Buffer, Reach, Storage
from opgen.emulator.triton.dataflow import Access, Action
from opgen.emulator.triton.numbers import bits
from opgen.emulator.triton.races import Conflict, Ordering, Shadow, stamps_of
from opgen.emulator.triton.taint import Taint
from opgen.runtime.arrays import Array

# A kernel that strays this often has lost its way, and may never end.
_MOST_STRAYS = 10_000
_ALL = slice(None)


class BufferLanes(NamedTuple):
    """The lanes of an access that go to one buffer, as indices into its allocation."""

    buffer: Buffer
    chosen: Array | slice
    indices: Array


@dataclass(frozen=True)
class UnwrittenRead:
    """Elements that held the fill of new memory when a program read them, or else a taint."""

    access: Access
    buffer: Buffer
    indices: Array
    thread: Thread
    address: int
    taint: Taint | None


class LostError(Exception):
    """The launch was given up, after faults that have been noted."""


class CheckedMemory:
    """An access outside its tensor is made if it stays in the allocation, as on a GPU.

    `fill` is the byte that marks memory as unwritten, if reads of it are to be noted. So are reads
    of the `taints` that earlier launches left.
    """

    shortens_loops = False

    def __init__(
        self,
        kernel: str,
        grid: ProgramGrid,
        reach: Reach,
        accesses: Sequence[Access],
        fill: int | None = None,
        taints: Sequence[Taint] = (),
    ) -> None:
        self.faults: dict[tuple[FaultKind, Buffer | None], KernelFault] = {}
        self.stores: dict[Buffer, Store] = {}
        self.unwritten: list[UnwrittenRead] = []
        self._kernel, self._grid, self._reach, self._accesses = kernel, grid, reach, accesses
        self._fill, self._strays = fill, 0
        self._taints = [x for x in taints if x.start in reach.storages and x.is_intact()]
        self._shadows: dict[Storage, tuple[Shadow, int]] = {}
        self._ordering = Ordering() if any(access.acquires for access in accesses) else None
        writing = [access for access in accesses if access.action is not Action.READ]
        self._writes_anywhere = any(access.roots is None for access in writing)
        self._written = {x.storage for access in writing for x in reach.candidates(access)}

    def is_contended(self, access: Access) -> bool:
        return access.roots is None or any(
            self._is_tracked(buffer.storage) for buffer in self._reach.candidates(access)
        )

    def load(self, access: Access, lanes: Lanes) -> Array:
        self._acquire(access, lanes)
        values = np.zeros(len(lanes.addresses), access.dtype)
        for part in self._parts(access, lanes):
            found = self._read(access, lanes, part)
            storage = part.buffer.storage
            if self._is_tracked(storage) and not access.acquires:
                is_changed = None
                if storage.original is not None:
                    original = storage.typed(storage.original, access.dtype).take(part.indices)
                    is_changed = bits(original) != bits(found)
                self._visit(access, lanes, part, is_changed)
            if part.chosen is _ALL:
                return found
            values[part.chosen] = found
        return values

    def store(self, access: Access, lanes: Lanes, values: Array) -> None:
        for part in self._parts(access, lanes):
            memory, new = self._writable(access, lanes, part), values[part.chosen]
            if not self._is_tracked(part.buffer.storage):
                memory[part.indices] = new
                continue
            shadow, cells, own = self._visit(
                access, lanes, part, bits(memory.take(part.indices)) != bits(new)
            )
            memory[part.indices] = new
            is_lost = bits(memory.take(part.indices)) != bits(new)
            if is_lost.any():
                self._race(access, lanes, part, shadow.overwriter(cells, own, is_lost))
        # Some kernels raise a flag or free a lock with a plain store.
        if len(values) == 1:
            self._release(lanes)

    def update(self, access: Access, lanes: Lanes, update: Update, operands: list[Array]) -> Array:
        self._acquire(access, lanes)
        found = np.zeros(len(lanes.addresses), access.dtype)
        for part in self._parts(access, lanes):
            memory, mine = self._writable(access, lanes, part), [x[part.chosen] for x in operands]
            is_blind = access.operation.name == "tt.atomic_store"
            before = memory.take(part.indices) if is_blind else self._read(access, lanes, part)
            if isinstance(update, np.ufunc) and not access.acquires:
                update.at(memory, part.indices, *mine)
            else:
                found[part.chosen] = _in_turn(memory, part.indices, update, mine)
            if self._is_tracked(part.buffer.storage):
                self._visit(access, lanes, part, bits(before) != bits(memory.take(part.indices)))
        self._release(lanes)
        return found

    def _is_tracked(self, storage: Storage) -> bool:
        return self._grid.count > 1 and (self._writes_anywhere or storage in self._written)

    def _acquire(self, access: Access, lanes: Lanes) -> None:
        if self._ordering and access.acquires and len(lanes.addresses):
            self._ordering.acquire(int(lanes.ranks[0]), lanes.addresses)

    def _release(self, lanes: Lanes) -> None:
        if self._ordering and len(lanes.addresses):
            self._ordering.release(int(lanes.ranks[0]), lanes.addresses)

    def _parts(self, access: Access, lanes: Lanes) -> Iterator[BufferLanes]:
        addresses, dtype = lanes.addresses, access.dtype
        if not len(addresses):
            return
        left = None
        if access.is_cast and (remainders := addresses % dtype.itemsize).any():
            left = remainders == 0
            self._misaligned(access, lanes, int(left.argmin()))
        candidates = self._reach.candidates(access, addresses)
        for buffer in candidates if left is None else ():
            if buffer.holds_all(addresses, dtype.itemsize):
                yield BufferLanes(buffer, _ALL, buffer.storage.indices(addresses, dtype))
                return
        if left is None:
            left = np.ones(len(addresses), bool)
        shares = []
        for buffer in candidates:
            shares.append(left & buffer.holds(addresses, dtype.itemsize))
            left &= ~shares[-1]
        if left.any():
            self._strayed(access, lanes, int(left.argmax()), candidates)
        for buffer, share in zip(candidates, shares, strict=True):
            strays = left & buffer.storage.holds(addresses, dtype.itemsize)
            left &= ~strays
            if (chosen := share | strays).any():
                yield BufferLanes(buffer, chosen, buffer.storage.indices(addresses[chosen], dtype))

    def _read(self, access: Access, lanes: Lanes, part: BufferLanes) -> Array:
        dtype, storage = access.dtype, part.buffer.storage
        values = storage.view(dtype).take(part.indices)

        def note(chosen: Array, taint: Taint | None = None) -> None:
            if chosen.any():
                place = self._lane(access, lanes, part, int(chosen.argmax()))
                read = UnwrittenRead(access, part.buffer, part.indices[chosen], *place, taint)
                self.unwritten.append(read)

        # A real value of a narrow type equals the fill too often.
        if self._fill is not None and dtype.itemsize > (2 if dtype.kind == "i" else 1):
            note(bits(values) == int.from_bytes([self._fill] * dtype.itemsize))
        for taint in self._taints:
            if taint.start == storage.start:
                starts = part.indices * dtype.itemsize
                note(
                    taint.offsets.take(taint.offsets.searchsorted(starts), mode="clip") == starts,
                    taint,
                )
        return values

    def _writable(self, access: Access, lanes: Lanes, part: BufferLanes) -> Array:
        buffer, addresses = part.buffer, lanes.addresses[part.chosen]
        if buffer.storage.original is None:
            buffer.storage.original = buffer.storage.bytes.copy()
        first, last = int(addresses.min()), int(addresses.max()) + access.dtype.itemsize - 1
        known = self.stores.get(buffer) or Store(first, last, self._kernel, access.line)
        first, last = min(first, known.first), max(last, known.last)
        self.stores[buffer] = Store(first, last, self._kernel, known.line)
        return buffer.storage.view(access.dtype)

    def _visit(
        self, access: Access, lanes: Lanes, part: BufferLanes, matters: Array | None
    ) -> tuple[Shadow, Array, Array]:
        storage = part.buffer.storage
        if storage not in self._shadows:
            width = min(x.dtype.itemsize for x in self._accesses if self._reach.may(x, storage))
            self._shadows[storage] = Shadow(storage.size // width + 1, self._ordering), width
        shadow, width = self._shadows[storage]
        # A wider access is known by its first cell.
        ratio = access.dtype.itemsize // width
        cells = part.indices if ratio == 1 else part.indices * ratio
        own = stamps_of(access, lanes.ranks[part.chosen])
        self._race(access, lanes, part, shadow.visit(access.action, cells, own, matters))
        return shadow, cells, own

    def _lane(
        self, access: Access, lanes: Lanes, part: BufferLanes, lane: int
    ) -> tuple[Thread, int]:
        thread = self._grid.thread(lanes.ranks[part.chosen][lane], access.line)
        return thread, int(lanes.addresses[part.chosen][lane])

    def _race(
        self, access: Access, lanes: Lanes, part: BufferLanes, conflict: Conflict | None
    ) -> None:
        if conflict is None:
            return
        thread, address = self._lane(access, lanes, part, conflict.lane)
        theirs = self._accesses[conflict.access]
        other = self._grid.thread(conflict.rank, theirs.line)
        what = f"{access.action.value} {part.buffer.inside(address)} while {other} "
        what += f"{theirs.action.value} it, and programs run in any order"
        self._note(FaultKind.RACE, part.buffer, what, thread, other)

    def _strayed(self, access: Access, lanes: Lanes, lane: int, near: Sequence[Buffer]) -> None:
        address = int(lanes.addresses[lane])
        buffer = min(near, key=lambda each: each.distance(address), default=None)
        where = buffer.outside(address) if buffer else "memory outside every tensor"
        is_read = access.action is Action.READ
        kind = FaultKind.OUT_OF_BOUNDS_READ if is_read else FaultKind.OUT_OF_BOUNDS_WRITE
        thread = self._grid.thread(lanes.ranks[lane], access.line)
        self._note(kind, buffer, f"{access.action.value} {where}", thread)
        self._strays += 1
        if self._strays > _MOST_STRAYS:
            raise LostError

    def _misaligned(self, access: Access, lanes: Lanes, lane: int) -> None:
        address, width = int(lanes.addresses[lane]), access.dtype.itemsize
        near = self._reach.candidates(access, lanes.addresses)
        buffer = min(near, key=lambda each: each.distance(address), default=None)
        where = buffer.inside(address) if buffer else "a place"
        what = f"{access.action.value} {width} bytes at {where}"
        what += f", whose address is {address % width} past a multiple of that"
        thread = self._grid.thread(lanes.ranks[lane], access.line)
        self._note(FaultKind.MISALIGNED_ACCESS, buffer, what, thread)

    def _note(self, kind: FaultKind, buffer: Buffer | None, what: str, *threads: Thread) -> None:
        summary, address = f"{threads[0]} of {self._kernel} {what}", buffer and buffer.address
        self.faults.setdefault((kind, buffer), KernelFault(kind, summary, threads, address or None))


def _in_turn(memory: Array, indices: Array, update: Update, operands: list[Array]) -> Array:
    """Apply an atomic lane by lane where lanes share an element, and give what each found."""
    found, pending = np.empty(len(indices), memory.dtype), np.arange(len(indices))
    while len(pending):
        places, firsts = np.unique(indices[pending], return_index=True)
        now = pending[firsts]
        found[now] = memory[places]
        memory[places] = update(found[now], *(operand[now] for operand in operands))
        pending = np.delete(pending, firsts)
    return found
