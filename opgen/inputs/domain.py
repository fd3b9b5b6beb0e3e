"""The values that the arguments of one op can be given."""

from dataclasses import dataclass
from functools import cached_property

from opgen.dtypes import COMMON_DTYPES, NUMBERED_DTYPES, SYNONYMS
from opgen.inputs.case import SOURCE, Case, TensorSpec, Token, Value, specs_in
from opgen.schema.model import Argument, Schema, Symbol, innermost
from opgen.schema.vocabulary import SYMBOLS

INTEGERS = ("int", "SymInt", "DeviceIndex")
REALS = ("float", "Scalar", "complex", "Any")
BOOLEANS = ("bool", "SymBool")
# The type of a Python object that cannot be made up. Its default is an expression.
OPAQUE = "object"
TOKENS = {
    "Layout": ("strided", "sparse_coo", "sparse_csr"),
    "MemoryFormat": ("contiguous_format", "preserve_format", "channels_last"),
    "QScheme": ("per_tensor_affine",),
}


@dataclass(frozen=True)
class Domain:
    """A schema, with what its library can make.

    `layouts` are those that the op has kernels for, and `buildable` all that the library has.
    `constants` are the types, such as `Generator`, of which it can spell a value. `fitted` are the
    out= arguments that take their shapes from the results of the functional form.
    """

    schema: Schema
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...] = ("dense",)
    buildable: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()
    fitted: tuple[str, ...] = ()
    resizes_out: bool = False
    negative_strides: bool = False

    @cached_property
    def free(self) -> tuple[Argument, ...]:
        """The arguments that the search chooses."""
        return tuple(a for a in self.schema.arguments if a.name not in self.fitted)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(argument.name for argument in self.free)

    @cached_property
    def written(self) -> tuple[str, ...]:
        return tuple(argument.name for argument in self.schema.written)

    @cached_property
    def common_dtypes(self) -> tuple[str, ...]:
        return tuple(dtype for dtype in COMMON_DTYPES if dtype in self.dtypes)

    def of_type(self, *kinds: str) -> tuple[str, ...]:
        """The arguments whose elements have one of these types."""
        return tuple(a.name for a in self.free if innermost(a.type).name in kinds)

    def inputs(self, case: Case) -> tuple[str, ...]:
        """The free arguments that hold tensors."""
        return tuple([name for name in self.names if specs_in(case[name])])

    def specs(self, case: Case) -> list[TensorSpec]:
        return [spec for name in self.names for spec in specs_in(case[name])]

    def sizes(self, case: Case) -> list[int]:
        return sorted({size for spec in self.specs(case) for size in spec.shape})

    def alike(self, case: Case) -> list[tuple[str, ...]]:
        """The inputs, grouped by dtype: data apart from indices and masks."""
        groups: dict[str, list[str]] = {}
        for name in self.inputs(case):
            groups.setdefault(specs_in(case[name])[0].dtype, []).append(name)
        return [tuple(group) for group in groups.values()]


def default_of(argument: Argument) -> Value:
    """The argument's default as a case has it; None if it has none."""
    value = argument.default.value if argument.default else None
    kind = innermost(argument.type).name
    if isinstance(value, Symbol):
        if kind == OPAQUE:
            return Token(SOURCE, value.name)
        if value.name not in SYMBOLS or kind in TOKENS:
            return Token(kind, SYNONYMS.get(value.name, (value.name,))[0])
        value = SYMBOLS[value.name]
    if kind == "ScalarType" and isinstance(value, int) and 0 <= value < len(NUMBERED_DTYPES):
        return Token(kind, NUMBERED_DTYPES[value])
    if isinstance(value, tuple):
        return tuple(SYMBOLS[item.name] if isinstance(item, Symbol) else item for item in value)
    if kind == "float" and type(value) is int:
        return float(value)
    return bool(value) if kind in BOOLEANS and type(value) is int else value
