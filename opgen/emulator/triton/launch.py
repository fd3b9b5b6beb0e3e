"""One launch of a compiled kernel, from its arguments to the entries in the journal."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from opgen.emulator import huge, journal
from opgen.emulator.faults import GridLimitError, NotCoveredError
from opgen.emulator.limits import MAX_GRID, check_grid
from opgen.emulator.torch_device import library
from opgen.emulator.torch_device.waits import calling_line
from opgen.emulator.triton import unwritten
from opgen.emulator.triton.batch import ProgramGrid
from opgen.emulator.triton.buffers import Reach
from opgen.emulator.triton.dataflow import Dataflow
from opgen.emulator.triton.interpreter import Interpreter
from opgen.emulator.triton.ir import KernelModule
from opgen.emulator.triton.memory import CheckedMemory, LostError
from opgen.emulator.triton.overflow import OverflowProbe
from opgen.runtime.arrays import Array

# Under any other fill of new memory, such as 0, a written element could pass for an unwritten one.
_TELLING_FILL = 0x7B


class Launcher:
    """While a journal is open, a fault goes there and the program goes on, as it would on a GPU.

    With none open, the launch raises its first fault.
    """

    def __init__(self, name: str, module: KernelModule) -> None:
        self._name, self._module = name, module
        self._flow = Dataflow(module)
        self._interpreter = Interpreter(module, self._flow.accesses)

    @cached_property
    def _probe(self) -> OverflowProbe:
        return OverflowProbe(self._module, self._flow, self._interpreter)

    def launch(self, sizes: Sequence[Any], stream: int, given: Sequence[tuple[str, Any]]) -> None:
        """`given` has a name and a value for each parameter of the IR."""
        x, y, z = map(operator.index, sizes)
        grid, reach = ProgramGrid((x, y, z)), Reach()
        arguments = self._arguments(given, reach)
        if x > MAX_GRID[0]:
            raise OverflowError("signed integer is greater than maximum")
        if min(grid.sizes) <= 0:
            return
        line, device = calling_line(), library.current_device()
        launch = journal.JournalEntry(self._name, grid.sizes, device, stream, line)
        try:
            check_grid(self._name, grid.sizes, line)
            journal.launched(launch, library.current_stream(device), reach.devices)
            if not huge.is_active():
                self._run(arguments, grid, reach)
            elif fault := self._probe.fault(self._name, arguments, grid, reach):
                journal.record(fault)
        except (GridLimitError, NotCoveredError) as error:
            journal.record(error)
            raise

    def _arguments(self, given: Sequence[tuple[str, Any]], reach: Reach) -> list[Array]:
        arguments = []
        pairs = zip(self._module.parameters, given, strict=True)
        for position, (parameter, (name, value)) in enumerate(pairs):
            if parameter.type.is_pointer:
                value = reach.add(position, name, value)
            with np.errstate(over="ignore"):
                arguments.append(np.array([value]).astype(parameter.type.dtype))
        return arguments

    def _run(self, arguments: list[Array], grid: ProgramGrid, reach: Reach) -> None:
        def rerun() -> None:
            with suppress(LostError):
                memory = CheckedMemory(self._name, grid, reach, self._flow.accesses)
                self._interpreter.run(arguments, grid, memory)

        is_telling = journal.is_open() and library.fill_byte() == _TELLING_FILL
        fill = _TELLING_FILL if is_telling else None
        memory = CheckedMemory(self._name, grid, reach, self._flow.accesses, fill, journal.taints())
        is_lost = False
        try:
            self._interpreter.run(arguments, grid, memory)
        except LostError:
            is_lost = True
        finally:
            for store in memory.stores.values():
                journal.stored(store)
            faults = [journal.record(fault) for fault in memory.faults.values()]
        if faults and (is_lost or not journal.is_open()):
            raise faults[0]
        if not faults:
            for taint in unwritten.taints(self._name, memory.unwritten, reach, rerun):
                journal.tainted(taint)
