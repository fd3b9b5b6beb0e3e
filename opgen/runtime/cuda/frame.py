"""What a scalar body can name, and the CUDA source that goes round it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np

from opgen.runtime.arrays import DType
from opgen.runtime.cuda.launch import VECTOR_BYTES
from opgen.runtime.cuda.toolchain import INCLUDE
from opgen.runtime.parameters import Parameter, Result, unused_name

STORED_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float16": "opgen::Half",
    "float32": "float",
    "float64": "double",
}
# How a body sees each kind of number in a schema.
NUMBER_TYPES = {
    "Scalar": "T",
    "float": "Real",
    "int": "long long",
    "SymInt": "long long",
    "bool": "bool",
    "SymBool": "bool",
}
# Words of C++ and of the frame. An argument with such a name gets an underscore after it.
_RESERVED = re.compile(
    "T|Real|Stored|opgen|threadIdx|blockIdx|blockDim|gridDim|warpSize|alignas|alignof|and|asm|auto|"
    "bitand|bitor|bool|break|case|catch|char|class|compl|const|constexpr|continue|decltype|default|"
    "delete|do|double|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|"
    "long|mutable|namespace|new|noexcept|not|nullptr|operator|or|private|protected|public|register|"
    "return|short|signed|sizeof|static|struct|switch|template|this|throw|true|try|typedef|typeid|"
    "typename|union|unsigned|using|virtual|void|volatile|while|xor"
)


class Use(StrEnum):
    READ = "opgen::kRead"
    UPDATE = "opgen::kRead | opgen::kWrite"
    RESULT = "opgen::kWrite"


@dataclass(frozen=True)
class Operand:
    """A tensor, by its name in the body. A result with no `argument` goes to a new array."""

    name: str
    use: Use
    argument: str | None
    optional: bool = False


@dataclass(frozen=True)
class Number:
    name: str
    argument: str
    kind: str
    optional: bool = False


@dataclass(frozen=True)
class Frame:
    """The variables of a body. Those that are written come last among the operands."""

    operands: tuple[Operand, ...]
    numbers: tuple[Number, ...]
    draws: tuple[str, ...]

    @property
    def optionals(self) -> list[Operand | Number]:
        variables: list[Operand | Number] = [*self.operands, *self.numbers]
        return [variable for variable in variables if variable.optional]

    def unknown(self, names: Iterable[str | None]) -> list[str]:
        known = {operand.name for operand in self.operands} | {n.name for n in self.numbers}
        return [name for name in names if name and name not in known]


def frame_of(parameters: Sequence[Parameter], results: Sequence[Result], code: str) -> Frame:
    """Name an op's arguments and results. `code` is the body, without comments.

    A body that assigns `result` serves the plain, in-place and out= forms alike.
    """
    if any(p.is_tensor and p.is_list for p in parameters) or any(
        r.type != "Tensor" for r in results
    ):
        raise TypeError("a pointwise body takes single tensors and numbers, and returns tensors")
    words = set(re.findall(r"\w+", code))
    names = {p.name: _identifier(p.name, parameters) for p in parameters}
    returned = [result.alias for result in results]
    unreturned = [p.name for p in parameters if p.destination and p.name not in returned]
    outputs = [*((r.name, r.alias) for r in results), *(("", name) for name in unreturned)]
    destinations = {p.name for p in parameters if p.destination}
    written = []
    for index, (name, argument) in enumerate(outputs):
        name = _identifier(name or ("result" if len(outputs) == 1 else f"result{index}"), ())
        if argument in destinations and (names[argument] in words or name not in words):
            written.append(Operand(names[argument], Use.RESULT, argument))
        elif argument is None or name in words - {names[argument]} or argument in destinations:
            taken = {names[p.name] for p in parameters if not p.destination}
            written.append(Operand(unused_name(name, taken), Use.RESULT, argument))
    replaced = {operand.argument for operand in written}
    operands = []
    for p in parameters:
        if p.is_tensor and not p.destination:
            use = Use.UPDATE if p.written and p.name not in replaced else Use.READ
            operands.append(Operand(names[p.name], use, p.name, p.type.endswith("?")))
    operands = sorted(operands, key=lambda operand: operand.use is Use.UPDATE) + written
    if not operands or operands[-1].use is Use.READ:
        raise TypeError("a pointwise op must return or write a tensor")
    numbers = [
        Number(names[p.name], p.name, p.element, p.type.endswith("?"))
        for p in parameters
        if p.element in NUMBER_TYPES and not p.is_list
    ]
    draws = [n for n in ("uniform", "normal") if re.search(rf"\b{n}\s*\(\s*\)", code)]
    return Frame(tuple(operands), tuple(numbers), tuple(draws))


def number_dtype(number: Number, dtype: DType) -> DType:
    """How a number is passed when the tensors have `dtype`. This mirrors `opgen::Types`."""
    value = np.dtype("float32") if dtype == "float16" else dtype
    real = value if value.kind == "f" else np.dtype("float64")
    by_type = {"T": value, "Real": real, "long long": np.dtype("int64"), "bool": np.dtype("bool")}
    return by_type[NUMBER_TYPES[number.kind]]


def vector_width(dtype: DType, fixed: Mapping[str, DType]) -> int:
    return VECTOR_BYTES // max(d.itemsize for d in (dtype, *fixed.values()))


def kernel_name(stem: str, dtype: DType, *, contiguous: bool) -> str:
    return f"{stem}_{'contiguous' if contiguous else 'strided'}_{dtype.name}"


def source(
    stem: str, frame: Frame, body: str, dtypes: Sequence[DType], fixed: Mapping[str, DType]
) -> str:
    """A contiguous and a strided kernel for each dtype. `fixed` operands keep their own dtype."""
    lines = [_header(), *_shared_part(frame, body, fixed)]
    for dtype in dtypes:
        declared = _parameters(
            frame, [STORED_TYPES[number_dtype(n, dtype).name] for n in frame.numbers]
        )
        signature = "".join(f", {type_} {name}" for name, type_ in declared.items())
        walks = {
            True: f"opgen::Contiguous<{vector_width(dtype, fixed)}>",
            False: f"opgen::Strided<{len(frame.operands)}>",
        }
        for contiguous, walk in walks.items():
            name = kernel_name(stem, dtype, contiguous=contiguous)
            lines += [
                f'extern "C" __global__ void {name}(const {walk} opgen_walk{signature}) {{',
                f"  Op<{STORED_TYPES[dtype.name]}>::run(opgen_walk, {', '.join(declared)});",
                "}",
            ]
    return "\n".join(lines) + "\n"


def _shared_part(frame: Frame, body: str, fixed: Mapping[str, DType]) -> Iterator[str]:
    declared = _parameters(frame, [NUMBER_TYPES[number.kind] for number in frame.numbers])
    elements, tensors = [], []
    for row, operand in enumerate(frame.operands):
        stored = STORED_TYPES[fixed[operand.name].name] if operand.name in fixed else "Stored"
        value = f"opgen::Types<{stored}>::Value" if operand.name in fixed else "T"
        qualified = f"const {value}" if operand.use is Use.READ else f"{value}&"
        elements.append(f"{qualified} {operand.name}")
        uses = f"{operand.use} | opgen::kOptional" if operand.optional else operand.use
        tensors.append(f"opgen::Operand<{row}, {stored}, {uses}>{{opgen_data{row}}}")
    signature = "".join(f", {type_} const {name}" for name, type_ in declared.items())
    yield "template <class Stored> struct Op {"
    yield "  using T = typename opgen::Types<Stored>::Value;"
    yield "  using Real = typename opgen::Types<Stored>::Real;"
    yield "  template <class Walk>"
    yield f"  static __device__ __forceinline__ void run(const Walk& opgen_walk{signature}) {{"
    yield f"    opgen_walk([&](long long opgen_index, {', '.join(elements)}) -> void {{"
    if frame.draws:
        yield "      opgen::Random<Real> opgen_random{opgen_seed, opgen_index};"
    for name in frame.draws:
        yield f"      auto {name} = [&] {{ return opgen_random.{name}(); }};"
    yield body
    yield '#line 1 "<generated by opgen>"'
    yield f"    }}, {', '.join(tensors)});"
    yield "  }"
    yield "};"


def _parameters(frame: Frame, number_types: Sequence[str]) -> dict[str, str]:
    """The kernel's parameters after the layout, in the order in which a launch passes them."""
    return {
        **{f"opgen_data{row}": "void*" for row in range(len(frame.operands))},
        **{n.name: type_ for n, type_ in zip(frame.numbers, number_types, strict=True)},
        **{f"has_{variable.name}": "bool" for variable in frame.optionals},
        **({"opgen_seed": "const unsigned*"} if frame.draws else {}),
    }


def _identifier(name: str, parameters: Sequence[Parameter]) -> str:
    taken = [parameter.name for parameter in parameters]
    return unused_name(f"{name}_", taken) if _RESERVED.fullmatch(name) else name


@cache
def _header() -> str:
    return '#line 1 "<opgen>/pointwise.cuh"\n' + (INCLUDE / "pointwise.cuh").read_text("utf-8")
