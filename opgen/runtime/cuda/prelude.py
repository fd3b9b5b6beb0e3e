"""The C++ that precedes a kernel which opgen builds for several dtypes, and those dtypes' names."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import DTypeLike

from opgen.runtime.dtypes import COMPLEX, dtype_name, working_dtype

STORED_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float8_e4m3fn": "opgen::Float8E4M3FN",
    "float8_e5m2": "opgen::Float8E5M2",
    "float8_e4m3fnuz": "opgen::Float8E4M3FNUZ",
    "float8_e5m2fnuz": "opgen::Float8E5M2FNUZ",
    "bfloat16": "opgen::BFloat16",
    "float16": "opgen::Half",
    "float32": "float",
    "float64": "double",
    "complex64": "thrust::complex<float>",
    "complex128": "thrust::complex<double>",
}
# The types that follow from the tensors' own. Each is also a name in C++.
DERIVED_TYPES = ("T", "Real")


def supported(dtype: DTypeLike) -> str:
    """The name of a dtype, which must have a C++ type."""
    name = dtype_name(dtype)
    if name not in STORED_TYPES:
        raise TypeError(f"a CUDA kernel takes {', '.join(STORED_TYPES)}, not {dtype}")
    return name


def resolved(type_: str, dtype: str) -> str:
    """The dtype that `type_` stands for when the tensors have `dtype`, as in `opgen::Types`."""
    if type_ not in DERIVED_TYPES:
        return type_
    value = working_dtype(dtype)
    if type_ == "T":
        return value.name
    return np.finfo(value).dtype.name if value.kind in "fc" else "float64"


def item_size(dtype: str) -> int:
    """The bytes in one element. It does not need `ml_dtypes`."""
    if dtype.startswith("float8"):
        return 1
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def text(dtypes: Iterable[str], *headers: str) -> str:
    """`types.cuh` and other headers, written out so that every cache of kernels sees them."""
    macros = ["#define OPGEN_COMPLEX"] if any(dtype in COMPLEX for dtype in dtypes) else []
    return "\n".join([*macros, *map(_header, ("types.cuh", *headers))])


@cache
def _header(name: str) -> str:
    header = files("opgen.runtime.cuda") / "include" / name
    return f'#line 1 "<opgen>/{name}"\n' + header.read_text("utf-8")
