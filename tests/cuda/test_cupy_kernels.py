"""`cupy.ElementwiseKernel` and `cupy.ReductionKernel` on the host."""

import numpy as np
import pytest

from opgen.emulator.faults import FaultKind, KernelFault, UnavailableError
from opgen.runtime.cuda.toolchain import CompileError

GRID = np.arange(600, dtype="f").reshape(3, 200) % 7


@pytest.fixture
def elementwise(on_host):
    def run(definition, *args, **keywords):
        def function(*args):
            import cupy

            return cupy.ElementwiseKernel(*definition)(*args, **keywords)

        return on_host(function, *args)

    return run


@pytest.mark.parametrize("dtype", ["float16", "complex64"])
def test_arrays_broadcast_and_a_strided_output_is_filled(elementwise, dtype):
    x, out = GRID.astype(dtype), np.zeros((200, 3), dtype).T
    assert elementwise(("T x, T y, T a", "T z", "z = a * x + y"), x, x[0], 2, out) is out
    np.testing.assert_array_equal(out, 2 * x + x[0])


def test_a_raw_array_is_checked_for_bounds(elementwise):
    definition = "raw T x", "T y", "y = x[x.size() - i]"
    with pytest.raises(KernelFault, match="reads element 200 of `args") as raised:
        elementwise(definition, GRID[0], size=200)
    assert raised.value.kind is FaultKind.OUT_OF_BOUNDS_READ
    assert raised.value.lines[0].text == "y = x[x.size() - i]"


@pytest.mark.parametrize(
    ("args", "error"),
    [((GRID, GRID.astype("d")), TypeError), ((GRID, GRID, GRID[0]), ValueError)],
)
def test_arguments_that_cupy_refuses_are_refused(elementwise, args, error):
    with pytest.raises(error):
        elementwise(("T x, T y", "T z", "z = x + y"), *args)


@pytest.mark.parametrize(
    ("operation", "error"), [("y = xx", CompileError), ("y = _ind.get()[0]", UnavailableError)]
)
def test_only_plain_statements_are_blamed_for_not_compiling(elementwise, operation, error):
    pytest.importorskip("cupy")
    with pytest.raises(error):
        elementwise(("T x", "T y", operation), GRID)


@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": -1, "keepdims": True}])
def test_a_reduction_takes_any_axis(on_host, options):
    def function(a):
        import cupy

        norm = cupy.ReductionKernel("T a", "T y", "a * a", "a + b", "y = sqrt(a)", "0")
        return norm(a, **options)

    np.testing.assert_allclose(on_host(function, GRID), np.linalg.norm(GRID, **options), 1e-6)
