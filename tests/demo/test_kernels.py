"""Each CUDA kernel of the demo library beside its reference: on the host, and on a GPU if any."""

import subprocess
import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from opgen.runtime import working_dtype
from opgen.runtime.arrays import leaves, map_leaves

TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy")
    if not module.is_available():
        pytest.skip("needs a CUDA device")
    return module


@pytest.fixture(params=["host", pytest.param("device", marks=pytest.mark.gpu)])
def cuda(request):
    """Call an overload's CUDA kernel on NumPy arguments, and return its results and arguments."""
    if request.param == "host":
        request.getfixturevalue("compiler")
        return lambda op, args, kwargs: (op.on_host(*args, **kwargs), args, [*kwargs.values()])
    cupy = request.getfixturevalue("cupy")

    def up(value):
        return cupy.asarray(value) if isinstance(value, np.ndarray) else value

    def call(op, args, kwargs):
        args, kwargs = map_leaves(up, args), {k: map_leaves(up, v) for k, v in kwargs.items()}
        kwargs |= {"device": "cuda"} if "device" in op.signature.keywords else {}
        seen = op(*args, **kwargs), args, [*kwargs.values()]
        return map_leaves(lambda v: v.get() if isinstance(v, cupy.ndarray) else v, seen)

    return call


def arrays(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, np.ndarray)]


def transposed(value):
    return np.asfortranarray(value) if isinstance(value, np.ndarray) else value


@pytest.mark.xdist_group("demo kernels")  # Or each worker would compile them all.
@pytest.mark.parametrize("layout", [lambda value: value, transposed], ids=["dense", "transposed"])
@pytest.mark.parametrize(
    ("floating", "integer", "shape"),
    [
        ("float16", "int8", (5, 3, 7)),
        ("bfloat16", "int32", (3, 2, 40)),
        ("float32", "uint16", (2, 3, 700)),
        ("float64", "int64", (4, 1)),
    ],
)
def test_every_overload_agrees_with_its_reference(
    cuda, overloads, sample, floating, integer, shape, layout
):
    options = {"floating": floating, "integer": integer, "shape": shape, "start": 0, "length": 1}
    # With equal bounds, the two random streams cannot show.
    options |= {"training": floating != "float64", "lower": 0.25, "upper": 0.25}
    for name, op in overloads.items():
        if name == "rand":
            continue
        (args, kwargs), (same_args, same_kwargs) = sample(op, **options), sample(op, **options)
        expected = op(*args, **kwargs), args, [*kwargs.values()]
        actual = cuda(op, map_leaves(layout, same_args), same_kwargs)
        for ours, theirs in zip(arrays(actual), arrays(expected), strict=True):
            allowed = (TOLERANCES | {"bfloat16": 3e-2}).get(theirs.dtype.name, 0)
            pair = (array.astype(working_dtype(array.dtype)) for array in (ours, theirs))
            np.testing.assert_allclose(*pair, allowed, allowed, err_msg=name)
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name


def test_rrelu_draws_each_slope_from_its_range(cuda, ops):
    x = np.tile(np.float32([-2, 2]), 5000)
    arguments = x, np.zeros_like(x), 0.1, 0.3, True
    result, (_, noise, *_), _ = cuda(ops.rrelu_with_noise.default, arguments, {})
    np.testing.assert_array_equal(result, x * noise)
    assert set(noise[1::2]) == {1}
    np.testing.assert_allclose(np.quantile(noise[::2], [0, 0.5, 1]), [0.1, 0.2, 0.3], atol=0.01)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_rand_is_uniform_and_stays_below_one(cuda, ops, dtype):
    values, _, _ = cuda(ops.rand.default, ([200, 500],), {"dtype": np.dtype(dtype)})
    assert (values.shape, values.dtype) == ((200, 500), dtype)
    assert 0 <= values.min() < values.max() < 1
    assert abs(values.mean(dtype=float) - 0.5) < 0.01


def test_rand_draws_on_the_device_that_it_is_given(ops, monkeypatch):
    entered = []
    cupy = ModuleType("cupy")
    vars(cupy).update(random=np.random, asarray=np.asarray, minimum=np.minimum)
    cupy.cuda = SimpleNamespace(Device=lambda index: nullcontext(entered.append(index)))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert [ops.rand([2], device=name).shape for name in ("cuda", "cuda:1")] == [(2,), (2,)]
    assert entered == [1]


def test_sgd_takes_more_parameters_than_one_launch_holds(cuda, ops):
    params, grads, buffers = ([np.full(size, v) for size in range(150)] for v in (1.0, 2.0, 0.0))
    _, (params, _, buffers), _ = cuda(
        ops.fused_sgd_.default, (params, grads, buffers), {"lr": 0.25}
    )
    assert (set(np.concatenate(params)), set(np.concatenate(buffers))) == ({0.5}, {2})


@pytest.mark.gpu
def test_a_device_takes_more_elements_than_32_bits_count(cupy, ops):
    if cupy.cuda.Device().mem_info[0] < 5 << 30:
        pytest.skip("needs 5 GiB of device memory")
    x = cupy.zeros(2**32 + 19, "uint8")
    ops.bitwise_or_(ops.bitwise_or_(x, 1)[1:], 2)
    assert (int(x[0]), int(x[1:].min()), int(x.max())) == (1, 3, 3)


@pytest.mark.gpu
def test_torch_ops_run_on_the_current_stream(cupy, demo):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
        torch.cuda._sleep(1 << 28)  # A kernel on any other stream would now overtake the next line.
        x += 1
        result = demo.bitwise_left_shift(x, 2) + demo.bitwise_or_(x, 8)
        assert result.unique().tolist() == [13]
        assert demo.rand([3], device="cuda").is_cuda


def test_generated_code_is_current(opgen, root):
    assert opgen("generate", "--check", cwd=root).status == 0


def test_the_gpu_benchmark_skips_without_a_device(root):
    command = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, root / "benchmarks/gpu_bandwidth.py"]
    assert subprocess.check_output(command, text=True).startswith("skipped")
