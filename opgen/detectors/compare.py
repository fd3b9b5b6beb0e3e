"""Compare the tensors of two calls by value."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opgen.detectors.memory import number
from opgen.dtypes import DTYPES
from opgen.inputs.case import Place, TensorSpec

_WIDEST_TOLERANCE = 0.5
# What each term of a long sum may add to its error, as a share of the dtype's epsilon.
_ROUNDING = 1 / 8
# Where a 64-bit system puts the heap.
_HEAP = range(1 << 40, 1 << 48)

Tolerance = tuple[float, float]

# For results that are random: any two finite numbers pass, so that only shapes and NaN count.
ANY_NUMBER: Tolerance = (0.0, inf)


class Product(NamedTuple):
    """A tensor that a call made or filled, copied out of its library."""

    place: Place
    shape: tuple[int, ...]
    dtype: str
    values: NDArray[Any]


def tolerance(expected: Product, inputs: Sequence[TensorSpec]) -> Tolerance:
    """By the least precise dtype, the longest possible sum, and the result's largest number."""
    if expected.values.dtype.kind not in "fc":
        return 0.0, 0.0
    results = max(expected.values.size, 1)
    terms = max((n for spec in inputs for n in (*spec.shape, spec.numel // results)), default=1)
    dtypes = (expected.dtype, *(spec.dtype for spec in inputs))
    relative = max(_relative(dtype, terms) for dtype in dtypes)
    sizes = np.abs(expected.values[np.isfinite(expected.values)])
    return relative, float(f"{relative * float(sizes.max(initial=1.0)):.2g}")


def _relative(dtype: str, terms: int) -> float:
    known = DTYPES.get(dtype, DTYPES["int64"])
    accumulated = float(f"{terms * _ROUNDING * known.epsilon:.2g}")
    return max(known.tolerance, min(accumulated, _WIDEST_TOLERANCE))


def identical(first: Product, second: Product) -> bool:
    return first[1:3] == second[1:3] and first.values.tobytes() == second.values.tobytes()


def first_unequal(ours: Sequence[Product], theirs: Sequence[Product]) -> Product | None:
    pairs = zip(ours, theirs, strict=False)
    return next((one for one, other in pairs if not identical(one, other)), None)


def misfit(actual: Product, expected: Product) -> str | None:
    """`out has shape [2], not [3]`, or None if shape and dtype agree."""
    if actual.shape != expected.shape:
        return f"{actual.place} has shape {list(actual.shape)}, not {list(expected.shape)}"
    if actual.dtype != expected.dtype:
        return f"{actual.place} is {actual.dtype}, not {expected.dtype}"
    return None


def differing(actual: Product, expected: Product, allowed: Tolerance) -> NDArray[np.bool_]:
    """True for each element that differs by more than is allowed."""
    if allowed == (0.0, 0.0) and expected.values.dtype.kind not in "fc":
        return np.asarray(actual.values != expected.values)
    if allowed == ANY_NUMBER:
        return np.asarray(np.isnan(actual.values) & ~np.isnan(expected.values).any())
    return np.asarray(~np.isclose(actual.values, expected.values, *allowed, equal_nan=True))


def first_of(wrong: NDArray[np.bool_], actual: Product, expected: Product) -> str:
    """`out[1] is 3.0, not 2.0`."""
    index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    got, wanted = (number(product.values[index].item()) for product in (actual, expected))
    return f"{actual.place}{list(index) or ''} is {got}, not {wanted}"


class Difference(NamedTuple):
    """Two tensors that should agree. `wrong` marks the elements, unless shape or dtype differ."""

    actual: Product
    expected: Product
    wrong: NDArray[np.bool_] | None
    allowed: Tolerance

    def __str__(self) -> str:
        if self.wrong is None:
            return str(misfit(self.actual, self.expected))
        return first_of(self.wrong, self.actual, self.expected)


def first_difference(
    ours: Sequence[Product], theirs: Sequence[Product], inputs: Sequence[TensorSpec]
) -> Difference | None:
    """Between the outputs of two calls of one op, beyond what rounding accounts for."""
    for actual, expected in zip(ours, theirs, strict=False):
        if identical(actual, expected):
            continue
        allowed = tolerance(expected, inputs)
        if misfit(actual, expected):
            return Difference(actual, expected, None, allowed)
        if actual.values.shape != expected.values.shape:
            continue
        if (wrong := differing(actual, expected, allowed)).any():
            return Difference(actual, expected, wrong, allowed)
    return None


def holds_address(one: Product, other: Product) -> bool:
    """Whether two results point at two places in the heap, as the handles of packed weights do."""
    if one.values.dtype.kind not in "iu" or one.values.nbytes != other.values.nbytes:
        return False
    raws = (each.values.tobytes() for each in (one, other))
    ours, theirs = (np.frombuffer(raw, np.uint64, len(raw) // 8) for raw in raws)
    is_high = np.minimum(ours, theirs) >= _HEAP.start
    return bool((is_high & (np.maximum(ours, theirs) < _HEAP.stop) & (ours != theirs)).any())


def changed(one: Product, other: Product) -> NDArray[np.bool_]:
    """True for each element whose bits differ, of two tensors of one shape and dtype."""
    ours, theirs = (np.frombuffer(each.values.tobytes(), np.uint8) for each in (one, other))
    return np.asarray((ours != theirs).reshape(*one.values.shape, one.values.itemsize).any(-1))


def first_changed(one: Product, other: Product) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(changed(one, other).argmax(), one.values.shape)))


def agreement(allowed: Tolerance) -> str:
    """The source of a test that the arrays `actual` and `expected` agree."""
    values = f"np.allclose(actual, expected, {allowed[0]}, {allowed[1]}, equal_nan=True)"
    if allowed == ANY_NUMBER:
        values = "not np.isnan(actual).any()"
    elif not allowed[0]:
        values = "(actual == expected).all()"
    return f"actual.shape == expected.shape and {values}"
