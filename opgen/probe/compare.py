"""Compare two forms of an op by value."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opgen.probe.case import Place, TensorSpec
from opgen.probe.memory import number
from opgen.schema.model import Schema

# Wide enough for another order of summation, a fused multiply-add or a rounded intermediate.
_TOLERANCES = {
    "float64": 1e-6,
    "complex128": 1e-6,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 1e-2,
    "complex32": 1e-2,
    "bfloat16": 6e-2,
}
_WIDEST_TOLERANCE = 0.5
# What each term of a long sum may add to its error: an eighth of the dtype's epsilon.
_ROUNDING = {
    "float32": 2.0**-26,
    "complex64": 2.0**-26,
    "float16": 2.0**-13,
    "complex32": 2.0**-13,
    "bfloat16": 2.0**-10,
}

Tolerance = tuple[float, float]

# For results that are random: any two finite numbers pass, so that only shapes and NaN count.
ANY_NUMBER: Tolerance = (0.0, inf)


class Product(NamedTuple):
    """A tensor that a call made or filled, copied out of its library."""

    place: Place
    shape: tuple[int, ...]
    dtype: str
    values: NDArray[Any]


def paired_places(schema: Schema, twin: Schema) -> list[tuple[Place, Place]]:
    """Where an out=, in-place or mutating form leaves each result of its functional twin."""
    twin_writes = {argument.name for argument in twin.written}
    written = [Place(a.name) for a in schema.written if a.name not in twin_writes and not a.is_out]
    returned = [_result(schema, i) for i, r in enumerate(schema.returns) if not r.is_written]
    outs = [Place(out.name) for out in schema.outs]
    ours = outs + (written + returned if schema.is_inplace else returned + written)
    theirs = [_result(twin, index) for index in range(len(twin.returns))]
    if len(ours) != len(theirs):
        ours = outs if len(outs) <= len(theirs) else []
    return list(zip(ours, theirs, strict=False))


def _result(schema: Schema, index: int) -> Place:
    return Place("", (index,) if len(schema.returns) > 1 else ())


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
    if dtype.startswith("float8"):
        return _WIDEST_TOLERANCE
    accumulated = float(f"{terms * _ROUNDING.get(dtype, 0.0):.2g}")
    return max(_TOLERANCES.get(dtype, 0.0), min(accumulated, _WIDEST_TOLERANCE))


def identical(first: Product, second: Product) -> bool:
    return first[1:3] == second[1:3] and first.values.tobytes() == second.values.tobytes()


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
