"""Refuses the calls that NumPy takes and CuPy does not.

The signatures are those of the installed CuPy. The tables say what CuPy 14 checks past them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opgen.emulator.cupy.installed import signature_of
from opgen.runtime.arrays import is_cupy, leaves

# These call a method of their first argument, so NumPy computes them if it is NumPy's array.
_DELEGATING = """
    amax amin argpartition argsort copy diagonal flip fliplr flipud matrix_transpose max mean min
    partition permute_dims prod ravel repeat reshape rot90 sort squeeze std sum swapaxes take trace
    transpose var
"""
_ONE_OPERAND = """
    all angle any argmax argmin argwhere array_split ascontiguousarray asfortranarray bincount
    broadcast_to corrcoef count_nonzero cov cumprod cumsum cumulative_prod cumulative_sum delete
    det dsplit ediff1d eig eigh eigvals eigvalsh expand_dims fft fft2 fftn fill_diagonal
    flatnonzero histogram hsplit ifft ifft2 ifftn inv irfft irfft2 irfftn isneginf isposinf lexsort
    matrix_power median moveaxis nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean
    nanmedian nanmin nanprod nanstd nansum nanvar nonzero packbits pad percentile pinv polyval
    ptp qr quantile rfft rfft2 rfftn roll rollaxis shuffle slogdet split svd trapezoid unique
    unique_all unique_counts unique_inverse unique_values vsplit
"""
_TWO_OPERANDS = """
    array_equal convolve copyto correlate digitize dot inner intersect1d isin kron lstsq outer
    searchsorted solve tensordot union1d vdot
"""
# How many of a function's first arguments may be neither a NumPy array nor a list.
_OPERANDS = {
    **dict.fromkeys(_ONE_OPERAND.split(), 1),
    **dict.fromkeys(_TWO_OPERANDS.split(), 2),
    **dict.fromkeys(("clip", "interp", "putmask", "where"), 3),
}
DELEGATING = frozenset(_DELEGATING.split())
_JOINING = frozenset({"column_stack", "concat", "concatenate", "stack"})
_ARRAY_KEYWORDS = ("out", "weights")
_HOST_KEYWORDS = ("indices_or_sections", "pad_width", "reps")
_TAKE_HOST_SHAPES = frozenset({"full", "ones", "zeros"})
_ONLY_VALUES: dict[str, dict[str, tuple[Any, ...]]] = {
    "astype": {"casting": (None,), "subok": (None,)},
    **{name: {"kind": (None, "stable")} for name in ("sort", "argsort")},
    **{name: {"axis": (None,)} for name in ("packbits", "unpackbits")},
    **{f"{name}_like": {"subok": (None,)} for name in ("empty", "full", "ones", "zeros")},
    "einsum": {"out": ()},
}

_UFUNC_KEYWORDS = {
    "__call__": {"out", "casting", "dtype"},
    "outer": {"out", "casting", "dtype"},
    "reduce": {"axis", "dtype", "out", "keepdims"},
    "accumulate": {"axis", "dtype", "out"},
    "reduceat": {"axis", "dtype", "out"},
    "at": set(),
}
_UFUNCS_WITH = {
    "reduce": ("add", "multiply"),
    "accumulate": ("add", "multiply"),
    "reduceat": ("add",),
}
_WORDS = ("int32", "int64", "uint32", "uint64")
# `at` needs an atomic instruction.
_ATOMIC_DTYPES = {
    "add": (*_WORDS, "float16", "float32", "float64"),
    "subtract": ("int32", "uint32"),
    **dict.fromkeys(("maximum", "minimum"), (*_WORDS, "float32", "float64")),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), _WORDS),
}


def check_call(
    scope: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Raise if CuPy would. Returns the arguments by name, as far as their names are known."""
    named = dict(kwargs)
    if signature := signature_of(scope, name):
        try:
            named |= signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"CuPy's `{name}` differs from NumPy's: {error}") from None
    _require_on_device(name, [*_operands(name, args), *map(named.get, _ARRAY_KEYWORDS)])
    if name in DELEGATING and args and not hasattr(args[0], "dtype"):
        raise TypeError(f"CuPy's `{name}` takes an array, not a {type(args[0]).__name__}")
    sizes = [*map(named.get, _HOST_KEYWORDS), args[:1] if name in _TAKE_HOST_SHAPES else ()]
    if any(map(is_cupy, leaves(sizes))):
        raise TypeError(f"CuPy's `{name}` takes its sizes from the host: use `int` or `tolist`")
    for parameter, allowed in _ONLY_VALUES.get(name, {}).items():
        if parameter in named and not any(
            named[parameter] is v or v == named[parameter] for v in allowed
        ):
            raise TypeError(f"CuPy's `{name}` does not support this `{parameter}`")
    if gap := _not_implemented(name, named):
        raise NotImplementedError(f"CuPy's `{name}` does not support {gap}")
    return named


def _operands(name: str, args: Sequence[Any]) -> Sequence[Any]:
    if name in _JOINING and args and isinstance(args[0], list | tuple):
        return args[0]
    if name in ("copyto", "full", "full_like"):
        return [each for each in args[1:2] if isinstance(each, np.ndarray) and each.size > 1]
    if name == "repeat":
        return [each for each in args[1:2] if isinstance(each, np.ndarray)]
    return args[: _OPERANDS.get(name, 0)]


def _not_implemented(name: str, named: Mapping[str, Any]) -> str | None:
    if name == "pad" and named.get("mode") == "median":
        return "the mode `median`"
    if name == "histogram" and isinstance(named.get("bins"), str):
        return "a rule for its bins"
    if name == "choice" and "a" in named and named.get("size") is None:
        return "a call without `size`"
    return None


def check_ufunc(
    ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    # A generalized ufunc, such as `matmul`, has more keywords.
    if not ufunc.signature and (unknown := kwargs.keys() - _UFUNC_KEYWORDS[method]):
        raise TypeError(f"CuPy's `{name}` takes no `{min(unknown)}`")
    supported = _ATOMIC_DTYPES if method == "at" else _UFUNCS_WITH.get(method)
    if supported and ufunc.__name__ not in supported:
        raise NotImplementedError(f"CuPy has no `{name}`")
    operands = args if method in ("__call__", "outer") else args[:1]
    _require_on_device(name, [*operands, *leaves(kwargs.get("out"))])
    if method == "at" and args[0].dtype.name not in _ATOMIC_DTYPES[ufunc.__name__]:
        raise TypeError(f"CuPy's `{name}` does not support {args[0].dtype}")


def _require_on_device(name: str, operands: Sequence[Any]) -> None:
    for operand in operands:
        if isinstance(operand, np.ndarray | list | tuple):
            kind = "NumPy array" if isinstance(operand, np.ndarray) else type(operand).__name__
            raise TypeError(f"CuPy's `{name}` was given a {kind}, which is not on the device")
