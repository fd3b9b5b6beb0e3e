"""What opgen knows of each dtype, by the name that torch, NumPy and ml_dtypes share."""

from typing import NamedTuple


class Dtype(NamedTuple):
    """`kind` is `bool`, `int`, `uint`, `float` or `complex`.

    `epsilon` is the gap between 1 and the next number. `tolerance` is the relative difference that
    another order of summation, a fused multiply-add or a rounded intermediate may make. It counts
    twice, for a value and for its array's largest, so that of float8 allows one step.
    """

    kind: str
    epsilon: float = 0.0
    tolerance: float = 0.0
    in_numpy: bool = True


# The commonest come first, since a search tries them in this order.
DTYPES = {
    "float32": Dtype("float", 2.0**-23, 1e-4),
    "float64": Dtype("float", 2.0**-52, 1e-6),
    "int64": Dtype("int"),
    "float16": Dtype("float", 2.0**-10, 1e-2),
    "bfloat16": Dtype("float", 2.0**-7, 6e-2, in_numpy=False),
    "int32": Dtype("int"),
    "bool": Dtype("bool"),
    "uint8": Dtype("uint"),
    "complex64": Dtype("complex", 2.0**-23, 1e-4),
    "int8": Dtype("int"),
    "int16": Dtype("int"),
    "complex128": Dtype("complex", 2.0**-52, 1e-6),
    "float8_e4m3fn": Dtype("float", 2.0**-3, 0.07, in_numpy=False),
    "float8_e5m2": Dtype("float", 2.0**-2, 0.13, in_numpy=False),
    "uint16": Dtype("uint"),
    "uint32": Dtype("uint"),
    "uint64": Dtype("uint"),
    "complex32": Dtype("complex", 2.0**-10, 1e-2, in_numpy=False),
    "float8_e4m3fnuz": Dtype("float", 2.0**-3, 0.07, in_numpy=False),
    "float8_e5m2fnuz": Dtype("float", 2.0**-2, 0.13, in_numpy=False),
    "float8_e8m0fnu": Dtype("float", 1.0, 0.5, in_numpy=False),
}
NUMPY_DTYPES = tuple(name for name, dtype in DTYPES.items() if dtype.in_numpy)
COMMON_DTYPES = tuple(DTYPES)[:9]

# Other words for a dtype, as schemas, C++ and error messages spell them, in lower case.
SYNONYMS = {
    "float": ("float32",),
    "floating": ("float32",),
    "double": ("float64",),
    "half": ("float16",),
    "fp16": ("float16",),
    "bf16": ("bfloat16",),
    "long": ("int64",),
    "int": ("int32", "int64"),
    "integer": ("int64", "int32"),
    "integral": ("int64", "int32"),
    "short": ("int16",),
    "char": ("int8",),
    "byte": ("uint8",),
    "boolean": ("bool",),
    "complex": ("complex64",),
    "complexfloat": ("complex64",),
    "complexdouble": ("complex128",),
    "float8": ("float8_e4m3fn", "float8_e5m2"),
    "fp8": ("float8_e4m3fn", "float8_e5m2"),
}
# PyTorch's numbering, which schemas use for the default of a ScalarType.
NUMBERED_DTYPES = (
    *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"),
    *("complex32", "complex64", "complex128", "bool"),
)


def is_inexact(dtype: str) -> bool:
    return dtype in DTYPES and DTYPES[dtype].kind in ("float", "complex")


def is_integer(dtype: str) -> bool:
    return dtype in DTYPES and DTYPES[dtype].kind in ("int", "uint")
