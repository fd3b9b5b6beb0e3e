"""How far two right computations of one result may lie apart."""

from collections.abc import Sequence
from math import prod

from opgen.dtypes import DTYPES, is_inexact
from opgen.inputs.case import TensorSpec
from opgen.inputs.strides import Shape

_WIDEST = 0.5
# What each term of a long sum may add to its error, as a share of the dtype's epsilon.
_ROUNDING = 1 / 8


def tolerance_of(inputs: Sequence[TensorSpec], results: Sequence[tuple[Shape, str]]) -> float:
    """A relative difference, by the least precise dtype and the longest possible sum."""
    shapes = [shape for shape, _ in results] or [spec.shape for spec in inputs]
    fewest = max(min(map(prod, shapes), default=1), 1)
    terms = max((n for spec in inputs for n in (*spec.shape, spec.numel // fewest)), default=1)
    names = {spec.dtype for spec in inputs} | {dtype for _, dtype in results}
    dtypes = [DTYPES[name] for name in names & DTYPES.keys() if is_inexact(name)]
    allowed = (
        max(dtype.tolerance, min(terms * _ROUNDING * dtype.epsilon, _WIDEST))
        for dtype in dtypes or [DTYPES["float64"]]
    )
    return float(f"{max(allowed):.2g}")
