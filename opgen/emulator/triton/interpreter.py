"""Turns a kernel's IR into closures once, and runs them on many programs at a time."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

from opgen.emulator.faults import NotCoveredError
from opgen.emulator.triton import control, effects, elementwise, reductions, tensors
from opgen.emulator.triton.batch import Batch, ProgramGrid, ProgramMemory
from opgen.emulator.triton.dataflow import Access
from opgen.emulator.triton.elementwise import Compute
from opgen.emulator.triton.ir import BasicBlock, KernelModule, Operation
from opgen.runtime.arrays import Array

_Step = Callable[[Batch], None]

_PURE = elementwise.BUILDERS | tensors.BUILDERS
_CONSTRUCTS = {"tt.elementwise_inline_asm": "inline assembly"}
# The size of a batch's largest value. Below it Python takes the time, and above it cache misses.
_BATCH_ELEMENTS = 1 << 16


class Interpreter:
    """`replacements` say how to compute some of the operations instead."""

    def __init__(
        self,
        module: KernelModule,
        accesses: Sequence[Access],
        replacements: Mapping[Operation, Compute] | None = None,
    ) -> None:
        self._module, self._replacements = module, replacements or {}
        self._accesses = {access.operation: access for access in accesses}
        self._constants: list[Any] = [None] * len(module.values)
        self._function = cache(lambda each: control.function_body(each, self._block))
        with np.errstate(all="ignore"):
            self._entry = self._function(module.entry)
        # Programs that may wait for each other run in turn, as they would on one small GPU.
        self.is_serial = any(access.acquires for access in accesses)
        largest = max((math.prod(value.type.shape) for value in module.values), default=1)
        self._batch_size = 1 if self.is_serial else max(_BATCH_ELEMENTS // largest, 1)

    def run(
        self,
        arguments: Sequence[Array],
        grid: ProgramGrid,
        memory: ProgramMemory,
        ranks: Sequence[int] | None = None,
    ) -> None:
        """Run the programs of these ranks, or else all."""
        count = grid.count if ranks is None else len(ranks)
        with np.errstate(all="ignore"):
            for first in range(0, count, self._batch_size):
                chosen = np.arange(first, min(first + self._batch_size, count))
                if ranks is not None:
                    chosen = np.take(ranks, chosen)
                self._entry(Batch(self._constants.copy(), grid, chosen, memory), *arguments)

    def _block(self, block: BasicBlock) -> control.RunBlock:
        *body, end = block.operations
        translated = [(operation, self._step(operation)) for operation in body]
        dead = _last_uses(block)
        steps = [
            (step, [slot for slot in dead[operation] if self._constants[slot] is None])
            for operation, step in translated
            if step
        ]
        parameters = [value.slot for value in block.parameters]
        results = [value.slot for value in end.operands]

        def run(batch: Batch, passed: Sequence[Array]) -> list[Array]:
            values = batch.values
            for slot, value in zip(parameters, passed, strict=True):
                values[slot] = value
            for step, slots in steps:
                step(batch)
                for slot in slots:
                    values[slot] = None
            return [values[slot] for slot in results]

        return run

    def _step(self, operation: Operation) -> _Step | None:
        """What is not covered matters only if a program gets there."""
        try:
            return self._covered_step(operation)
        except NotCoveredError as error:
            construct = error.construct

        def refuse(batch: Batch) -> None:
            raise NotCoveredError(construct, operation.line)

        return refuse

    def _covered_step(self, operation: Operation) -> _Step | None:
        name = operation.name
        if name in effects.WITHOUT_EFFECT:
            return None
        if operation in self._replacements:
            return _computing(operation, self._replacements[operation])
        if name in _PURE:
            compute = _PURE[name](operation)
            known = [self._constants[value.slot] for value in operation.operands]
            if len(operation.results) > 1 or any(value is None for value in known):
                return _computing(operation, compute)
            self._constants[operation.results[0].slot] = compute(*known)
            return None
        if operation in self._accesses:
            return _performing(operation, effects.accessing(self._accesses[operation]))
        if name in effects.BUILDERS:
            return _performing(operation, effects.BUILDERS[name](operation))
        if name in control.BUILDERS:
            return _performing(operation, control.BUILDERS[name](operation, self._block))
        if name in reductions.BUILDERS:
            region = control.function_body(operation, self._block)
            return _performing(operation, reductions.BUILDERS[name](operation, region))
        if name == "tt.call":
            callee = self._module.functions[operation.text("callee")]
            return _performing(operation, self._function(callee))
        raise NotCoveredError(_CONSTRUCTS.get(name, f"the operation {name}"))


def _computing(operation: Operation, compute: Compute) -> _Step:
    """Most steps have one result and one or two operands, and each call saved there counts."""
    slots = [value.slot for value in operation.operands]
    if len(operation.results) > 1:
        return _performing(operation, lambda batch, *operands: compute(*operands))
    result, first, operands = operation.results[0].slot, slots[0], itemgetter(*slots)

    def unary(batch: Batch) -> None:
        batch.values[result] = compute(batch.values[first])

    def general(batch: Batch) -> None:
        batch.values[result] = compute(*operands(batch.values))

    return unary if len(slots) == 1 else general


def _performing(operation: Operation, perform: effects.Perform) -> _Step:
    operands = [value.slot for value in operation.operands]
    results = [value.slot for value in operation.results]

    def step(batch: Batch) -> None:
        values = batch.values
        given = perform(batch, *[values[slot] for slot in operands])
        if results:
            several = [given] if isinstance(given, np.ndarray) else given
            for slot, value in zip(results, several, strict=True):
                values[slot] = value

    return step


def _last_uses(block: BasicBlock) -> dict[Operation, list[int]]:
    """For each operation, the block's tensors that nothing needs after it."""
    left = Counter({x: x.uses for each in block.operations for x in each.results if x.type.shape})
    dead: dict[Operation, list[int]] = {}
    for operation in block.operations:
        used = [x for inner in operation.walk() for x in inner.operands if x in left]
        left.subtract(used)
        dead[operation] = [value.slot for value in set(used) if not left[value]]
    return dead
