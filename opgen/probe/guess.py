"""Guess values for arguments, related to one another as ops tend to need them."""

from collections.abc import Callable, Sequence
from math import prod
from random import Random
from typing import TypeVar

from opgen.backends.base import Backend, Shape, Subject, dtype_kind
from opgen.probe.case import Case, TensorSpec, Token, Value, is_list, specs_of
from opgen.probe.clues import Clues
from opgen.probe.hints import hint
from opgen.probe.reader import Word
from opgen.schema.model import (
    Argument,
    ListOf,
    Named,
    OptionalOf,
    Symbol,
    Type,
    innermost,
    required,
)
from opgen.schema.vocabulary import SYMBOLS

T = TypeVar("T")

INTEGERS = ("int", "SymInt", "DeviceIndex")
REALS = ("float", "Scalar", "complex", "Any")
BOOLEANS = ("bool", "SymBool")
TOKENS = {
    "Layout": ("strided", "sparse_coo", "sparse_csr"),
    "MemoryFormat": ("contiguous_format", "preserve_format", "channels_last"),
    "QScheme": ("per_tensor_affine",),
}
# PyTorch's numbering, which schemas use for the default of a ScalarType.
_NUMBERED_DTYPES = (
    *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"),
    *("complex32", "complex64", "complex128", "bool"),
)
_DTYPE_SYNONYMS = {"short": "int16", "int": "int32", "half": "float16", "double": "float64"}

# A shape from another tensor's shape `s` and a spare size `n`. Sizes are taken from a padded
# copy `p`, so that every relation holds for every rank.
_Relation = Callable[[Shape, Shape, int], Shape]
RELATIONS: dict[str, _Relation] = {
    "same": lambda s, p, n: s,
    "first": lambda s, p, n: p[:1],
    "second": lambda s, p, n: p[1:2],
    "last": lambda s, p, n: p[-1:],
    "scalar": lambda s, p, n: (),
    "one": lambda s, p, n: (1,),
    "vector": lambda s, p, n: (n,),
    "flat": lambda s, p, n: (prod(s),),
    "drop-first": lambda s, p, n: s[1:],
    "drop-second": lambda s, p, n: s[:1] + s[2:],
    "drop-last": lambda s, p, n: s[:-1],
    "keep-last": lambda s, p, n: (*s[:-1], 1),
    "other-last": lambda s, p, n: (*s[:-1], n),
    "half-last": lambda s, p, n: (*s[:-1], p[-1] // 2 or 1),
    "double-last": lambda s, p, n: (*s[:-1], p[-1] * 2),
    "leading": lambda s, p, n: p[:2],
    "trailing": lambda s, p, n: p[-2:],
    "stacked": lambda s, p, n: (n, *s),
    "extended": lambda s, p, n: (*s, n),
    "flipped": lambda s, p, n: (*p[:-2], p[-1], p[-2]),
    "square": lambda s, p, n: (p[-1], p[-1]),
    "rows": lambda s, p, n: (n, p[-1]),
    "columns": lambda s, p, n: (p[-1], n),
    "filter": lambda s, p, n: (p[1], p[1], *[1] * (len(p) - 2)),
}
SEARCH_FILLS = (
    *("mixed", "unit", "positive", "zeros", "ones"),
    *("ascending", "counting", "dominant", "normalized"),
)


class NoValueError(Exception):
    """No value of an argument's type can be made up."""


def default_of(argument: Argument) -> Value:
    """The argument's default as a recipe has it; None if it has none."""
    value = argument.default.value if argument.default else None
    kind = innermost(argument.type).name
    if isinstance(value, Symbol):
        if value.name not in SYMBOLS or kind in TOKENS:
            return Token(kind, _DTYPE_SYNONYMS.get(value.name, value.name))
        value = SYMBOLS[value.name]
    if kind == "ScalarType" and isinstance(value, int) and 0 <= value < len(_NUMBERED_DTYPES):
        return Token(kind, _NUMBERED_DTYPES[value])
    if isinstance(value, tuple):
        return tuple(SYMBOLS[item.name] if isinstance(item, Symbol) else item for item in value)
    if kind == "float" and type(value) is int:
        return float(value)
    return bool(value) if kind in BOOLEANS and type(value) is int else value


class Guesser:
    """`boldness`, from 0 to 1, is how often it passes over the likeliest value."""

    def __init__(self, backend: Backend, subject: Subject, rng: Random) -> None:
        self.backend, self.subject, self.rng = backend, subject, rng
        self.words: dict[Word, None] = {}
        self.boldness = 0.0
        self.clues = Clues()
        fitted = subject.schema.outs if subject.twin else ()
        self.fitted = {out.name for out in fitted}
        self.free = [a for a in subject.schema.arguments if a.name not in self.fitted]

    def pick(self, options: Sequence[T]) -> T:
        return self.rng.choice(options) if self.is_bold() else options[0]

    def is_bold(self, share: float = 1.0) -> bool:
        return self.rng.random() < self.boldness * share

    def whole_case(self, model: TensorSpec, generous: bool = False) -> Case:
        """Arguments that go with `model`, with defaults for the most part.

        If `generous`, optional tensors are given.
        """
        case: Case = {}
        for argument in self.subject.schema.arguments:
            if argument.name in self.fitted:
                out = TensorSpec((), fill="poison")
                case[argument.name] = (out,) if argument.is_list else out
            elif generous and argument.is_tensor:
                case[argument.name] = self.value(argument, case, model)
            elif (argument.default or argument.is_optional) and not self.is_bold(0.15):
                case[argument.name] = default_of(argument)
            else:
                case[argument.name] = self.value(argument, case, model)
        return case

    def value(self, argument: Argument, case: Case, model: TensorSpec | None = None) -> Value:
        """A value other than None, if the type has one that can be made."""
        inputs = specs_of({name: value for name, value in case.items() if name not in self.fitted})
        if inputs and (model is None or self.is_bold(0.3)):
            model = self.pick(inputs)
        try:
            return self._of_type(
                required(argument.type), argument, case, model or TensorSpec((2, 3))
            )
        except NoValueError:
            if argument.is_optional or argument.default:
                return default_of(argument)
            raise NoValueError(f"no value of type `{argument.type}` can be made up") from None

    def _of_type(self, type_: Type, argument: Argument, case: Case, model: TensorSpec) -> Value:
        if isinstance(type_, OptionalOf):
            return (
                None if self.is_bold(0.2) else self._of_type(type_.element, argument, case, model)
            )
        if isinstance(type_, ListOf):
            return self._list(type_, argument, case, model)
        if type_.name in ("", "Union"):
            members = [self._of_type(member, argument, case, model) for member in type_.parameters]
            return self.pick(members) if type_.name else tuple(members)
        if type_.name == "Tensor":
            return self._tensor(argument, case, model)
        return self._scalar(type_, argument.name, model)

    def _scalar(self, type_: Named, name: str, model: TensorSpec) -> Value:
        kind = type_.name
        if kind in INTEGERS:
            return self._integer(name, model.shape)
        if kind in BOOLEANS:
            return self.pick((False, True))
        if kind in REALS:
            number: float = self.pick((*hint("real", name).get("values", ()), 0.5, 1.0, 2.0, 0.0))
            whole = dtype_kind(model.dtype) not in ("float", "complex") or self.is_bold(0.3)
            return int(number + 0.5) if kind == "Scalar" and whole else number
        if kind == "str":
            return self.pick(self.strings(name))
        if kind in ("None", "NoneType"):
            return None
        if kind not in self.backend.dialect.constants:
            raise NoValueError
        if kind == "ScalarType":
            quantized = [
                f for f in self.clues.forms if "int" in f and f in self.backend.dialect.forms
            ]
            if quantized and self.is_bold():
                return Token(kind, self.pick(quantized))
            return Token(
                kind, self.pick((model.dtype, *self.clues.dtypes, *self.backend.dtypes[:7]))
            )
        return Token(kind, self.pick(TOKENS.get(kind, ("",))))

    def strings(self, name: str) -> list[str]:
        learnt = [word for word in self.words if isinstance(word, str)]
        return [*hint("string", name).get("values", ()), *self.clues.strings, *learnt] or ["a"]

    def sizes(self) -> list[int]:
        """Sizes that the kernel's messages or constants have named."""
        return [*self.clues.numbers, *self.named_sizes()]

    def named_sizes(self) -> list[int]:
        return [word for word in self.words if isinstance(word, int) and 1 < word <= 512]

    def _integer(self, name: str, shape: Shape) -> int:
        hinted: list[int] = hint("integer", name).get("values", [])
        if hinted and (hint("integer", name).get("closed") or not self.is_bold(0.25)):
            return self.pick(hinted)
        related = (*shape, prod(shape), prod(shape[1:]), prod(shape[2:]))
        return self.pick((2, 1, 1, 0, 3, 4, *related, *self.sizes()))

    def _list(self, type_: ListOf, argument: Argument, case: Case, model: TensorSpec) -> Value:
        element, shape = innermost(type_).name, model.shape
        if element not in INTEGERS or not isinstance(type_.element, Named):
            others = [len(value) for value in case.values() if is_list(value) and value]
            length = (
                type_.size
                or self.pick((*others[:1], 2, 1, len(shape) or 1, 3, 4, *self.sizes()[:2])) % 17
                or 1
            )
            first = self._of_type(type_.element, argument, case, model)
            if not self.is_bold(0.3):
                return (first,) * length
            rest = (self._of_type(type_.element, argument, case, model) for _ in range(length - 1))
            return first, *rest
        spatial = max(len(shape) - 2, 1)
        if self.clues.shapes and self.is_bold(0.2):
            return self.rng.choice(self.clues.shapes)
        asked = [number for number in self.clues.numbers if number <= 6]
        holds_sizes = hint("sizes", argument.name) and "kernel" not in argument.name
        if not self.is_bold(0.15) if holds_sizes else self.is_bold(0.1):
            length = self.pick((type_.size or len(shape), spatial, 1, len(shape) + 2, *asked))
            return ((2,) * length + shape)[-length:] if length else ()
        declared = type_.size if not self.is_bold(0.2) else None
        length = declared or self.pick((1, spatial, 2, len(shape), *asked))
        if self.is_bold(0.2):
            return tuple(range(length))
        if self.is_bold(0.15):
            return tuple(self._integer(argument.name, shape) for _ in range(length))
        return (self._integer(argument.name, shape),) * length

    def _tensor(self, argument: Argument, case: Case, model: TensorSpec) -> TensorSpec:
        hinted = {} if self.is_bold(0.15) else hint("tensor", argument.name)
        is_first = not any(specs_of({n: v}) for n, v in case.items() if n != argument.name)
        if argument.is_out and self.backend.resizes_out and not self.is_bold(0.5):
            return TensorSpec((0,), self.pick((model.dtype, model.dtype, "int64", "bool")))
        relations = ["same"] if is_first else hinted.get("shapes", ["same"])
        relation = self.rng.choice(list(RELATIONS)) if self.is_bold(0.35) else self.pick(relations)
        dtypes = [d for d in hinted.get("dtypes", ()) if d in self.backend.dtypes] or [model.dtype]
        fill = self.pick(SEARCH_FILLS) if self.is_bold(0.2) else None
        return TensorSpec(
            self.related_shape(model.shape, relation),
            self.pick(dtypes),
            fill or self.pick(hinted.get("fills", [model.fill if is_first else "mixed"])),
            "plain" if model.layout == "plain" else "padded",
            model.form if is_first or self.pick((True, False)) else "dense",
        )

    def related_shape(self, shape: Shape, relation: str | None = None) -> Shape:
        padded = shape if len(shape) > 1 else (*shape, *shape, 2, 2)[:2]
        spare = self.pick((2, 1, 3, 4, *shape, *self.clues.numbers))
        return RELATIONS[relation or self.rng.choice(list(RELATIONS))](shape, padded, spare)

    def fill(self) -> str:
        return self.rng.choice(SEARCH_FILLS)
