"""The values that a tensor is filled with. Each pattern is a pure function of a seed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf, nan, prod
from random import Random
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from opgen.dtypes import DTYPES
from opgen.inputs.case import Fill, Given, Segments
from opgen.inputs.strides import Shape

# A prime, so that the rows of a large tensor differ; and few enough to print in a reproducer.
PERIOD = 61
GUARD = 77

_Pattern = Callable[[Random, int], float]


def _mixed(rng: Random, index: int) -> float:
    """Both signs and a zero come early, so that even three elements have them all."""
    if index % 7 == 2:
        return 0.0
    return round(rng.uniform(0.1, 2.5), 3) * (-1 if index % 7 in (1, 4, 5) else 1)


def _cycle(*values: float) -> _Pattern:
    return lambda rng, index: values[index % len(values)]


def _roughly(*values: float) -> _Pattern:
    """Never equal or opposite: what is left when huge terms cancel depends on their order."""
    return lambda rng, index: float(f"{values[index % len(values)] * rng.uniform(0.6, 1):.4g}")


_FLOATS: dict[str, _Pattern] = {
    "mixed": _mixed,
    "unit": lambda rng, index: round(rng.uniform(0.05, 0.95), 3),
    "positive": lambda rng, index: round(rng.uniform(1.1, 4), 3),
    "negative": lambda rng, index: round(rng.uniform(-4, -0.1), 3),
    "zeros": _cycle(0.0),
    "ones": _cycle(1.0),
    "large": _roughly(190, -200, 30, -1.5),  # `exp` overflows in float32, and a square does not
    "huge": _roughly(6e4, -1e30, 4e30, -2e4, 1e-30, 3e38, 1e-40),
    "infinite": _cycle(inf, -inf, 1.5, -0.0),
    "nan": _cycle(nan, 1.5, -0.5),
    "poison": _cycle(nan),
    "guard": _cycle(GUARD),
    "padding": _cycle(0, -1, 1),
    "ignored": _cycle(0, -100, 1),
}
_INTEGERS: dict[str, _Pattern] = _FLOATS | {
    "mixed": lambda rng, index: round(_mixed(rng, index) * 2 + (index % 7 == 0)),
    "unit": lambda rng, index: rng.randrange(2) if index > 1 else 1 - index,
    "positive": lambda rng, index: rng.randint(1, 3),
    "negative": _cycle(-1, 0, -2, 1),
    "large": _cycle(100, -90, 30, -2),
    "huge": _cycle(100_003, -70_001, 300, 127),
    "infinite": _cycle(127, -128, 1),
    "nan": _cycle(2, 1, 0),
    "poison": _cycle(GUARD),
}


def _dominant(shape: Shape) -> NDArray[Any]:
    """Symmetric positive definite where the last two sizes are equal."""
    rows, columns = np.indices((1, 1, *shape)[-2:])
    return np.resize(np.where(rows == columns, 4 + rows, 1 / (2 + rows + columns)).round(3), shape)


def _counting(start: int, step: int) -> Callable[[Shape], NDArray[Any]]:
    return lambda shape: np.resize(start + step * np.arange((1, *shape)[-1]), shape)


def _descending(shape: Shape) -> NDArray[Any]:
    return np.resize(np.arange((1, *shape)[-1])[::-1], shape)


def _normalized(shape: Shape) -> NDArray[Any]:
    """Unequal probabilities that sum to 1 along the last dimension."""
    weights = np.arange(1, (1, *shape)[-1] + 1)
    return np.resize(weights / weights.sum(), shape)


def _segments(fill: Segments, count: int) -> NDArray[Any]:
    """Perhaps an empty run, then runs of one element, and then one run of all the rest."""
    is_offsets = fill.kind == "offsets"
    offsets = (np.arange(max(count - is_offsets, 1) + 1) - fill.starts_empty).clip(0, fill.total)
    offsets[-1] = fill.total
    return offsets if is_offsets else np.diff(offsets)


# Patterns that follow the shape.
_STRUCTURED: dict[str, Callable[[Shape], NDArray[Any]]] = {
    "ascending": _counting(0, 1),
    "counting": _counting(1, 1),
    "descending": _descending,
    "dominant": _dominant,
    "normalized": _normalized,
}

# The indices that mean "none" by custom.
SENTINEL_FILLS = ("padding", "ignored")
FILLS = tuple(n for n in (*_FLOATS, *_STRUCTURED) if n not in ("poison", "guard", *SENTINEL_FILLS))
EXTREME_FILLS = ("huge", "infinite", "nan")


def fill_seed(seed: int, name: str, path: Sequence[int]) -> int:
    """Different for each tensor of a call, so that copying one to another shows."""
    return crc32(f"{seed} {name} {list(path)}".encode())


def is_periodic(fill: Fill) -> bool:
    return not isinstance(fill, Segments) and fill not in _STRUCTURED


def period(fill: Fill, shape: Shape, dtype: str, seed: int) -> NDArray[Any]:
    """The flat values that, repeated, fill the tensor, in the widest dtype of their kind."""
    kind = DTYPES[dtype].kind
    if isinstance(fill, Given):
        return _as_kind(np.frombuffer(fill.raw, fill.dtype), dtype)
    if isinstance(fill, Segments):
        return _as_kind(_segments(fill, (1, *shape)[-1]), dtype)
    if fill in _STRUCTURED:
        return _as_kind(_STRUCTURED[fill](shape).ravel() if prod(shape) else np.zeros(1), dtype)
    if kind == "bool" and fill == "mixed":
        fill = "unit"
    values = _table(fill, kind in ("float", "complex"), seed)
    if kind == "complex" and fill in ("mixed", "unit", "positive", "negative"):
        values = values + 1j * _table(fill, True, seed + 1)
    return _as_kind(values, dtype)


@lru_cache(4096)
def _table(fill: str, floating: bool, seed: int) -> NDArray[Any]:
    pattern, rng = (_FLOATS if floating else _INTEGERS)[fill], Random(seed)
    return np.array([pattern(rng, index) for index in range(PERIOD)], np.float64)


def _as_kind(values: NDArray[Any], dtype: str) -> NDArray[Any]:
    kind = DTYPES[dtype].kind
    if kind == "complex":
        return values.astype(np.complex128)
    if kind == "float":
        return values.real.astype(np.float64)
    whole: NDArray[Any] = np.nan_to_num(values.real, posinf=GUARD, neginf=-GUARD)
    with np.errstate(all="ignore"):
        return (np.abs(whole) if kind == "uint" else whole).astype(np.int64).astype(dtype)
