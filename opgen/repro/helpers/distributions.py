"""Compare two random kernels by the distribution of their outputs.

Elements of one call may depend on each other, as in a permutation, but calls do not. So each pair
of calls is summed up in a few numbers, and those are compared.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgen.repro.helpers.common import Function
from opgen.repro.helpers.comparing import Array, Outputs, is_exact, widened

_PILOT_CALLS, _PAIRS = 24, 40
# In standard errors. Two equal distributions lie so far apart about once in 10^8 comparisons.
_THRESHOLD = 6.0
_LEAST_GAP = 0.003
_ASPECTS = (
    *["its values have another distribution"] * 4,
    *["its neighbouring elements are otherwise correlated"] * 2,
    "one call is otherwise correlated with the next",
)


def with_one_generator(op: Function, names: list[str]) -> Function:
    """The op, made to keep the generators of its first call, so that each call draws anew."""
    kept: dict[str, Any] = {}
    return lambda **values: op(**values | {n: kept.setdefault(n, values[n]) for n in names})


def ranks(values: Array, pilot: Array, margin: float) -> Array:
    """Where each element lies among its values in `pilot`, from -1/2 to 1/2. Near values tie."""
    below, above = (pilot < values - margin).mean(0), (pilot > values + margin).mean(0)
    return np.asarray((below - above) / 2)


def summary(first: Array, second: Array, pilot: Array, margin: float) -> list[float]:
    """One number for each of _ASPECTS."""
    signed = np.stack([ranks(each, pilot, margin) for each in (first, second)])
    sized = np.stack([ranks(np.abs(each), np.abs(pilot), margin) for each in (first, second)])
    shifted = (np.roll(sized, 1, axis) for axis in (-1, min(1, sized.ndim - 1)))
    products = signed, signed**2, sized, sized**2, *(sized * each for each in shifted)
    return [each.mean() for each in (*products, sized[0] * sized[1])]


def other_distribution(
    expected: Callable[[], Outputs],
    actual: Callable[[], Outputs],
    tolerance: float,
    seed: Callable[[], None],
) -> str | None:
    """How an output of `actual` is distributed unlike that of `expected`, if one is."""
    seed()
    pilot = [expected() for _ in range(_PILOT_CALLS)]
    sides = [[run() for _ in range(2 * _PAIRS)] for run in (actual, expected)]
    for label, like in pilot[0].items():
        every = [outputs.get(label, np.empty(0)) for outputs in (*pilot, *sides[0], *sides[1])]
        if not like.size or any(each.shape != like.shape for each in every):
            continue
        values = np.stack([np.atleast_1d(widened(each)) for each in every])
        values = (values.real + values.imag).astype(float)
        finite = values[:_PILOT_CALLS][np.isfinite(values[:_PILOT_CALLS])]
        margin = 0.0 if is_exact(like) else tolerance * np.abs(finite).max(initial=1.0)
        known, drawn = values[:_PILOT_CALLS], values[_PILOT_CALLS:]
        pairs = zip(drawn[::2], drawn[1::2], strict=True)
        summaries = np.array([summary(*pair, known, margin) for pair in pairs])
        gaps = np.abs(summaries[:_PAIRS].mean(0) - summaries[_PAIRS:].mean(0))
        noise = _THRESHOLD * summaries.std(0) * (2 / _PAIRS) ** 0.5
        # Rounding towards zero, say, moves every value a little.
        differs = gaps > np.maximum(noise, _LEAST_GAP + min(margin, tolerance) / 10)
        if differs.any():
            ours, theirs = np.split(np.abs(drawn), 2)
            return (
                f"over {2 * _PAIRS} calls of each, {label} differs: {_ASPECTS[differs.argmax()]}."
                f" Its mean magnitude is {ours.mean():.3g} against {theirs.mean():.3g},"
                f" and {(ours == 0).mean():.0%} of it is zero against {(theirs == 0).mean():.0%}"
            )
    return None
