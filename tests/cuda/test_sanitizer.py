"""What the host run reports of a kernel's accesses and barriers, and what it lets pass."""

import pickle

import numpy as np
import pytest

from opgen.emulator.faults import FaultKind, KernelFault, UnavailableError
from opgen.runtime import RawKernel

X = np.arange(1, 129, dtype="f")
SHARED = "__shared__ float s[64]; "
PAIR = """struct Pair { float a, b; };
__device__ float sum(Pair p) { return p.a + p.b; }
__device__ void meet() { __syncthreads(); }
__device__ unsigned tickets;"""
LAST_BLOCK = """
  if (!t) {{
    y[1 + blockIdx.x] = x[i];
    {fence}
    if (atomicAdd(&tickets, 1) == gridDim.x - 1) y[0] = y[1] + y[2], tickets = 0;
  }}"""

FAULTS = {
    FaultKind.RACE: [
        SHARED + "s[t] = x[i]; y[i] = s[63 - t];",
        SHARED + "s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 32];",
        SHARED + "s[t] = x[i]; __syncthreads(); y[i] = s[63 - t]; s[t] = 0;",
        SHARED + "s[t] = x[i]; __syncwarp(t & 16 ? 0xffff0000 : 0xffff); y[i] = s[t ^ 16];",
        SHARED + "volatile float* v = s; v[t] = 1; __syncthreads(); if (t < 16) v[t] += v[t + 1];",
        SHARED + "if (!t) *s = 0; atomicAdd(s, x[i]); __syncthreads(); y[i] = *s;",
        SHARED + "if (!t) *s = 0; __syncthreads(); atomicAdd(s, x[i]); if (t == 63) y[i] = *s;",
        "y[0] = x[i];",
        "if (!t) y[0] += x[i];",
        "if (!i) y[0] = 0; __syncthreads(); atomicAdd(y, x[i]);",
        "y[i] = x[i]; __syncthreads(); if (i == 64) y[64] = y[0];",
        "if (i < 2) ((unsigned char*)y)[0] = i + 1;",
        LAST_BLOCK.format(fence=""),
    ],
    FaultKind.OUT_OF_BOUNDS_READ: [
        "y[i] = x[i - 1];",
        "if (!i) y[0] = sum(*(const Pair*)(x + n - 1));",
        SHARED + "s[t] = 0; __syncthreads(); y[i] = s[t + 1];",
        "y[i] = *(const float*)(n - 128);",
    ],
    FaultKind.OUT_OF_BOUNDS_WRITE: [
        "((float2*)y)[i] = make_float2(x[i], 0);",
        "__shared__ float a[32], b[32]; a[t] = x[i]; b[t / 2] = 0; __syncthreads(); y[i] = a[0];",
        "extern __shared__ float d[]; d[t] = x[i]; __syncthreads(); y[i] = d[0];",
        "atomicAdd(y + i + 1, 1.f);",
        "if (!i) memset(y, 0, 4 * n + 1);",
    ],
    FaultKind.UNINITIALIZED_READ: [
        SHARED + "if (!blockIdx.x) s[t] = x[i]; __syncthreads(); y[i] = s[t];",
        SHARED + "atomicAdd(s, x[i]); __syncthreads(); y[i] = *s;",
        SHARED + "if (t) s[t] = x[i]; __syncthreads(); y[i] = s[t] * (t > 0);",
        SHARED + "if (t) s[t] = x[i]; __syncthreads(); y[i] = fminf(s[0], s[1]);",
    ],
    FaultKind.MISALIGNED_ACCESS: [
        "if (!i) *(float4*)y = *(const float4*)(x + 2);",
        "if (!i) y[0] = *(const float*)((const char*)x + 1);",
    ],
    FaultKind.DIVERGENT_BARRIER: [
        "if (t < 32) { y[i] = 1; meet(); } else { meet(); y[i] = 2; }",
        "if (t < 16) y[i] = __shfl_down_sync(~0u, x[i], 1); __syncthreads();",
        "y[i] = __shfl_sync(0xffff, x[i], 0);",
    ],
    FaultKind.FAILED_ASSERTION: ["assert(x[i] < 100);"],
}

SOUND = [
    (SHARED + "s[t] = x[i]; __syncthreads(); y[i] = s[63 - t];", X.reshape(2, 64)[:, ::-1]),
    (SHARED + "s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 1];", X.reshape(64, 2)[:, ::-1]),
    (
        SHARED + "s[t] = x[i]; __syncwarp(3u << (t & 30)); y[i] = s[t ^ 1];",
        X.reshape(64, 2)[:, ::-1],
    ),
    (SHARED + "*s = x[0]; y[i] = *s;", np.ones(128)),
    (SHARED + "if (t > 9) return; s[t] = x[i]; meet(); if (!i) y[0] = s[9];", [10]),
    ("y[0] = x[2];", [3]),
    ("if (i < 4) ((unsigned char*)y)[i] = i == 3 ? 0x40 : 0;", [2]),
    ("if (x[i] > y[0]) atomicMax((int*)y, __float_as_int(x[i]));", [128]),
    (
        """int old = *(int*)y, seen;
        do old = atomicCAS((int*)y, seen = old, __float_as_int(__int_as_float(old) + x[i]));
        while (old != seen);""",
        [X.sum()],
    ),
    (
        """while (atomicCAS(&tickets, 0, 1)) {}
        __threadfence(); y[0] += x[i]; __threadfence(); atomicExch(&tickets, 0);""",
        [X.sum()],
    ),
    (
        """__shared__ volatile int ready; if (!t) ready = 0; __syncthreads();
        if (i == 63) { y[1] = 7; __threadfence_block(); ready = 1; }
        if (!i) { while (!ready) {} __threadfence_block(); y[0] = y[1]; }""",
        [7, 7],
    ),
    (LAST_BLOCK.format(fence="__threadfence();"), [66, 1, 65]),
    ("float v[4]; if (!i) { *(float4*)v = *(const float4*)x; y[0] = v[n % 4 + 1]; }", [2]),
    ("const int yes = __syncthreads_count(t < 5); if (!i) y[0] = yes;", [5]),
    ("if (t < 3) y[i] = __ballot_sync(__activemask(), t != 1);", [5, 5, 5]),
    (
        "y[i] = __shfl_up_sync(~0u, x[i], 1, 2) + __reduce_add_sync(~0u, 1);",
        np.repeat(X[::2], 2) + 32,
    ),
]


@pytest.mark.parametrize(
    ("kind", "body"), [(kind, body) for kind, bodies in FAULTS.items() for body in bodies]
)
def test_a_fault_is_raised_with_its_kind_and_line(run, kind, body):
    with pytest.raises(KernelFault) as raised:
        run(body, before=PAIR)
    assert raised.value.kind is kind, raised.value
    assert raised.value.lines
    assert all(line.text and line.text in PAIR + body for line in raised.value.lines)


@pytest.mark.parametrize(("body", "expected"), SOUND)
def test_a_sound_kernel_passes_with_the_right_result(run, body, expected):
    expected = np.ravel(expected)
    np.testing.assert_array_equal(run(body, before=PAIR)[: expected.size], expected)


def test_a_race_names_both_threads_and_their_lines_in_the_python_file(on_host):
    kernel = RawKernel(
        """
        extern "C" __global__ void k(int* x) {
          if (threadIdx.y == 1) x[2] = 5;
          if (blockIdx.x == 1 && !threadIdx.y) x[0] = x[2];
        }""",
        "k",
    )
    x = np.zeros(3, "i")
    with pytest.raises(KernelFault) as raised:
        on_host(lambda values: kernel((2,), (1, 2), (values,)), x)
    fault = pickle.loads(pickle.dumps(raised.value))
    assert [(t.index, t.block) for t in fault.threads] == [((0, 0), (1,)), ((0, 1), (0,))]
    assert (fault.argument, fault.address) == ("values", x.ctypes.data)
    assert "reads element 2 of `values`" in fault.summary
    with open(__file__) as file:
        lines = file.read().split("\n")
    assert [lines[line.number - 1].strip()[:8] for line in fault.lines] == ["if (bloc", "if (thre"]


def test_fresh_memory_is_unwritten_until_a_kernel_or_array_code_writes_it(on_host):
    add = RawKernel('extern "C" __global__ void k(float* y) { y[threadIdx.x] += 1; }', "k")
    fill = RawKernel('extern "C" __global__ void k(float* y) { y[0] = 1; }', "k")

    def function(threads):
        import cupy

        y = cupy.empty(3, "f")
        fill((1,), (1,), (y,))
        y[1] = 2
        add((1,), (threads,), (y,))
        return y[:2]

    assert on_host(function, 2).tolist() == [2, 3]
    with pytest.raises(
        KernelFault, match="element 2 of argument 1 of k, which nothing has written"
    ):
        on_host(function, 3)


def test_an_array_whose_address_is_in_a_table_is_checked_too(on_host):
    kernel = RawKernel('extern "C" __global__ void k(int** rows, int j) { rows[1][j] = 9; }', "k")

    def function(rows, j):
        import cupy

        kernel((1,), (1,), (cupy.array([row.data.ptr for row in rows]), j))

    rows = [np.zeros(2, "i"), np.zeros(2, "i")]
    on_host(function, rows, 1)
    assert rows[1].tolist() == [0, 9]
    with pytest.raises(KernelFault, match=r"element 2 of `rows\[1\]`, which has 2 elements"):
        on_host(function, rows, 2)


def test_a_kernel_runs_rightly_after_a_fault_left_its_threads_waiting(run):
    body = SHARED + "s[t] = x[i]; __syncthreads(); if (i < n) y[i] = s[0];"
    with pytest.raises(KernelFault):
        run(body, X[:40])
    assert run(body).tolist() == [1] * 64 + [65] * 64


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("y[i] = 1 << (int)x[i];", "a shift"),
        ("if (!t) { atomicAdd(y, 1.f); while (*(volatile float*)y < 2) {} }", "a later block"),
    ],
)
def test_where_the_host_cannot_match_a_device_it_gives_no_verdict(run, body, why):
    with pytest.raises(UnavailableError, match=why):
        run(body)


def test_unwritten_shared_memory_may_be_read_if_the_value_is_dropped(run):
    body = SHARED + "if (t) s[t] = x[i]; __syncthreads(); float v = s[t]; if (t) y[i] += v;"
    np.testing.assert_array_equal(run(body), np.where(X % 64 == 1, 0, X))
