"""Faults planted in CUDA kernels, which lint must find with no GPU."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("compiler", "nvrtc")

REFERENCE = """
import numpy as np
from opgen.runtime import Pointwise, RawKernel

def twice_cpu(x):
    if x.dtype != np.float32:
        raise TypeError("x must be float32")
    return np.asarray(x + x)
"""
RAW = '''
{imports}
KERNEL = RawKernel("""
extern "C" __global__ void twice(float* x, float* y, long long n) {{
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  {statement}
}}""", "twice")

def twice_cuda(x):
    import cupy
    if x.dtype != np.float32:
        raise TypeError("x must be float32")
    x, y = cupy.asarray(x, order="C"), cupy.empty(x.shape, x.dtype)
    KERNEL((x.size // 32 + 1,), (32,), (x, y, x.size))
    return y
'''
RIGHT = "if (i < n) y[i] = 2 * x[i];"


def raw(statement, imports=""):
    return RAW.format(statement=statement, imports=imports)


def pointwise(body):
    return f'twice_cuda = Pointwise(\n    """\n    {body}\n    """,\n    dtypes=["float32"],\n)'


@pytest.fixture
def lint(opgen, write):
    def run(kernel, *flags, **options):
        entry = "- func: twice(Tensor x) -> Tensor\n  tags: pointwise"
        write({"registry/ops.yaml": entry, "kernels/ops.py": REFERENCE + kernel})
        return opgen("lint", "--format", "json", *flags, **options).json

    return run


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        (pointwise("result = 2 * x;"), "compiled, run on the host"),
        (raw(RIGHT, "from cupy import RawKernel"), "compiled, run on the host"),
        ("def twice_cuda(x):\n    import cupy\n    return cupy.add(x, x)", "array code, run on"),
        (
            pointwise("result = 2 * x + 0 * cyl_bessel_i0f(1.0f);"),
            "compiled; not run on the host: ",
        ),
        (
            "def twice_cuda(x):\n    import cupy\n    return cupy.fuse(abs)(x)",
            "array code; not run",
        ),
    ],
    ids=["pointwise", "cupy.RawKernel", "array code", "device only", "cupy only"],
)
def test_a_sound_kernel_is_reported_with_how_far_it_was_checked(lint, kernel, status):
    if "from cupy" in kernel:
        pytest.importorskip("cupy")
    report = lint(kernel)
    assert report["findings"] == []
    assert report["ops"][0]["cuda"].startswith(status)


def test_without_a_cxx_compiler_the_report_says_so(lint):
    (op,) = lint(pointwise("result = x;"), env={"CXX": "no-such-compiler"})["ops"]
    assert op["cuda"].startswith("compiled; not run on the host: no C++ compiler")


@pytest.mark.parametrize(
    ("kernel", "rule"),
    [
        (raw("if (i < n) y[i] = x[i] *= 2;"), "undeclared-mutation"),
        (raw("if (i < n - 1) y[i] = 2 * x[i];"), "backend-mismatch"),
        (pointwise("result = x * x;"), "backend-mismatch"),
        (pointwise("result = x *= 2;"), "kernel-compile"),
        (raw("if (i < n) y[i] = 2 * x[i]"), "kernel-compile"),
    ],
    ids=["writes input", "skips last", "wrong formula", "assigns input", "syntax"],
)
def test_a_fault_is_found_and_its_reproducer_shows_it(lint, tmp_path, kernel, rule):
    (found,) = [f for f in lint(kernel)["findings"] if f["rule"] == rule]
    shown = subprocess.run(
        [sys.executable, "-c", found["reproducer"]], capture_output=True, text=True
    )
    assert "AssertionError" in shown.stderr, shown.stderr
    if rule == "kernel-compile":
        lines = (tmp_path / "kernels/ops.py").read_text().splitlines()
        (line,) = [
            n for n, text in enumerate(lines, 1) if "x *= 2" in text or text.startswith('}"')
        ]
        assert f"kernels/ops.py({line})" in shown.stderr


def test_a_kernel_that_cupy_could_not_find_by_name_is_a_fault(lint):
    (found,) = lint(raw(RIGHT).replace('extern "C" ', ""))["findings"]
    shown = subprocess.run([sys.executable, "-c", found["reproducer"]], capture_output=True)
    assert found["rule"] == "kernel-compile"
    assert b"no kernel twice to launch" in shown.stderr


def test_a_reproducer_goes_through_generated_code_once_there_is_some(lint, opgen):
    lint(pointwise("result = 2 * x;"))
    assert opgen("generate").status == 0
    (found,) = lint(pointwise("result = 3 * x;"))["findings"]
    assert "from generated import ops" in found["reproducer"]
    assert "opgen" not in found["reproducer"]


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        ("if (i < n) y[i] = 2 * x[i], y[i] += 0 * y[0];", "data-race"),
        ("if (i < n) y[i] = n < 999 ? 2 * x[i] : 2 * ((float2*)x)[i / 2].x;", "misaligned-access"),
        ("if (i < n || n > 1024) y[i] = i < n ? 2 * x[i] : 0;", "out-of-bounds-write"),
    ],
    ids=["race", "large and unaligned", "large and ragged"],
)
def test_a_sanitizers_fault_is_reported_once_at_its_line(opgen, write, statement, rule):
    entry = "- func: twice(Tensor x) -> Tensor\n  autogen: twice.out"
    root = write({"registry/ops.yaml": entry, "kernels/ops.py": REFERENCE + raw(statement)})
    report = opgen("lint", "--format", "json", "--select", rule).json
    (found,) = report["findings"]
    lines = (root / "kernels/ops.py").read_text().splitlines()
    assert len(report["ops"]) == 2
    assert f"kernels/ops.py:{lines.index(f'  {statement}') + 1}: " in found["detail"]
    shown = subprocess.run([sys.executable, "-c", found["reproducer"]], capture_output=True)
    assert b"AssertionError: thread " in shown.stderr


def test_an_op_with_no_kernel_gets_a_note_where_others_have_one(opgen, write):
    entries = "- func: twice(Tensor x) -> Tensor\n- func: same(Tensor x) -> Tensor"
    source = f"{REFERENCE}\ntwice_cuda = lambda x: x + x\nsame_cpu = twice_cpu"
    write({"registry/ops.yaml": entries, "kernels/ops.py": source})
    assert "no CUDA kernel, though others have one: same\n" in opgen("lint").out


@pytest.mark.parametrize("first_line", ["import no_such_module", "1 / 0", "def ("])
def test_a_cuda_module_that_fails_to_import_ends_the_run(opgen, write, first_line):
    files = {"kernels/ops.py": REFERENCE, "kernels/gpu.py": f"{first_line}\ntwice_cuda = abs"}
    write(files | {"registry/ops.yaml": "- func: twice(Tensor x) -> Tensor"})
    result = opgen("lint")
    assert result.status == 2
    assert re.search(r"cannot import kernels.gpu", result.err)


def test_a_cached_result_ends_with_an_edit_to_a_header(lint, tmp_path):
    kernel = raw("if (i < n) y[i] = TWO * x[i];").replace('"twice")', '"twice", ["-Iinclude"])')
    kernel = kernel.replace('extern "C"', '#include "two.h"\nextern "C"')
    (tmp_path / "include").mkdir()
    assert "not run" in lint(kernel)["ops"][0]["cuda"]
    for value, rules in ((2, []), (3, ["backend-mismatch"])):
        (tmp_path / "include/two.h").write_text(f"#define TWO {value}")
        report = lint(kernel)
        assert report["ops"][0]["cuda_was_run"]
        assert [found["rule"] for found in report["findings"]] == rules


def test_a_result_made_with_no_compiler_is_not_cached(lint, tmp_path, monkeypatch):
    compiler = tmp_path.with_name(f"{tmp_path.name}-c++")
    compiler.write_text(f'#!/bin/sh\ntest -e {compiler}.ready && exec c++ "$@"')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    assert not lint(raw(RIGHT))["ops"][0]["cuda_was_run"]
    Path(f"{compiler}.ready").touch()
    assert lint(raw(RIGHT))["ops"][0]["cuda_was_run"]


def test_a_compiler_that_is_killed_leaves_no_files(lint, tmp_path):
    compiler, scratch = tmp_path / "slow", tmp_path / "tmp"
    compiler.write_text('#!/bin/sh\ncase "$*" in *" -o /"*) touch started; sleep 600;; esac')
    compiler.chmod(0o755)
    scratch.mkdir()
    environment = {"CXX": str(compiler), "TMPDIR": str(scratch)}
    assert lint(raw(RIGHT), "--time-limit", "4", env=environment)["ops"][0]["status"] != "checked"
    assert (tmp_path / "started").exists()
    assert list(scratch.iterdir()) == []


def test_a_fault_in_a_file_of_its_own_is_reported_there(lint, write):
    _, source, launcher = raw("y[i] = 2 * x[0];").split('"""')
    write({"kernels/cuda/twice.cu": source})
    read = "open(__file__.replace('ops.py', 'cuda/twice.cu')).read()"
    details = [
        found["detail"] for found in lint(f"KERNEL = RawKernel({read}{launcher}")["findings"]
    ]
    assert details and all("at kernels/cuda/twice.cu:3: `y[i]" in each for each in details)


@pytest.mark.parametrize(
    ("result", "rule"),
    [
        ("x if 5000 in x.shape else x + x", "backend-mismatch"),
        ("x + x + 1e-9 * OWN.random(dtype='f')", "undeclared-randomness"),
    ],
    ids=["threshold", "own generator"],
)
def test_the_python_code_of_a_cuda_kernel_is_traced(lint, result, rule):
    start = "import cupy\nOWN = cupy.random.default_rng(0)"
    report = lint(f"{start}\ndef twice_cuda(x):\n    return {result}", "--select", rule)
    assert [found["rule"] for found in report["findings"]] == [rule]
