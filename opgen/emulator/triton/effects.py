"""The operations that need more than their operands: the program's id, or memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgen.emulator import journal
from opgen.emulator.faults import FaultKind, KernelFault, NotCoveredError
from opgen.emulator.triton.batch import Batch, Lanes, Update, along_programs
from opgen.emulator.triton.dataflow import Access, Action
from opgen.emulator.triton.ir import Operation
from opgen.emulator.triton.numbers import as_unsigned, bits
from opgen.runtime.arrays import Array

# It takes the batch, and then the operands.
Perform = Callable[..., Any]

WAITING = "a program that waits for a later one, or for ever"


def _exchange(held: Array, value: Array) -> Array:
    return value


def _compare_and_swap(held: Array, expected: Array, value: Array) -> Array:
    return np.where(bits(held) == bits(expected), value, held)


# By `RMWOp`, which counts from 1.
_UPDATES: tuple[Update, ...] = (
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.add, np.add, np.maximum, np.minimum),
    *(as_unsigned(np.maximum), as_unsigned(np.minimum), _exchange),
)


def _lanes(batch: Batch, access: Access, pointers: Array, mask: Array | None) -> Lanes:
    if batch.active is not None:
        active = along_programs(batch.active, pointers)
        mask = active if mask is None else mask & active
    count = len(batch.ranks)
    if access.action is Action.READ and not batch.memory.is_contended(access):
        count = len(pointers) if mask is None else max(len(pointers), len(mask))
    if mask is not None and mask.all():
        mask = None
    return Lanes(batch.ranks, (count, *access.operation.operands[0].type.shape), pointers, mask)


def _load(access: Access) -> Perform:
    def load(batch: Batch, pointers: Array, mask: Any = None, other: Any = None) -> Array:
        if other is not None and len(other) > len(pointers):
            pointers = pointers.repeat(len(other), axis=0)
        lanes = _lanes(batch, access, pointers, mask)
        return lanes.place(batch.memory.load(access, lanes), 0 if other is None else other)

    return load


def _store(access: Access) -> Perform:
    def store(batch: Batch, pointers: Array, values: Array, mask: Any = None) -> None:
        lanes = _lanes(batch, access, pointers, mask)
        batch.memory.store(access, lanes, lanes.pick(values))

    return store


def _atomic(access: Access) -> Perform:
    operation = access.operation
    update: Update = _exchange
    count = 1
    if operation.name == "tt.atomic_cas":
        update, count = _compare_and_swap, 2
    elif operation.name == "tt.atomic_rmw":
        update = _UPDATES[operation.integer("atomic_rmw_op") - 1]

    def atomic(batch: Batch, pointers: Array, *rest: Array) -> Array:
        lanes = _lanes(batch, access, pointers, rest[count] if len(rest) > count else None)
        operands = [lanes.pick(operand) for operand in rest[:count]]
        return lanes.place(batch.memory.update(access, lanes, update, operands))

    return atomic


def _poll(access: Access) -> Perform:
    load = _load(access)

    def poll(batch: Batch, pointers: Array, expected: Array, timeout: Any = None) -> Array:
        arrived: Array = load(batch, pointers) == expected
        if timeout is None and not arrived.all():
            raise NotCoveredError(WAITING, access.line)
        return arrived

    return poll


def accessing(access: Access) -> Perform:
    if access.operation.name == "tt.atomic_poll":
        return _poll(access)
    return {Action.READ: _load, Action.WRITE: _store, Action.UPDATE: _atomic}[access.action](access)


def _program_id(operation: Operation) -> Perform:
    axis = operation.integer("axis")
    return lambda batch: batch.grid.ids(batch.ranks, axis)


def _program_count(operation: Operation) -> Perform:
    axis = operation.integer("axis")
    return lambda batch: np.array([batch.grid.sizes[axis]], np.int32)


def _assertion(operation: Operation) -> Perform:
    def check(batch: Batch, condition: Array) -> None:
        holds: Any = condition.reshape(len(condition), -1).all(axis=1)
        failed = batch.among_active(~holds)
        if failed.any() and not batch.memory.shortens_loops:
            thread = batch.grid.thread(batch.ranks[failed.argmax()], operation.line)
            summary = f"{thread} fails an assertion: {operation.text('message')}"
            raise journal.record(KernelFault(FaultKind.FAILED_ASSERTION, summary, [thread]))

    return check


BUILDERS: dict[str, Callable[[Operation], Perform]] = {
    "tt.get_program_id": _program_id,
    "tt.get_num_programs": _program_count,
    "tt.assert": _assertion,
}
# The threads of a program run as one here, and launches run in turn.
WITHOUT_EFFECT = (
    *("gpu.barrier", "ttg.barrier", "ttg.local_barrier", "llvm.intr.assume", "tt.print"),
    *("tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents"),
)
