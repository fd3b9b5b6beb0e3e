"""Make up values for arguments, related to one another as ops tend to need them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from random import Random
from typing import Self, TypeVar

from opgen.dtypes import is_inexact, is_integer
from opgen.inputs.case import Case, TensorSpec, Token, Value, is_list, specs_in, with_rank
from opgen.inputs.clues import Clues
from opgen.inputs.dictionary import Dictionary
from opgen.inputs.domain import BOOLEANS, INTEGERS, REALS, TOKENS, Domain, default_of
from opgen.inputs.hints import hint
from opgen.inputs.strides import Shape
from opgen.schema.model import Argument, ListOf, Named, OptionalOf, Type, innermost, required

T = TypeVar("T")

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

# How often the boldest generator departs from the likeliest choice, for three kinds of choice.
_RARELY, _SOMETIMES, _OFTEN = 0.15, 0.3, 0.5
_LONGEST_LIST = 16


class NoValueError(Exception):
    """No value of an argument's type can be made up."""


@dataclass(frozen=True)
class Generator:
    """Makes up arguments. `boldness`, from 0 to 1, is how often it passes over the likeliest."""

    domain: Domain
    dictionary: Dictionary
    rng: Random
    boldness: float = 0.0
    clues: Clues = field(default_factory=Clues)

    def bolder(self, boldness: float, clues: Clues | None = None) -> Self:
        return replace(self, boldness=boldness, clues=clues or self.clues)

    def pick(self, options: Sequence[T]) -> T:
        return self.rng.choice(options) if self._departs() else options[0]

    def _departs(self, share: float = 1.0) -> bool:
        return bool(self.boldness) and self.rng.random() < self.boldness * share

    def case(self, model: TensorSpec, with_optionals: bool = False) -> Case:
        """Arguments that go with the tensor `model`, with defaults for the most part."""
        case: Case = {}
        for argument in self.domain.schema.arguments:
            may_be_left_out = argument.default or argument.is_optional
            if argument.name in self.domain.fitted:
                out = TensorSpec((), fill="poison")
                case[argument.name] = (out,) if argument.is_list else out
            elif with_optionals and argument.is_tensor:
                case[argument.name] = self.value(argument, case, model)
            elif with_optionals and (mask := _full_mask(argument)):
                case[argument.name] = mask
            elif may_be_left_out and not self._departs(_RARELY):
                case[argument.name] = default_of(argument)
            else:
                case[argument.name] = self.value(argument, case, model)
        return case

    def value(self, argument: Argument, case: Case, model: TensorSpec | None = None) -> Value:
        """A value other than None, if the type has one that can be made."""
        if model is None or self._departs(_SOMETIMES):
            inputs = [spec for name in self.domain.names for spec in specs_in(case.get(name))]
            model = self.pick(inputs) if inputs else model or TensorSpec((2, 3))
        try:
            return self._of_type(required(argument.type), argument, case, model)
        except NoValueError:
            if argument.is_optional or argument.default:
                return default_of(argument)
            raise NoValueError(f"no value of type `{argument.type}` can be made up") from None

    def _of_type(self, type_: Type, argument: Argument, case: Case, model: TensorSpec) -> Value:
        if isinstance(type_, OptionalOf):
            is_absent = self._departs(_RARELY)
            return None if is_absent else self._of_type(type_.element, argument, case, model)
        if isinstance(type_, ListOf):
            if isinstance(type_.element, Named) and type_.element.name in INTEGERS:
                return self._integers(type_, argument.name, model.shape)
            return self._list(type_, argument, case, model)
        if type_.name in ("", "Union"):
            members = [self._of_type(member, argument, case, model) for member in type_.parameters]
            return self.pick(members) if type_.name else tuple(members)
        if type_.name == "Tensor":
            return self._tensor(argument, case, model)
        return self._scalar(type_.name, argument.name, model)

    def _scalar(self, kind: str, name: str, model: TensorSpec) -> Value:
        if kind in INTEGERS:
            return self._integer(name, model.shape)
        if kind in BOOLEANS:
            return self.pick((False, True))
        if kind in REALS:
            number: float = self.pick((*hint("real", name).get("values", ()), 0.5, 1.0, 2.0, 0.0))
            is_whole = not is_inexact(model.dtype) or self._departs(_SOMETIMES)
            return int(number + 0.5) if kind == "Scalar" and is_whole else number
        if kind == "str":
            return self.pick(self.strings(name))
        if kind in ("None", "NoneType"):
            return None
        if kind not in self.domain.constants:
            raise NoValueError
        if kind != "ScalarType":
            return Token(kind, self.pick(TOKENS.get(kind, ("",))))
        quantized = [n for n in self.clues.layouts if "int" in n and n in self.domain.buildable]
        if quantized and self._departs():
            return Token(kind, self.pick(quantized))
        return Token(kind, self.pick((model.dtype, *self.clues.dtypes, *self.domain.common_dtypes)))

    def strings(self, name: str) -> list[str]:
        tied = [each for each in self.dictionary.tied_to(name) if isinstance(each, str)]
        # "unsupported activation" says what the argument is, whatever it is called.
        words = (name, *self.clues.topic.split())
        hinted = [value for word in words for value in hint("string", word).get("values", ())]
        return [*tied, *hinted, *self.clues.strings, *self.dictionary.strings()] or ["a"]

    def sizes(self) -> list[int]:
        """The sizes that the kernel's messages or constants have named."""
        return [*self.clues.numbers, *self.dictionary.sizes()]

    def _integer(self, name: str, shape: Shape) -> int:
        hinted = hint("integer", name)
        tied = [each for each in self.dictionary.tied_to(name) if isinstance(each, int)]
        if tied and self._departs(_OFTEN):
            return self.rng.choice(tied)
        if "values" in hinted and (hinted.get("closed") or not self._departs(_SOMETIMES)):
            return int(self.pick(hinted["values"]))
        related = (*shape, prod(shape), prod(shape[1:]), prod(shape[2:]))
        return self.pick((2, 1, 1, 0, 3, 4, *related, *self.sizes()))

    def _list(self, type_: ListOf, argument: Argument, case: Case, model: TensorSpec) -> Value:
        others = [len(value) for value in case.values() if is_list(value) and value]
        lengths = (*others[:1], 2, 1, len(model.shape), 3, 4, *self.sizes()[:2])
        length = type_.size or self.pick([n for n in lengths if 0 < n <= _LONGEST_LIST])
        first = self._of_type(type_.element, argument, case, model)
        if not self._departs(_SOMETIMES):
            return (first,) * length
        rest = (self._of_type(type_.element, argument, case, model) for _ in range(length - 1))
        return first, *rest

    def _integers(self, type_: ListOf, name: str, shape: Shape) -> Value:
        if self.clues.shapes and self._departs(_RARELY):
            return self.rng.choice(self.clues.shapes)
        spatial = max(len(shape) - 2, 1)
        asked = [number for number in self.clues.numbers if number <= _LONGEST_LIST]
        holds_sizes = bool(hint("sizes", name)) and "kernel" not in name
        if holds_sizes != self._departs(_RARELY):
            length = self.pick((type_.size or len(shape), spatial, 1, len(shape) + 2, *asked))
            return with_rank(shape, length)
        declared = None if self._departs(_RARELY) else type_.size
        length = declared or self.pick((1, spatial, 2, len(shape), *asked))
        if self._departs(_RARELY):
            return tuple(range(length))
        if self._departs(_RARELY):
            return tuple(self._integer(name, shape) for _ in range(length))
        return (self._integer(name, shape),) * length

    def _tensor(self, argument: Argument, case: Case, model: TensorSpec) -> TensorSpec:
        if argument.is_out and self.domain.resizes_out and not self._departs(_OFTEN):
            return TensorSpec((0,), self.pick((model.dtype, model.dtype, "int64", "bool")))
        hinted = {} if self._departs(_RARELY) else hint("tensor", argument.name)
        is_first = not any(specs_in(v) for name, v in case.items() if name != argument.name)
        relations = ["same"] if is_first else hinted.get("shapes", ["same"])
        relation = None if self._departs(_SOMETIMES) else self.pick(relations)
        dtypes = [d for d in hinted.get("dtypes", ()) if d in self.domain.dtypes] or [model.dtype]
        fills = hinted.get("fills", [model.fill if is_first else "mixed"])
        shape, dtype = self.related_shape(model.shape, relation), self.pick(dtypes)
        fill = self.pick(SEARCH_FILLS if self._departs(_RARELY) else fills)
        return TensorSpec(
            shape,
            dtype,
            # Integers may be indices, and a negative one tends to end the process.
            "unit" if fill == "mixed" and is_integer(dtype) else fill,
            "plain" if model.strides == "plain" else "padded",
            model.layout if is_first or self.pick((True, False)) else "dense",
        )

    def related_shape(self, shape: Shape, relation: str | None = None) -> Shape:
        padded = shape if len(shape) > 1 else (*shape, *shape, 2, 2)[:2]
        spare = self.pick((2, 1, 3, 4, *shape, *self.clues.numbers))
        return RELATIONS[relation or self.rng.choice(list(RELATIONS))](shape, padded, spare)


def _full_mask(argument: Argument) -> tuple[bool, ...]:
    """A list of flags says which optional results are wanted. Other arguments have no mask."""
    type_ = argument.type
    if isinstance(type_, ListOf) and innermost(type_).name in BOOLEANS:
        return (True,) * (type_.size or 0)
    return ()
