"""CuPy code on arrays of over 2^31 elements, which are mapped and never touched."""

import numpy as np
import pytest

from opgen.emulator import huge
from opgen.emulator.faults import FaultKind, GridLimitError, UnavailableError
from opgen.emulator.journal import Journal
from opgen.runtime import RawKernel

SHAPE = 1 << 16, 36_864
SOURCE = """
template <class Index> __device__ void copy(const float* x, float* y, Index width) {
  const Index at = Index(blockIdx.x) * width + threadIdx.x;
  y[at] = x[at];
}
extern "C" {
__global__ void wide(const float* x, float* y, long long width) { copy(x, y, width); }
__global__ void narrow(const float* x, float* y, int width) { copy(x, y, width); }
__global__ void counted(const float* x, float* y, int count) {
  if (int(threadIdx.x) < count) y[threadIdx.x] = x[threadIdx.x];
}
}"""


@pytest.fixture
def huge_call(on_host):
    def call(function):
        with huge.untouched():
            x = huge.zeros(np.zeros(1, "f4"), SHAPE)
            with Journal.of(x=x) as journal:
                return on_host(function, x), journal

    return call


@pytest.mark.parametrize(
    ("name", "said"),
    [("wide", None), ("narrow", "wraps, and so reads outside `x`"), ("counted", "32-bit count")],
)
def test_an_offset_or_a_count_that_wraps(huge_call, name, said):
    def function(x):
        import cupy

        number = x.size if name == "counted" else x.shape[1]
        RawKernel(SOURCE, name)((len(x),), (32,), (x, cupy.empty_like(x), number))

    faults = huge_call(function)[1].faults
    assert [(x.kind, said in x.summary) for x in faults] == (
        [(FaultKind.INDEX_OVERFLOW, True)] if said else []
    )


def test_rows_do_not_fit_in_y(huge_call):
    with pytest.raises(GridLimitError):
        huge_call(lambda x: RawKernel(SOURCE, "wide")((1, len(x)), (32,), (x, x, 1)))


def test_array_code_gives_only_shapes_and_dtypes(huge_call):
    def function(x):
        import cupy

        assert cupy.ascontiguousarray(x) is x and cupy.ascontiguousarray(x.T).flags.c_contiguous
        assert cupy.full(3, 1 << 30).tolist() == [1 << 30] * 3
        made = x.astype("i1"), x > x[:1], cupy.zeros(x.size, "f2"), x.reshape(-1, 2)
        return [(each.shape, each.dtype.name) for each in made]

    size = SHAPE[0] * SHAPE[1]
    expected = [(SHAPE, "int8"), (SHAPE, "bool"), ((size,), "float16"), ((size // 2, 2), "float32")]
    assert huge_call(function)[0] == expected


@pytest.mark.parametrize("function", [lambda x: x.sum(), lambda x: x.T.ravel(), lambda x: x.get()])
def test_what_needs_the_values_is_refused(huge_call, function):
    with pytest.raises(UnavailableError, match="needs the values of a huge array"):
        huge_call(function)
