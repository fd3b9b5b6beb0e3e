"""Launches and array code that a device refuses, beside their neighbours that it takes."""

import numpy as np
import pytest

from opgen.emulator.faults import LaunchError, UnavailableError
from opgen.runtime import RawKernel

SOURCE = """extern "C" __global__ void __launch_bounds__(512) k(float* y, int n, float a, long b) {
  __shared__ float s[256];
  if (threadIdx.x + blockIdx.x == 0) *y = s[n] = n + a + b;
}"""
GOOD = {"grid": (1,), "block": (1,), "y": ..., "n": 1, "a": np.float32(2), "b": 3, "shared": 0}


@pytest.fixture
def launch(on_host):
    def with_changes(opt_in=None, **changes):
        kernel, given = RawKernel(SOURCE, "k"), GOOD | changes
        if opt_in:
            kernel.max_dynamic_shared_size_bytes = opt_in

        def function(y):
            arguments = [y if given[name] is ... else given[name] for name in "ynab"]
            kernel(given["grid"], given["block"], arguments, shared_mem=given["shared"])
            return y

        return on_host(function, np.zeros(1, "f"))[0]

    return with_changes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"block": (33, 32)}, "1056 threads in a block"),
        ({"block": (1, 1, 65)}, r"a block of \(1, 1, 65\)"),
        ({"grid": (1, 65536)}, r"a grid of \(1, 65536, 1\)"),
        ({"shared": 48 << 10}, "needs 50176 bytes of shared memory"),
        ({"shared": 70000, "opt_in": 65536}, "`max_dynamic_shared_size_bytes` is 65536"),
        ({"a": 2.0}, "a Python float, which is passed as float64, but its parameter is a `float`"),
        ({"a": np.int32(2)}, "argument 3 of k is int32"),
        ({"n": np.float32(1)}, "argument 2 of k is float32"),
        ({"b": np.int32(3)}, "an integer of 8 bytes"),
        ({"n": ...}, "argument 2 of k is an array"),
        ({"y": np.zeros(1, "f")}, "a NumPy array, which is not on the device"),
        ({"b": [3]}, "a list"),
    ],
)
def test_a_launch_that_no_device_makes_is_refused(launch, changes, message):
    with pytest.raises(LaunchError, match=message):
        launch(**changes)


def test_launch_bounds_limit_a_block(launch):
    pytest.importorskip("cuda.bindings.nvrtc")
    with pytest.raises(LaunchError, match="`__launch_bounds__` allow 512"):
        launch(block=(513,))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"grid": (0,)},
        {"shared": 47 << 10},
        {"shared": 65536, "opt_in": 65536},
        {"b": np.array([3])},
    ],
)
def test_a_launch_at_the_limits_is_made(launch, changes):
    assert launch(**changes) == 6


def evaluate(on_host, expression):
    def function(x):
        import cupy

        return eval(expression, {"cupy": cupy, "np": np, "x": x})

    return on_host(function, np.array([3, 1, 2], "f"))


@pytest.mark.parametrize(
    "expression",
    [
        "np.asarray(x)",
        "x + np.ones(3)",
        "cupy.where(np.ones(3, bool), x, x)",
        "cupy.concatenate([x, np.ones(3)])",
        "x.get()",
        "cupy.copyto(x, np.ones(3))",
        "range(x.argmax())",
        "x + np.array(1.0)",
        "x * [1, 2, 3]",
        "cupy.sum([x, x])",
        "cupy.exp(x, out=np.ones(3, 'f'))",
        "cupy.clip(x, np.zeros(3), 1)",
        "cupy.searchsorted(x, np.ones(2))",
        "cupy.zeros(x.argmax())",
        "x + cupy.sum(np.ones((2, 3)), 0)",
    ],
)
def test_numpy_and_device_arrays_do_not_mix(on_host, expression):
    with pytest.raises(TypeError):
        evaluate(on_host, expression)


@pytest.mark.parametrize(
    "expression",
    [
        "x.sum(where=x > 0)",
        "np.max(x, initial=0)",
        "cupy.clip(x, min=0)",
        "cupy.take(x, x.argmax(), mode='clip')",
        "cupy.add(x, x, where=x > 0, out=x)",
        "cupy.maximum.accumulate(x)",
        "cupy.multiply.at(x, [0], 2)",
        "cupy.add.at(x.astype('i1'), [0], 2)",
        "cupy.sort(x, kind='quicksort')",
        "x.astype('d', casting='safe')",
        "cupy.random.choice(3)",
        "x.astype(np.longdouble)",
    ],
)
def test_a_call_that_only_numpy_takes_is_refused(on_host, expression):
    pytest.importorskip("cupy")
    with pytest.raises((TypeError, ValueError, NotImplementedError), match="CuPy"):
        evaluate(on_host, expression)


@pytest.mark.parametrize(
    "expression",
    [
        "cupy.nditer(x)",
        "cupy.linalg.no_such(x)",
        "x.resize(2)",
        "x.flags.writeable",
        "cupy.random.default_rng(0).normal(0, 1, 3)",
    ],
)
def test_what_cupy_lacks_is_lacking(on_host, expression):
    pytest.importorskip("cupy")
    with pytest.raises(AttributeError, match="has no attribute"):
        evaluate(on_host, expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("np.sort(np.abs(-x)) * np.float32(2)", [2, 4, 6]),
        ("x[np.array([2, 0])] + cupy.asarray(np.ones(2))", [3, 4]),
        ("cupy.full(2, x.sum().get() + cupy.count_nonzero(x).get() + float(x[0]))", [12, 12]),
        ("(cupy.add.at(x, x.argmin(), 4), x[1:].__iadd__(1), x)[-1]", [3, 6, 3]),
        ("cupy.linalg.norm(x.reshape(1, -1).T, axis=1)", [3, 1, 2]),
        ("cupy.array(cupy.exp(cupy.ones((2, 3)).T).strides)", [16, 8]),
        ("cupy.array(cupy.ones((2, 3)).T.astype('f').strides)", [4, 12]),
        ("cupy.random.default_rng(0).random(2, dtype='f') < 1", [True, True]),
        ("cupy.array(cupy.random.normal(0, 1, 3, 'f').itemsize)", 4),
        ("(x * 100 - 150).astype('u1')", [150, 0, 50]),
        ("cupy.asarray((x - 2) * 1e10, 'i4')", [2**31 - 1, -(2**31), 0]),
        ("(y := cupy.ones(3, 'u4'), y.__setitem__(..., x - 2))[0]", [1, 0, 0]),
        ("(x * 0 + 1e-38 > 0) | (x * 1e-20 * 1e-20 > 0)", [False, False, False]),
        ("x.astype('d') * 1e-310 > 0", [True, True, True]),
    ],
)
def test_array_code_that_cupy_takes_is_run(on_host, expression, expected):
    assert evaluate(on_host, expression).tolist() == expected


@pytest.mark.parametrize(
    "expression",
    [
        "x[cupy.array([5])]",
        "cupy.fuse(abs)(x)",
        "__import__('cupyx.scipy.special').scipy.special.erf(x)",
        "x.__cuda_array_interface__",
    ],
)
def test_what_only_cupy_can_do_gets_no_verdict(on_host, expression):
    with pytest.raises(UnavailableError):
        evaluate(on_host, expression)
