"""Where two right algorithms may give different results: overflow, ties and rounding boundaries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from opgen.detectors.compare import Product
from opgen.dtypes import DTYPES, is_inexact
from opgen.inputs import fills
from opgen.inputs.case import Case, Given, TensorSpec
from opgen.inputs.strides import place

Mask = NDArray[np.bool_]

# A few units in the last place of a float32, in which a kernel may compute float64 input.
_LEAST_NUDGE = 5e-7


def overflowed(actual: Product, expected: Product, inputs: Sequence[TensorSpec]) -> Mask:
    """The elements that say nothing, since any intermediate result may have left the range."""
    both = np.stack([actual.values, expected.values])
    given = {spec.fill for spec in inputs if is_inexact(spec.dtype)}
    if "huge" in given and both.dtype.kind in "fc":
        return np.asarray((~np.isfinite(both) | (both == 0)).any(axis=0))
    return np.asarray((~np.isfinite(both)).all(axis=0) & ("infinite" in given))


def is_extreme(actual: Product, expected: Product, inputs: Sequence[TensorSpec], at: Mask) -> bool:
    """Whether the two differ only in how far an infinity or a NaN of the input spreads."""
    finite = np.isfinite(actual.values) & np.isfinite(expected.values)
    return any(spec.fill in fills.EXTREME_FILLS for spec in inputs) and not (finite & at).any()


def is_tie(actual: Product, expected: Product, inputs: Iterable[Product]) -> bool:
    """Whether both are indices that pick equal elements of an input."""
    if expected.dtype not in ("int32", "int64"):
        return False
    for source in inputs:
        for ours, theirs in _picks(source.values, actual.values, expected.values):
            if np.array_equal(ours, theirs, equal_nan=True):
                return True
    return False


def _picks(
    source: NDArray[np.generic], *indices: NDArray[np.int64]
) -> Iterator[list[NDArray[np.generic]]]:
    if min(each.min() for each in indices) < 0:
        return
    with suppress(IndexError):
        yield [source.ravel()[each] for each in indices]
    for axis in range(source.ndim):
        with suppress(IndexError, ValueError):
            kept = [np.expand_dims(i, axis) if i.ndim < source.ndim else i for i in indices]
            yield [np.take_along_axis(source, each, axis) for each in kept]


def nudged(case: Case, seed: int) -> Iterator[Case]:
    """The case with each floating element moved by a rounding error, and then the other way."""
    floating = list(_floating(case, seed))
    for sign in (1, -1) if floating else ():
        yield case | {name: _nudged(spec, own, sign) for name, spec, own in floating}


def reversed_case(case: Case, seed: int) -> Case:
    """The case with the elements of each floating tensor in the opposite order."""
    return case | {
        name: spec._replace(fill=Given.of(_values(spec, own)[::-1]))
        for name, spec, own in _floating(case, seed)
    }


def _floating(case: Case, seed: int) -> Iterator[tuple[str, TensorSpec, int]]:
    for name, spec in case.items():
        if isinstance(spec, TensorSpec) and spec.numel and DTYPES[spec.dtype].kind == "float":
            yield name, spec, fills.fill_seed(seed, name, ())


def _values(spec: TensorSpec, seed: int) -> NDArray[np.float64]:
    stored = place(spec.shape, spec.strides).stored
    return np.resize(fills.period(spec.fill, stored, spec.dtype, seed), stored).ravel()


def _nudged(spec: TensorSpec, seed: int, sign: int) -> TensorSpec:
    values = _values(spec, seed)
    # Neighbours move apart, and no two by the same share, so that their ratios move as well.
    index = np.arange(values.size)
    shares = (-1.0) ** index * (0.5 + (seed % 97 + index) * 0.618 % 0.5)
    moved = values * (1 + sign * shares * max(2 * DTYPES[spec.dtype].epsilon, _LEAST_NUDGE))
    return spec._replace(fill=Given.of(moved))


def is_unstable(actual: Product, expected: Product, beside: Iterable[Product], at: Mask) -> bool:
    """Whether the expected values move as far, for the most part, when the input is nudged."""
    explained = np.zeros_like(at)
    for other in (other for other in beside if other.values.shape == at.shape):
        if expected.values.dtype.kind in "fc":
            gap = np.abs(actual.values - expected.values)
            explained |= np.isfinite(gap) & (2 * np.abs(other.values - expected.values) >= gap)
        else:
            explained |= other.values != expected.values
    return bool(2 * (explained & at).sum() > at.sum())
