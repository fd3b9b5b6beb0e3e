"""Read what a kernel's error message says about the input that it wants."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple, TypeVar

from opgen.dtypes import SYNONYMS
from opgen.inputs.case import Case, TensorSpec
from opgen.inputs.strides import Shape
from opgen.sources.hints.model import Aspect, CompoundTerm, Constraint, Quantity, Strength, Term

T = TypeVar("T")

_LAYOUT_WORDS = {
    "sparse": ("sparse_coo", "sparse_csr"),
    "coordinate": ("sparse_coo",),
    "compressed": ("sparse_csr", "sparse_csc"),
    "csr": ("sparse_csr",),
    "csc": ("sparse_csc",),
    "quantize": ("quint8", "qint8"),
    "qtensor": ("quint8",),
    "nested": ("nested",),
}
# The names under which messages speak of the first argument.
_FIRST_ARGUMENT = frozenset({"input", "self", "tensor"})
_USUAL_DTYPES = ("float32", "int64", "int32")
_LARGEST_SIZE = 4096
_HIGHEST_RANK = 6

_WORD = re.compile(r"[a-z_][a-z0-9_]*")
_NUMBER = re.compile(r"(?<![A-Za-z_.\d])\d{1,4}(?!\d|\.\d)")
_BOUND = re.compile(r"(?<![A-Za-z_.\d])\d{1,6}(?!\d|\.\d)")
_NAMED_SHAPE = re.compile(r"\[[A-Za-z][^\[\],]{0,24}(?:,[^\[\],]{1,24}){0,5}\]")
_SHAPE = re.compile(r"[\[({]\d{1,3}(?:, ?\d{1,3})*,?[\])}]|\b\d{1,3}(?:x\d{1,3})+\b")
_RANK = re.compile(
    r"\b(\d)[- ]?(?:d\b|dim)|(?:dim\w*(?:\(\))?|rank)(?: ?[=>]=| of| must be) ?(\d)\b"
)
_SIZE = re.compile(
    r"(\w+)\.(?:size\(|sizes\(\)\[|shape\[)(-?\d)[)\]] (?:[=>]=|must be) (\d{1,4})\b"
)
_LACKS_DIMENSION = re.compile(r"(dimension|axis \d+ is) out of (range|bounds)|has no dimensions")
_ONE_ELEMENT = re.compile(r"converted to (a |python )?scalar|(one|single|1)[ -]element")
_EQUAL = {
    Aspect.DTYPE: re.compile(r"same (scalar |data ?|d)?type"),
    Aspect.SHAPE: re.compile(r"same (shape|size)"),
    Aspect.RANK: re.compile(r"same (number of dim|dim|rank)"),
}
_BOILERPLATE = re.compile(r" to be true, but got false\.(?: +\(Could this error.*?\.\))?")
_QUOTED = re.compile(r"""['"`]([\w.+-]{1,24})['"`]""")
_OFFER = re.compile(r"(?:one of|either|must be|expected|supported|choose from)\b(.*)", re.I)
_SOURCE_LOCATION = re.compile(r'"?[\w./-]+\.(?:cpp|h|cu|py)"?:\d+')
# What follows these words is what the kernel was given, and not what it wants.
_COMPLAINT = re.compile(
    r"\b(?:got|found|received|but tensor has|not (?:implemented|supported) for)\b.*"
)
_DTYPE = re.compile(
    r"\b(?:c10::|torch\.|cpu|k)?(?:b?float|complex|double|half|long|short|q?u?int|bool|byte"
    r"|(?:un)?signed|char)(?:\d\w*|float|double|half|type|tensor)?\b|\bd?type\b"
)
_PARTICULARS = re.compile(rf"(?:[-, x]*(?:\d+(?:\.\d+)?|{_DTYPE.pattern}))+")


class Clues(NamedTuple):
    """What one error message suggests trying next.

    `topic` is the message without its numbers, so a new one means that another check has failed.
    `numbers` may be sizes or ranks. `bounds` are those that it asks for, however large. `sizes`
    are triples of an argument, a dimension and its size, from text such as `x.size(0) == 1`.
    `equal` is what it says that tensors must have in common.
    """

    topic: str = ""
    arguments: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()
    shapes: tuple[Shape, ...] = ()
    dtypes: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()
    about_dtype: bool = False
    bounds: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    sizes: tuple[tuple[str, int, int], ...] = ()
    refused_dtypes: tuple[str, ...] = ()
    lacks_dimension: bool = False
    wants_one_element: bool = False
    equal: tuple[Aspect, ...] = ()

    def constraints(self, name: str, spec: TensorSpec, first: str) -> Iterator[Constraint]:
        """What the message may be asking of a tensor, beside the `first`. They are alternatives."""
        alike = ((aspect, None, Quantity(first, aspect)) for aspect in self.equal)
        for aspect, at, value in (*alike, *self._equations(name, spec)):
            equation = CompoundTerm("==", (Quantity(name, aspect, at), value))
            yield Constraint(equation, Strength.LIKELY, subject=name)

    def _equations(self, name: str, spec: TensorSpec) -> Iterator[tuple[Aspect, int | None, Term]]:
        rank, is_named = len(spec.shape), name in self.arguments
        yield from ((Aspect.SIZE, axis, size) for owner, axis, size in self.sizes if owner == name)
        yield from ((Aspect.RANK, None, each) for each in self.ranks)
        if self.lacks_dimension and not self.ranks:
            yield Aspect.RANK, None, rank + 1
        if self.wants_one_element and spec.numel in self.numbers:
            yield Aspect.SHAPE, None, CompoundTerm("{}", (1,))
        if spec.dtype in self.refused_dtypes or (is_named and self.about_dtype):
            yield from ((Aspect.DTYPE, None, dtype) for dtype in self.dtypes[:2] or _USUAL_DTYPES)
        elif self.dtypes and not self.refused_dtypes:
            yield Aspect.DTYPE, None, self.dtypes[0]
        if not is_named:
            return
        # A check that compares two sizes quotes both.
        if rank != 1 and spec.numel in self.numbers:
            yield from (
                (Aspect.SHAPE, None, CompoundTerm("{}", (n,))) for n in self.numbers[:2] if n
            )
        sizes = filter(None, dict.fromkeys((*self.numbers[-2:], *self.bounds[:1])))
        quoted = (axis for axis, size in enumerate(spec.shape) if size in self.numbers)
        yield from ((Aspect.SIZE, axis, size) for axis, size in product(quoted, sizes))


def clues_for(
    message: str, case: Case, arguments: tuple[str, ...], dtypes: tuple[str, ...]
) -> Clues:
    """A message that repeats a string argument is about it, and no news for each string."""
    for name, value in case.items():
        if isinstance(value, str) and len(value) > 1 and value != name:
            message = re.sub(rf"\b{re.escape(value)}\b", name, message, count=1)
    return read_clues(message, arguments, dtypes)


@lru_cache(4096)
def read_clues(message: str, arguments: tuple[str, ...], dtypes: tuple[str, ...]) -> Clues:
    text = _SOURCE_LOCATION.sub("", _BOILERPLATE.sub("", message))
    lowered = text.lower()
    words = {word.replace("_", "") for word in _WORD.findall(lowered)}
    mentioned = [name for name in arguments if _is_mentioned(name.lower(), words, lowered)]
    if words & _FIRST_ARGUMENT:
        mentioned += [name for name in arguments if name in _FIRST_ARGUMENT] or arguments[:1]
    ranks = [shape.count(",") + 1 for shape in _NAMED_SHAPE.findall(text)]
    wanted_ranks = (int("".join(found)) for found in _RANK.findall(_COMPLAINT.sub("", lowered)))
    numbers = (*map(int, _NUMBER.findall(text)), *ranks)
    shapes = (tuple(map(int, re.findall(r"\d+", found[0]))) for found in _SHAPE.finditer(text))
    offered = _OFFER.search(text)
    return Clues(
        _PARTICULARS.sub("#", lowered)[:160],
        _distinct(mentioned),
        _distinct(number for number in numbers if number <= _LARGEST_SIZE),
        _distinct(shapes),
        _distinct(dtype for dtype in _dtypes_in(_COMPLAINT.sub("", lowered)) if dtype in dtypes),
        _distinct(
            name for word, names in _LAYOUT_WORDS.items() if word in lowered for name in names
        ),
        _distinct(
            _QUOTED.findall(text) + (re.findall(r"[\w-]+", offered[1])[:16] if offered else [])
        ),
        bool(_DTYPE.search(lowered)),
        _distinct(map(int, _BOUND.findall(_COMPLAINT.sub("", lowered)))),
        _distinct(rank for rank in (*wanted_ranks, *ranks) if rank <= _HIGHEST_RANK),
        tuple((name, int(axis), int(size)) for name, axis, size in _SIZE.findall(text)),
        _distinct(d for d in _dtypes_in(" ".join(_COMPLAINT.findall(lowered))) if d in dtypes),
        bool(_LACKS_DIMENSION.search(lowered)),
        bool(_ONE_ELEMENT.search(lowered)),
        tuple(aspect for aspect, words in _EQUAL.items() if words.search(lowered)),
    )


def _is_mentioned(name: str, words: set[str], text: str) -> bool:
    """As `max_count`, `maxCount` or "max count"."""
    return name.replace("_", "") in words or ("_" in name[1:-1] and name.replace("_", " ") in text)


def _dtypes_in(text: str) -> Iterator[str]:
    for word in _WORD.findall(text):
        # C++ spells them `at::kLong`.
        yield from SYNONYMS.get(word) or SYNONYMS.get(word[1:]) or (word, word[1:])


def _distinct(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(items))
