"""The functions of NVIDIA's libdevice. The fast and approximate ones are exact here."""

import re
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from opgen.emulator.faults import NotCoveredError
from opgen.emulator.triton.numbers import (
    as_unsigned,
    bits,
    multiply_high,
    rounded,
    to_integer,
    unsigned_dtype,
)
from opgen.runtime.arrays import Array
from opgen.runtime.dtypes import DType

_Formula = Callable[..., Array]


def _special(name: str, values: Array) -> Array:
    """A function that NumPy lacks. It is hidden from the modes that watch the user's torch ops."""
    import torch

    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        result: Array = getattr(torch.special, name)(torch.from_numpy(values.copy())).numpy()
    return result


def _round_half_away(values: Array) -> Array:
    whole = np.trunc(values)
    return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)


def _gamma(values: Array) -> Array:
    sign = np.where((values < 0) & (np.floor(values) % 2 == 1), -1, 1)
    result: Array = sign * np.exp(_special("gammaln", values.astype(np.float64)))
    return result


def _norm(*parts: Array) -> Array:
    return reduce(np.hypot, parts)


def _bit_table(values: Array) -> Array:
    """The bits of each integer along a new last axis, lowest first."""
    places = np.arange(8 * values.itemsize, dtype=unsigned_dtype(values.dtype))
    table: Array = (bits(values)[..., None] >> places) & 1
    return table


def _reverse_bits(values: Array) -> Array:
    table = _bit_table(values)[..., ::-1]
    result: Array = (table << np.arange(table.shape[-1], dtype=table.dtype)).sum(-1)
    return result


def _permute_bytes(low: Array, high: Array, selector: Array) -> Array:
    pool = (high.astype(np.int64) << 32) | bits(low)
    picked = [((pool >> 8 * ((selector >> 4 * i) & 7)) & 0xFF) << 8 * i for i in range(4)]
    result: Array = reduce(np.bitwise_or, picked)
    return result


_AS_IN_NUMPY = (
    *("cbrt", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "expm1", "fabs", "floor", "fmod"),
    *("hypot", "isinf", "isnan", "isfinite", "ldexp", "log", "log10", "log1p", "log2"),
    *("nextafter", "rint", "signbit", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
)
_INVERSES = ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")
_AS_IN_TORCH = {
    **{name: name for name in ("erf", "erfc", "erfcx", "erfinv")},
    **{name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
    "cyl_bessel_i0": "i0",
    "cyl_bessel_i1": "i1",
    "lgamma": "gammaln",
    "normcdf": "ndtr",
    "normcdfinv": "ndtri",
}
# Each has a form for float32 whose name ends in "f".
FLOAT_FUNCTIONS: dict[str, _Formula] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERSES},
    **{name: partial(_special, special) for name, special in _AS_IN_TORCH.items()},
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _norm(*parts)),
    **dict.fromkeys(("logb", "ilogb"), lambda x: np.floor(np.log2(np.abs(x, dtype=np.float64)))),
    **dict.fromkeys(("round", "llround"), _round_half_away),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("pow", "powi"), np.power),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2, dtype=np.float64)),
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2, dtype=np.float64)),
    "erfcinv": lambda x: -_special("ndtri", x.astype(np.float64) / 2) / np.sqrt(2),
    "exp10": lambda x: np.power(10, x),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "fdivide": np.divide,
    "finite": np.isfinite,
    "fma": lambda x, y, z: x.astype(np.longdouble) * y + z,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "remainder": lambda x, y: x - np.rint(x.astype(np.longdouble) / y) * y,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "scalbn": np.ldexp,
    "tgamma": _gamma,
}
_OTHERS: dict[str, _Formula] = {
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("brev", "brevll"), _reverse_bits),
    **dict.fromkeys(("popc", "popcll"), lambda x: _bit_table(x).sum(-1)),
    **dict.fromkeys(("clz", "clzll"), lambda x: (_bit_table(x)[..., ::-1].cumsum(-1) == 0).sum(-1)),
    **dict.fromkeys(("ffs", "ffsll"), lambda x: np.where(x, _bit_table(x).argmax(-1) + 1, 0)),
    **dict.fromkeys(("mulhi", "mul64hi"), multiply_high),
    **dict.fromkeys(("umulhi", "umul64hi"), as_unsigned(multiply_high)),
    "byte_perm": _permute_bytes,
    "mul24": lambda x, y: (x << 8 >> 8) * (y << 8 >> 8),
    "umul24": lambda x, y: (x & 0xFFFFFF) * (y & 0xFFFFFF),
    "hadd": lambda x, y: (x.astype(np.int64) + y) >> 1,
    "rhadd": lambda x, y: (x.astype(np.int64) + y + 1) >> 1,
    "uhadd": lambda x, y: (bits(x).astype(np.int64) + bits(y)) >> 1,
    "urhadd": lambda x, y: (bits(x).astype(np.int64) + bits(y) + 1) >> 1,
    "sad": lambda x, y, z: np.abs(x.astype(np.int64) - y) + z,
    "usad": lambda x, y, z: np.abs(bits(x).astype(np.int64) - bits(y)) + z,
    "double2hiint": lambda x: bits(x) >> 32,
    "double2loint": bits,
    "hiloint2double": lambda high, low: (high.astype(np.int64) << 32 | bits(low)).view(np.float64),
    "isfinited": np.isfinite,
    "isinfd": np.isinf,
    "isnand": np.isnan,
    "signbitd": np.signbit,
}
_ARITHMETIC: dict[str, _Formula] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": FLOAT_FUNCTIONS["rsqrt"],
    "ma": FLOAT_FUNCTIONS["fma"],
    "maf": FLOAT_FUNCTIONS["fma"],
}
_TO_WHOLE: dict[str, _Formula] = {"n": np.rint, "z": np.trunc, "u": np.ceil, "d": np.floor}


def function(symbol: str, dtype: DType) -> _Formula:
    """The function of that name, whose result has `dtype`."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    if "_as_" in name:
        return lambda values: values.view(dtype)
    if match := re.fullmatch(r"(u?)[a-z]+2(u?)[a-z]+_r([nzud])", name):
        return partial(_convert, bool(match[1]), bool(match[2]), match[3], dtype)
    if match := re.fullmatch(rf"[fd]({'|'.join(_ARITHMETIC)})_r([nzud])", name):
        exact, direction = _ARITHMETIC[match[1]], match[2]
        return lambda first, *rest: rounded(
            exact(first.astype(np.longdouble), *rest), dtype, direction
        )
    floating = FLOAT_FUNCTIONS.get(name) or FLOAT_FUNCTIONS.get(name.removesuffix("f"))
    formula = _OTHERS.get(name) or floating
    if formula is None:
        raise NotCoveredError(f"the external function {symbol}")
    return lambda *operands: formula(*operands).astype(dtype, copy=False)


def _convert(
    from_unsigned: bool, to_unsigned: bool, direction: str, dtype: DType, values: Array
) -> Array:
    if dtype.kind == "f":
        return rounded(bits(values) if from_unsigned else values, dtype, direction)
    whole = _TO_WHOLE[direction](values)
    return to_integer(whole, unsigned_dtype(dtype) if to_unsigned else dtype).view(dtype)
