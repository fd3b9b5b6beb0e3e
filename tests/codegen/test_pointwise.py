"""The frame round a scalar CUDA body, run on the host."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.runtime import BFLOAT16, COMPLEX, FLOAT8, as_dtype
from opgen.runtime.cuda import launch

pytestmark = pytest.mark.usefixtures("compiler")

AXPY = (
    """
    - func: axpy(Tensor x, Tensor y, Scalar a=3) -> Tensor
      tags: pointwise
      autogen: axpy.out, axpy_
    """,
    """
    def axpy_cpu(x, y, a): return a * x + y
    axpy_cuda = Pointwise("result = a * x + y;", dtypes=["int8", "int64", "float16", "float32"])
    """,
)


def one_op(library, schema, body, options=""):
    registry = f"- func: {schema}\n  tags: pointwise"
    return library(registry, f"f_cpu = None\nf_cuda = Pointwise({body!r}, {options})").ops.f.default


@st.composite
def views(draw, shape, buffer, *, broadcast):
    """An array of that shape in `buffer`, with any offset, steps and order of axes."""
    if broadcast:
        shape = [draw(st.sampled_from([size, size, size, 1])) for size in shape]
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    padded = [shape[axis] * abs(steps[axis]) for axis in order]
    start = draw(st.sampled_from([0, 0, 1, 16]))
    block = buffer[start : start + int(np.prod(padded))].reshape(padded)
    return block.transpose(np.argsort(order).astype(int))[
        (*(slice(None, None, s) for s in steps), ...)
    ]


def test_any_layout_dtype_and_overlap_gives_numpys_answer_and_writes_nothing_else(library):
    op, pattern = library(*AXPY).ops.axpy.out, np.arange(40_000) % 23

    @settings(derandomize=True, deadline=None, max_examples=300, database=None)
    @given(st.data())
    def check(data):
        shape = data.draw(st.lists(st.sampled_from([0, 1, 2, 3, 5, 17]), max_size=3))
        dtype = data.draw(st.sampled_from(["int8", "int64", "float16", "float32"]))
        memory, apart = (pattern.astype(d) for d in (dtype, "int8"))
        x = data.draw(views(shape, memory, broadcast=False))
        y = data.draw(views(shape, data.draw(st.sampled_from([memory, apart])), broadcast=True))
        out = data.draw(views(shape, memory, broadcast=False))
        before = memory.copy()
        out[...] = 3 * x + y
        expected, memory[...] = memory.copy(), before
        assert op.on_host(x, y, out=out) is out
        assert np.array_equal(memory, expected)

    check()


def test_cupy_arrays_are_launched_through_cupy(library, mock_cupy):
    ops, x = library(*AXPY).ops, np.arange(40, dtype="float32")
    on_device, small = mock_cupy.ndarray(x.copy()), mock_cupy.ndarray(np.ones(1, "int8"))
    np.testing.assert_array_equal(ops.axpy(on_device, on_device).array, 4 * x)
    assert ops.axpy_(on_device, small) is on_device
    np.testing.assert_array_equal(on_device.array, 3 * x + 1)


def test_few_blocks_and_many_dimensions_cover_every_element(library, monkeypatch):
    op = library(*AXPY).ops.axpy.default
    monkeypatch.setattr(launch, "MAX_BLOCKS", 2)
    values = np.arange(3**10)
    for x in (values, values[::2], values.reshape((3,) * 10).T):
        np.testing.assert_array_equal(op.on_host(x, x, 1), 2 * x)


def test_offsets_have_64_bits(library):
    op = library(*AXPY).ops.axpy_.default
    try:
        untouched = np.zeros(2**32 + 1, "int8")
    except MemoryError:
        pytest.skip("needs 4 GiB of address space")
    x = untouched[:: 2**31]
    op.on_host(x, np.array([1, 2, 3], "int8"))
    assert x.tolist() == [1, 2, 3]


def test_the_contiguous_kernel_runs_only_on_dense_aligned_arrays():
    memory = np.zeros(80, "float32")
    aligned = memory[-memory.ctypes.data % 16 // 4 :][:64]

    def is_contiguous(*arrays):
        return launch.plan(launch.dimensions(arrays[-1].shape, arrays), arrays, 4).contiguous

    assert is_contiguous(aligned, aligned)
    assert is_contiguous(aligned.reshape(8, 8).T, aligned.reshape(8, 8).T)
    assert not is_contiguous(aligned[1:], aligned[:-1])
    assert not is_contiguous(aligned[:1], aligned)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float32"])
def test_the_contiguous_kernel_loads_and_stores_128_bits(library, nvrtc, dtype):
    ptx = library(*AXPY).ops.axpy.default.kernel("host").program_for([dtype]).ptx()
    (kernel,) = [entry for entry in ptx.split(".entry ") if entry.startswith("axpy_cuda_contig")]
    wide = re.findall(r"(ld|st)\.global\.(?:v4\.\w32|v2\.\w64)", kernel)
    assert wide[:3] == ["ld", "ld", "st"]
    assert ".local" not in ptx


def test_a_derived_form_keeps_the_rules_of_out(library):
    ops, x = library(*AXPY).ops, np.ones(3, "int8")
    with pytest.raises(TypeError, match=r"axpy\.out: `out` has dtype int64"):
        ops.axpy.out.on_host(x, x, out=np.zeros(3, "int64"))
    with pytest.raises(ValueError, match=r"axpy_: `x` has shape \(1,\)"):
        ops.axpy_.default.on_host(x[:1], x)
    with pytest.raises(TypeError, match="takes int8, int64, float16, float32, not float64"):
        ops.axpy.default.on_host(x, x, 0.5)
    assert ops.axpy_.default.on_host(x, np.ones(3, "int64")).tolist() == [4, 4, 4]


def test_float16_is_rounded_as_numpy_does(library):
    op = one_op(library, "f(Tensor x, float by) -> Tensor", "result = x * by;")
    every = np.arange(2**16, dtype="uint16").view("float16")
    for by in (1, 0.5, 1.5, 1 / 3):
        with np.errstate(all="ignore"):
            expected = (every.astype("float32") * np.float32(by)).astype("float16")
        np.testing.assert_array_equal(op.on_host(every, by), expected)


def test_several_results_optionals_and_reserved_names(library):
    op = one_op(
        library,
        "f(Tensor new, Tensor? floor, Tensor(a!)? seen, int? T) -> (Tensor top, Tensor above)",
        "top = has_floor ? max(new_, floor) : new_; above = has_T_ && top > T_; seen += 1;",
        'dtype_of={"above": "bool"}',
    )
    x, seen = np.arange(5.0), np.zeros(5, "float32")
    top, above = op.on_host(x, np.array(2.0), seen, 2)
    assert (top.tolist(), above.tolist()) == ([2, 2, 2, 3, 4], [False] * 3 + [True] * 2)
    assert seen.tolist() == [1] * 5
    top, above = op.on_host(x, None, None, None)
    assert (top.tolist(), above.any()) == (x.tolist(), False)


def test_one_body_serves_declared_in_place_out_and_destination_first_forms(library):
    schemas = [
        "f_(Tensor(a!) self) -> Tensor(a!)",
        "f.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)",
        "g(Tensor! dst, Tensor self) -> ()",
    ]
    entries = [f"- func: {s}\n  dispatch: {{CPU: x, CUDA: body}}\n" for s in schemas]
    ops = library("".join(entries), 'x = None\nbody = Pointwise("result = self + 1;")').ops
    x, y, z = np.zeros(3), np.zeros(3), np.zeros(3)
    ops.f.out.on_host(ops.f_.default.on_host(x), out=y)
    ops.g.default.on_host(z, y)
    assert [x[0], y[0], z[0]] == [1, 2, 3]


def test_random_numbers_follow_the_generator_and_their_distribution(library):
    op = one_op(
        library,
        "f(Tensor x, Generator? generator=None) -> (Tensor, Tensor)",
        "result0 = uniform(); result1 = normal();",
    )
    for dtype in ("float32", "float64"):
        x = np.zeros(20_000, dtype)
        (uniform, normal), again, other = (
            op.on_host(x, np.random.default_rng(s)) for s in (1, 1, 2)
        )
        assert np.array_equal(uniform, again[0])
        assert not np.array_equal(uniform, other[0])
        assert 0 <= uniform.min() < uniform.max() < 1
        moments = [uniform.mean(), uniform.var(), normal.mean(), normal.var()]
        np.testing.assert_allclose(moments, [1 / 2, 1 / 12, 0, 1], atol=0.03)
        assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.03


def flushed(values):
    """CuPy compiles with `-ftz=true`."""
    return np.where(abs(values) < np.finfo("float32").tiny, 0 * values, values)


def test_bfloat16_and_float8_are_read_and_rounded_as_ml_dtypes_does(library):
    names = BFLOAT16 + FLOAT8
    op = one_op(library, "f(Tensor x, float by) -> Tensor", "result = x * by;", f"dtypes={names}")
    for dtype in map(as_dtype, names):
        every = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
        for by in (1, 0.5, 1.5, 1 / 3, 1.03125, 1e-3, 1e30):
            with np.errstate(all="ignore"):
                expected = flushed(flushed(every.astype("float32")) * np.float32(by)).astype(dtype)
                pair = [array.astype("float32") for array in (op.on_host(every, by), expected)]
            np.testing.assert_array_equal(*pair)


def test_a_complex_body_has_complex_scalars_and_a_real_result(library):
    op = one_op(
        library,
        "f(Tensor x, Scalar by) -> (Tensor turned, Tensor size)",
        "turned = conj(x) * by; size = abs(x);",
        'dtypes=COMPLEX, dtype_of={"size": "Real"}',
    )
    for dtype in COMPLEX:
        x = np.array([3 + 4j, 1j, -2], dtype)
        turned, size = op.on_host(x, 2j)
        assert (turned.dtype, size.dtype) == (dtype, x.real.dtype)
        assert (turned.tolist(), size.tolist()) == ((x.conj() * 2j).tolist(), [5, 1, 2])


def test_the_check_guards_the_op_and_its_derived_forms(library):
    ops = library(
        "- func: f(Tensor x, *, float from) -> Tensor\n  tags: pointwise\n  autogen: f.out, f_",
        """
        def check(x, *, from_):
            if from_ < 0: raise ValueError("from is negative")
        f_cpu = None
        f_cuda = Pointwise("result = x + sqrt(from);", check=check)
        """,
    ).ops
    x = np.ones(2)
    for op, extra in ((ops.f.default, {}), (ops.f.out, {"out": x}), (ops.f_.default, {})):
        with pytest.raises(ValueError, match="from is negative"):
            op.on_host(x, from_=-1, **extra)
    assert ops.f_.default.on_host(x, from_=4).tolist() == [3, 3]
