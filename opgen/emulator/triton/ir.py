"""Triton's IR as a tree of operations, read from the generic form in which MLIR prints it."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from opgen.emulator.faults import NotCoveredError, SourceLine
from opgen.runtime.dtypes import DType, as_dtype

# Integers have no sign in the IR. Each operation says how it reads them.
_DTYPES = {
    "i1": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
}
_STRING = r'"(?:\\.|[^"\\])*"'
_OPERATION = re.compile(r'(?:(%[^=]*) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_ATTRIBUTE = re.compile(rf"(\w+) = ({_STRING}|@{_STRING}|\w+<[^>]*>|[^,}} ]+)")
_RESULTS = re.compile(r".* -> (.*?) loc\((.*)\)")
_TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?(!?[\w.]+)[^,]*(?:, \d+>+)?")
_PARAMETER = re.compile(r"(%[^\s:]+): (.*?) loc\(")
_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_PLACE = re.compile(rf"({_STRING}):(\d+)|(#loc\d*)")


@dataclass(frozen=True)
class ValueType:
    """A scalar or a tensor, of numbers or of pointers to `element`."""

    shape: tuple[int, ...]
    element: str
    is_pointer: bool

    @property
    def dtype(self) -> DType:
        """How NumPy holds the value. A pointer is its address."""
        return np.dtype(np.int64) if self.is_pointer else self.pointee

    @property
    def pointee(self) -> DType:
        if self.element not in _DTYPES:
            raise NotCoveredError(f"the type {self.element}")
        return as_dtype(_DTYPES[self.element])


@dataclass(eq=False)
class Value:
    """A result or a parameter. `slot` is its place among the values of a running kernel."""

    slot: int
    type: ValueType
    uses: int = 0


@dataclass(eq=False)
class BasicBlock:
    label: str
    parameters: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Value]
    attributes: dict[str, str]
    successors: list[str]
    results: list[Value] = field(default_factory=list)
    regions: list[list[BasicBlock]] = field(default_factory=list)
    line: SourceLine | None = None

    @property
    def type(self) -> ValueType:
        return self.results[0].type

    def integer(self, name: str) -> int:
        return int(self.attributes[name])

    def integers(self, name: str) -> list[int]:
        return [int(item) for item in re.findall(r" (\d+)", self.attributes[name])]

    def flag(self, name: str) -> bool:
        return self.attributes.get(name) == "true"

    def text(self, name: str) -> str:
        return _unquoted(self.attributes[name].removeprefix("@"))

    def walk(self) -> Iterator[Operation]:
        """This operation, and all that are nested in it."""
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()


@dataclass(eq=False)
class KernelModule:
    """A kernel, and the functions that it calls without inlining them."""

    entry: Operation
    functions: dict[str, Operation]
    values: list[Value]

    @property
    def parameters(self) -> list[Value]:
        return self.entry.regions[0][0].parameters

    def walk(self) -> Iterator[Operation]:
        for function in self.functions.values():
            yield from function.walk()


def parse(text: str, library: str) -> KernelModule:
    """Read a module. Code that was inlined from the folder `library` gets its caller's line."""
    parser = _IRParser(text, library)
    functions = {function.text("sym_name"): function for function in parser.functions()}
    entry = next(f for f in functions.values() if f.attributes.get("sym_visibility") != '"private"')
    return KernelModule(entry, functions, parser.values)


class _IRParser:
    def __init__(self, text: str, library: str) -> None:
        self.values: list[Value] = []
        self._library = library
        self._aliases: dict[str, str] = dict(_ALIAS.findall(text))
        self._lines = (line.strip() for line in text.split("\n") if line[:1] not in ("#", ""))
        self._scope: ChainMap[str, Value] = ChainMap()
        self._line_at = cache(self._find_line)

    def functions(self) -> list[Operation]:
        return self._operation(next(self._lines)).regions[0][0].operations

    def _operation(self, line: str) -> Operation:
        head = _OPERATION.fullmatch(line)
        assert head, line
        names, name, operands, successors, rest = head.groups("")
        used = [self._scope[each] for each in operands.replace(",", "").split()]
        for value in used:
            value.uses += 1
        attributes = dict(_ATTRIBUTE.findall(rest))
        operation = Operation(name, used, attributes, successors.replace(",", "").split())
        while rest.endswith("{"):
            region, rest = self._region()
            operation.regions.append(region)
        tail = _RESULTS.fullmatch(rest)
        assert tail, rest
        types = [match[0] for match in _TYPE.finditer(tail[1])]
        operation.results = list(map(self._define, _result_names(names), types))
        operation.line = self._line_at(tail[2])
        return operation

    def _region(self) -> tuple[list[BasicBlock], str]:
        """The blocks of a region, and the line that closes it."""
        self._scope = self._scope.new_child()
        blocks: list[BasicBlock] = []
        while not (line := next(self._lines)).startswith("}"):
            if line.startswith("^"):
                parameters = [self._define(*each) for each in _PARAMETER.findall(line)]
                blocks.append(BasicBlock(re.split("[(:]", line)[0], parameters))
                continue
            if not blocks:
                blocks.append(BasicBlock("^bb0"))
            blocks[-1].operations.append(self._operation(line))
        self._scope = self._scope.parents
        return blocks, line

    def _define(self, name: str, spelled_type: str) -> Value:
        self._scope[name] = value = Value(len(self.values), _value_type(spelled_type))
        self.values.append(value)
        return value

    def _find_line(self, location: str) -> SourceLine | None:
        """The innermost place in the user's code. A call site names the callee first."""
        for path, number, alias in _PLACE.findall(location):
            if alias:
                if line := self._line_at(self._aliases[alias]):
                    return line
            elif not _unquoted(path).startswith(self._library):
                return SourceLine.at(_unquoted(path), int(number))
        return None


def _result_names(spelled: str) -> Iterator[str]:
    for group in spelled.replace(",", "").split():
        name, _, count = group.partition(":")
        if count:
            yield from (f"{name}#{index}" for index in range(int(count)))
        else:
            yield name


@cache
def _value_type(spelled: str) -> ValueType:
    match = _TYPE.match(spelled)
    assert match, spelled
    sizes, pointer, element = match.groups("")
    return ValueType(tuple(map(int, sizes.split("x")[:-1])), element, bool(pointer))


def _unquoted(spelled: str) -> str:
    """MLIR writes a byte that is not printable ASCII as a backslash and two hex digits."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else b"\\"

    raw = re.sub(rb"\\(?:\\|([0-9A-F]{2}))", byte, spelled.strip('"').encode())
    return raw.decode(errors="replace")
