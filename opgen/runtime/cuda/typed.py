"""One whole CUDA kernel, built for each of several dtypes."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opgen.runtime.cuda import launch, prelude
from opgen.runtime.cuda.program import Program, RawKernel
from opgen.runtime.dtypes import TRAINABLE, dtype_name

MAX_RANK = 16  # The room in shape.cuh

_REDUCTION = re.compile(r"\b(warp|block)_(sum|max|min|reduce)\b")


class TypedKernels(dict[str, RawKernel]):
    """A `RawKernel` for each dtype, as in `KERNELS[x.dtype](grid, block, args)`.

    In the code, `Stored` is the dtype as it lies in memory, `T` the type to compute in, and `Real`
    the floating type that goes with it. The namespace `opgen` has `thread_index`, `thread_count`,
    and the reductions `warp_sum`, `block_sum`, `_max`, `_min` and `_reduce`.
    """

    def __init__(
        self,
        code: str,
        name: str,
        *,
        dtypes: Iterable[DTypeLike] = TRAINABLE,
        options: Sequence[str] = (),
    ) -> None:
        names = map(prelude.supported, dtypes)
        super().__init__({dtype: _TypedKernel(code, name, options, dtype) for dtype in names})
        self.name = name

    def __getitem__(self, dtype: Any) -> RawKernel:
        if dtype_name(dtype) not in self:
            raise TypeError(f"the CUDA kernel {self.name} takes {', '.join(self)}, not {dtype}")
        return super().__getitem__(dtype_name(dtype))


class _TypedKernel(RawKernel):
    def __init__(self, code: str, name: str, options: Sequence[str], dtype: str) -> None:
        super().__init__(code, name, options)
        self._dtype = dtype

    @cached_property
    def program(self) -> Program:
        headers = ["reduce.cuh"] if _REDUCTION.search(self.code) else []
        if "opgen::Shape" in self.code:
            headers.append("shape.cuh")
        lines = [
            prelude.text([self._dtype], *headers),
            f"using Stored = {prelude.STORED_TYPES[self._dtype]};",
            "using T = opgen::Types<Stored>::Value;",
            "using Real = opgen::Types<Stored>::Real;",
            self._origin.marked(self.code),
        ]
        return Program("\n".join(lines), [self.name], self.options)


def shape_of(array: Any) -> Any:
    """The value of an `opgen::Shape` parameter. For None it has no dimensions and no elements."""
    shape = np.zeros(1, [("ndim", "i8"), ("size", "i8"), ("sizes", "i8", MAX_RANK)])
    if array is not None:
        if array.ndim > MAX_RANK:
            raise ValueError(f"a kernel takes {MAX_RANK} dimensions at most, not {array.ndim}")
        shape["ndim"], shape["size"] = array.ndim, array.size
        shape["sizes"][0, : array.ndim] = array.shape
    return shape


def grid_for(count: int) -> tuple[tuple[int], tuple[int]]:
    """The grid and the block for a loop over `count` elements. The grid is never empty."""
    return (max(1, launch.blocks_for(count)),), (launch.THREADS,)
