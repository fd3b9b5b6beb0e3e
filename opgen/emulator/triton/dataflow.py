"""What can be told from a kernel's IR alone: where each pointer and each offset comes from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import chain

from opgen.emulator.faults import SourceLine
from opgen.emulator.triton.ir import KernelModule, Operation, Value
from opgen.runtime.dtypes import DType

_Flow = tuple[Sequence[Value], Sequence[Value]]


class Action(Enum):
    READ = "reads"
    WRITE = "writes"
    UPDATE = "atomically updates"


ACTIONS = {
    "tt.load": Action.READ,
    "tt.atomic_load": Action.READ,
    "tt.atomic_poll": Action.READ,
    "tt.store": Action.WRITE,
    "tt.atomic_store": Action.UPDATE,
    "tt.atomic_rmw": Action.UPDATE,
    "tt.atomic_cas": Action.UPDATE,
}
_MAY_WRAP = ("arith.addi", "arith.subi", "arith.muli", "arith.shli", "arith.trunci")
# Hashes and random numbers wrap on purpose, and these are their mark.
_MIXES_BITS = ("arith.xori", "tt.mulhiui", "tt.bitcast", "arith.bitcast")


@dataclass(frozen=True, eq=False)
class Access:
    """A load, a store or an atomic.

    `roots` are the positions of the parameters from which its pointer may derive. It is None for
    a pointer that was made from an integer. `acquires` says that the program may be waiting here
    for what another has done.
    """

    number: int
    operation: Operation
    action: Action
    dtype: DType
    roots: tuple[int, ...] | None
    is_cast: bool
    acquires: bool

    @property
    def line(self) -> SourceLine | None:
        return self.operation.line


class Dataflow:
    def __init__(self, module: KernelModule) -> None:
        self._module = module
        self._definitions: dict[Value, Operation] = {}
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        for operation in module.walk():
            self._definitions.update(dict.fromkeys(operation.results, operation))
            for targets, sources in chain(self._flows(operation), _jumps(operation)):
                for target, source in zip(targets, sources, strict=False):
                    self._sources[target].append(source)
        accessing = (operation for operation in module.walk() if operation.name in ACTIONS)
        self.accesses = [self._access(*each) for each in enumerate(accessing)]

    @cached_property
    def index_arithmetic(self) -> set[Operation]:
        """The 32-bit arithmetic that decides an address, a mask, a branch or a loop's length."""
        deciding: list[Value] = []
        for operation in self._module.walk():
            if operation.name in ACTIONS:
                masks = [value for value in operation.operands if value.type.element == "i1"]
                deciding += [operation.operands[0], *masks]
            elif operation.name == "scf.for":
                deciding += operation.operands[:3]
            elif operation.name in ("scf.if", "scf.condition", "cf.cond_br"):
                deciding.append(operation.operands[0])
        return self.arithmetic_behind(deciding)

    def arithmetic_behind(self, values: Iterable[Value]) -> set[Operation]:
        def is_index(value: Value) -> bool:
            if value.type.is_pointer or value.type.element == "i1":
                return True
            return value.type.element[0] == "i" and self._name(value) not in _MIXES_BITS

        return {
            self._definitions[value]
            for value in self._behind(values, is_index)
            if self._name(value) in _MAY_WRAP and value.type.element == "i32"
        }

    def _name(self, value: Value) -> str:
        return self._definitions[value].name if value in self._definitions else ""

    def _behind(self, values: Iterable[Value], follows: Callable[[Value], bool]) -> set[Value]:
        found, pending = set(), list(values)
        while pending:
            value = pending.pop()
            if value not in found and follows(value):
                found.add(value)
                pending += self._sources[value]
        return found

    def _access(self, number: int, operation: Operation) -> Access:
        pointer, action = operation.operands[0], ACTIONS[operation.name]
        pointers = self._behind([pointer], lambda value: value.type.is_pointer)
        names = set(map(self._name, pointers))
        is_loose = not names.isdisjoint({"tt.int_to_ptr", *ACTIONS})
        roots = tuple(at for at, value in enumerate(self._module.parameters) if value in pointers)
        if operation.name.startswith("tt.atomic"):
            is_used = any(result.uses for result in operation.results)
            acquires = is_used or operation.name == "tt.atomic_poll"
        else:
            acquires = operation.flag("isVolatile")
        is_cast = is_loose or "tt.bitcast" in names
        dtype = pointer.type.pointee
        return Access(
            number, operation, action, dtype, None if is_loose else roots, is_cast, acquires
        )

    def _flows(self, operation: Operation) -> Iterator[_Flow]:
        """Pairs of lists, in which each value of the first may be made from that of the second."""
        operands, results = operation.operands, operation.results
        blocks = [region[0] for region in operation.regions if region]
        yielded = [block.operations[-1].operands for block in blocks]
        match operation.name:
            case "scf.for":
                yield blocks[0].parameters[:1], operands[:1]
                for sources in operands[3:], yielded[0]:
                    yield blocks[0].parameters[1:], sources
                    yield results, sources
            case "scf.if":
                yield from ((results, sources) for sources in yielded)
            case "scf.while":
                yield blocks[0].parameters, operands
                yield blocks[0].parameters, yielded[1]
                yield blocks[1].parameters, yielded[0][1:]
                yield results, yielded[0][1:]
            case "tt.call":
                callee = self._module.functions[operation.text("callee")]
                yield callee.regions[0][0].parameters, operands
                yield from ((results, x.operands) for x in callee.walk() if x.name == "tt.return")
            case name if name not in ACTIONS:
                yield from ((results, [operand] * len(results)) for operand in operands)


def _jumps(operation: Operation) -> Iterator[_Flow]:
    """What the blocks of this operation's regions pass to each other."""
    for region in operation.regions:
        parameters = {block.label: block.parameters for block in region}
        for block in region:
            if block.operations and block.operations[-1].successors:
                for label, passed in branches(block.operations[-1]):
                    yield parameters[label], passed


def branches(operation: Operation) -> list[tuple[str, list[Value]]]:
    """The label of each block to which a branch may go, with the values that it passes."""
    if operation.name == "cf.br":
        return [(operation.successors[0], operation.operands)]
    split = 1 + operation.integers("operandSegmentSizes")[1]
    passed = operation.operands[1:split], operation.operands[split:]
    return list(zip(operation.successors, passed, strict=True))
