"""CUDA that a device accepts, and the values that it gives there."""

import numpy as np
import pytest

from opgen.runtime import CompileError, KernelFault, RawKernel

EDGES = np.array([np.nan, -np.inf, -1e30, -3e9, -1.5, 0.5, 2.5, 3e9, 1e19, 1e30, np.inf], "f")


@pytest.fixture
def each(on_host):
    """The value of a C++ expression for each element `v` of an array."""

    def evaluate(expression, values, dtype, given="float", result="float", before=""):
        signature = f'extern "C" __global__ void k(const {given}* x, {result}* y)'
        body = f"const auto v = x[blockIdx.x]; y[blockIdx.x] = {expression};"
        kernel = RawKernel(f"{before}\n{signature} {{ {body} }}", "k")
        y = np.zeros(values.size, dtype)
        on_host(lambda x, y: kernel((x.size,), (1,), (x, y)), values, y)
        return y

    return evaluate


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("int", "i4"), ("unsigned", "u4"), ("long long", "i8"), ("unsigned long long", "u8")],
)
def test_a_cast_to_an_integer_saturates(each, name, dtype):
    limits = np.iinfo(dtype)
    expected = [int(min(max(v, limits.min), limits.max)) for v in EDGES[1:].tolist()]
    nan, *rest = each("v", EDGES, dtype, result=name).tolist()
    assert rest == expected
    assert abs(nan) == (2**63 if limits.bits == 64 else 0)


def test_integer_division_never_traps(each):
    values = np.array([0, -1, 7], "i")
    quotients = each("(-2147483647 - 1) / v + 9 % v + 9u / v", values, "i", "int", "int")
    assert quotients.tolist()[1:] == [-(2**31), -(2**31 // 7) + 2 + 1]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("__float2int_rn(v) + 10 * __float2int_ru(v) + 100.f * __float2uint_rd(v)", [-12, 232]),
        ("__fadd_ru(v, 1e-20f) > v && __fadd_rd(v, 1e-20f) == v", [1, 1]),
        ("__int2float_ru(16777217) - __int2float_rz(16777217)", [2, 2]),
        ("__half2float(__float2half_ru(v + 1e-4f)) > v", [1, 1]),
        ("__high2float(__hfma2(__floats2half2_rn(0, v), __float2half2_rn(2), {1, 1}))", [-2, 6]),
        ("abs(exp(complex<float>(0, v)) * conj(complex<float>(3, 4)) / 5.f) > 0.999f", [1, 1]),
    ],
)
def test_intrinsics_round_as_they_are_named(each, expression, expected):
    before = "#include <cuda_fp16.h>\n#include <cupy/complex.cuh>"
    assert each(expression, np.array([-1.5, 2.5], "f"), "f", before=before).tolist() == expected


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("__half", "float16"),
        ("__nv_bfloat16", "bfloat16"),
        ("__nv_fp8_e4m3", "float8_e4m3fn"),
        ("__nv_fp8_e5m2", "float8_e5m2"),
    ],
)
def test_narrow_floats_convert_as_ml_dtypes_does(each, name, dtype):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    before = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <cuda_fp8.h>"
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype("f")
        np.testing.assert_array_equal(each("float(v)", every, "f", name, before=before), wide)
        finite = np.sort(wide[np.isfinite(wide)]).astype("d")
        values = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2, finite * 0.999]).astype(
            "f"
        )
    narrowed = each(f"{name}(v)", values, dtype, result=name, before=before)
    assert narrowed.tobytes() == values.astype(dtype).tobytes()


def test_macros_and_headers_come_from_every_form_of_option(run, tmp_path):
    options = ("--define-macro=A=1", "-D B=10", "-DE=100", f"--include-path={tmp_path}")
    body = "#if __CUDA_ARCH__ >= 700\ny[i] = A + B + E + D;\n#endif"
    (tmp_path / "d.h").write_text("#define D 1000")
    assert run(body, before='#include <cuda_fp16.h>\n#include "d.h"', options=options)[0] == 1111


@pytest.mark.parametrize("options", [(), ("-default-device", "-arch=compute_80", "-std=c++14")])
def test_a_function_is_the_devices_unless_it_says_otherwise(run, options):
    before = "inline float twice(float v) { return 2 * v; }"
    assert run("y[i] = twice(x[i]);", before=before, options=options)[1] == 4


def test_float_subnormals_are_flushed_and_double_ones_are_not(run):
    body = """const float tiny = x[0], small = x[1];
        const float seen[] = {
            tiny + tiny, small * small, expf(x[2]), float(logf(tiny) == logf(0)), float(tiny > 0),
            float(double(small) * 1e-290 > 0)};
        y[i] = seen[i];"""
    assert run(body, [1e-39, 1e-20, -100, 0, 0, 0], threads=6).tolist() == [0, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("header", ["float.h", "cstdint"])
def test_there_are_no_standard_headers(run, header):
    pytest.importorskip("cuda.bindings.nvrtc")
    with pytest.raises(CompileError, match=header):
        run("y[i] = 1;", before=f"#include <{header}>")


@pytest.mark.parametrize(
    "declaration",
    [
        "extern __shared__ __align__(sizeof(float)) char raw[]; float* s = (float*)raw;",
        "extern volatile\n__shared__ float rows[][8]; volatile float* s = rows[0];",
        "struct C { float v; __device__ C() {} }; static __shared__ C c[64]; auto s = &c->v;",
    ],
)
def test_shared_memory_is_declared_in_many_ways(run, declaration):
    body = f"{declaration} s[t] = x[i]; __syncthreads(); y[i] = s[63];"
    assert run(body, shared_mem=256)[0] == 64


def test_cooperative_groups_have_blocks_and_tiles(run):
    before = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>"
    body = """namespace cg = cooperative_groups;
    __shared__ float sums[8];
    const auto block = cg::this_thread_block();
    const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
    sums[tile.meta_group_rank()] = cg::reduce(tile, x[i], cg::plus<float>());
    cg::sync(block);
    y[i] = sums[tile.thread_rank()];"""
    assert run(body, before=before)[:3].tolist() == [36, 100, 164]


def test_cub_reduces_and_scans_a_block_and_needs_a_barrier_to_reuse_its_storage(run):
    before = "#include <cub/block/block_reduce.cuh>\n#include <cub/block/block_scan.cuh>"
    body = """using Reduce = cub::BlockReduce<float, 64>; using Scan = cub::BlockScan<float, 64>;
    __shared__ Reduce::TempStorage reducing; __shared__ Scan::TempStorage scanning;
    float scanned, all, some = Reduce(reducing).Sum(x[i], 40);
    Scan(scanning).ExclusiveSum(x[i], scanned, all);
    y[i] = t == 0 ? some : t == 1 ? all : scanned;
    if (x[0] < 0) y[i] = Reduce(reducing).Sum(1), y[i] += Reduce(reducing).Sum(2);"""
    assert run(body, before=before)[:64].tolist() == [820, 2080, *np.cumsum(range(64))[2:]]
    with pytest.raises(KernelFault, match="shared `reducing` while"):
        run(body, -np.arange(1, 65), before=before)


def test_the_standard_library_has_limits_and_integers(run):
    before = "#include <cuda/std/cstdint>\n#include <cuda/std/limits>\nusing namespace cuda::std;"
    body = "y[i] = t ? numeric_limits<cuda::std::int8_t>::min() : numeric_limits<float>::lowest();"
    assert run(body, before=before)[:2].tolist() == [np.finfo("f").min, -128]


def test_a_module_has_templates_and_variables_that_its_kernels_share(on_host):
    pytest.importorskip("cuda.bindings.nvrtc")
    code = """
    __constant__ float factors[2];
    __device__ float kept;
    template <class T, int N> __global__ void keep(const T* x) { kept = x[0] * factors[N]; }
    extern "C" __global__ void give(float* y) { *y = kept; }"""

    def function(x):
        import cupy

        module = cupy.RawModule(code=code, name_expressions=["keep<float, 1>"])
        cupy.ndarray(2, "f", module.get_global("factors"))[...] = cupy.array([2, 3])
        module.get_function("keep<float, 1>")((1,), (1,), (x,))
        module.get_function("give")((1,), (1,), (x,))
        return x

    assert on_host(function, np.array([5], "f")).tolist() == [15]


def test_a_distribution_takes_a_dtype(on_host):
    assert on_host(lambda: __import__("cupy").random.rand(3, dtype="f")).dtype == np.float32
