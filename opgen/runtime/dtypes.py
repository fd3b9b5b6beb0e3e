"""The dtypes that kernels take. `ml_dtypes` supplies those that NumPy lacks, when one is used."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

DType: TypeAlias = np.dtype[Any]

BOOLEAN = ("bool",)
INTEGER = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATING = ("float16", "float32", "float64")
BFLOAT16 = ("bfloat16",)
FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
COMPLEX = ("complex64", "complex128")

# What a model computes in, and so what a kernel takes unless it says otherwise.
TRAINABLE = FLOATING + BFLOAT16
ML_DTYPES = frozenset({*BFLOAT16, *FLOAT8, "float8_e8m0fnu"})


def as_dtype(dtype: DTypeLike) -> DType:
    """`numpy.dtype`, which also knows bfloat16 and the float8 types by name."""
    if isinstance(dtype, str) and dtype in ML_DTYPES:
        try:
            dtype = getattr(import_module("ml_dtypes"), dtype)
        except ImportError as error:
            raise ImportError(f"{dtype} needs ml_dtypes: pip install ml_dtypes") from error
    return np.dtype(dtype)


def dtype_name(dtype: DTypeLike) -> str:
    """The name of a dtype. It imports nothing, so a kernel may list dtypes that never come."""
    return dtype if isinstance(dtype, str) and dtype in ML_DTYPES else np.dtype(dtype).name


def is_ml_dtype(dtype: DType) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def working_dtype(dtype: DTypeLike) -> DType:
    """The dtype of arithmetic: float32 for the narrower floats, which are only stored."""
    name = dtype_name(dtype)
    return np.dtype("float32" if name == "float16" or name in ML_DTYPES else name)


def promote(dtypes: Sequence[DType], scalars: Sequence[Any] = ()) -> DType:
    """NumPy's promotion. A float of `ml_dtypes` outranks integers and numbers, as in torch."""
    floats = {dtype for dtype in dtypes if dtype.kind not in "biu"}
    if not any(map(is_ml_dtype, floats)):
        return np.result_type(*dtypes, *scalars)
    if len(floats) == 1 and not any(isinstance(scalar, complex) for scalar in scalars):
        return floats.pop()
    return np.result_type(*map(working_dtype, floats), *scalars)


def can_narrow(source: DType, target: DType) -> bool:
    """Whether a value may be stored in `target` with a cast that stays within its kind."""
    return bool(np.can_cast(working_dtype(source), working_dtype(target), "same_kind"))
