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
    names = {spec.dtype for spec in inputs} | {dtype for _, dtype in results}
    return _allowed(names, _terms(inputs, [shape for shape, _ in results]), coarsest_sum=1.0)


def tolerance_of_backend(
    inputs: Sequence[TensorSpec], shapes: Sequence[Shape], dtype: str
) -> float:
    """For one output of a CUDA kernel, which should sum in float32 and not compute in float8."""
    computed = {"float32" if spec.dtype.startswith("float8") else spec.dtype for spec in inputs}
    return _allowed(computed | {dtype}, _terms(inputs, shapes), DTYPES["float32"].epsilon)


def _terms(inputs: Sequence[TensorSpec], results: Sequence[Shape]) -> int:
    shapes = results or [spec.shape for spec in inputs]
    fewest = max(min(map(prod, shapes), default=1), 1)
    return max((n for spec in inputs for n in (*spec.shape, spec.numel // fewest)), default=1)


def _allowed(names: set[str], terms: int, coarsest_sum: float) -> float:
    dtypes = [DTYPES[name] for name in names if is_inexact(name)]
    allowed = (
        max(dtype.tolerance, min(terms * _ROUNDING * min(dtype.epsilon, coarsest_sum), _WIDEST))
        for dtype in dtypes or [DTYPES["float64"]]
    )
    return float(f"{max(allowed):.2g}")
