"""`--extension`. The tests that need torch share the one build of csrc/."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from opgen.emulator.extension.compiling import TranslationUnit
from opgen.emulator.extension.failures import Failure
from opgen.emulator.extension.rewriting import rewritten
from opgen.emulator.extension.spec import Extension
from opgen.emulator.extension.toolchain import Toolchain
from opgen.emulator.gpus import GPUS

HERE = Path(__file__).parent
SAMPLE = f"sample={HERE / 'csrc'}"
LINT = "lint", "--extension", SAMPLE, "--select", "undeclared-mutation", "--jobs", "1"
LINT += "--select", "likely-mutation", "--select", "default-stream", "--op", "sample_ops::*"


def needs_torch(test):
    skip = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
    return pytest.mark.torch(pytest.mark.usefixtures("compiler")(skip(test)))


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


@needs_torch
def test_an_extension_runs_under_the_sanitizer(tmp_path):
    options = f"--opgen-extension={SAMPLE}", "-p", "no:cacheprovider"
    done = python("-m", "pytest", "-q", HERE / "on_extension.py", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_torch
def test_lint_proves_a_write_once_and_says_what_was_not_built(opgen, tmp_path):
    result = opgen(*LINT, "--op", "sample_named::*", "--format", "json")
    assert result.findings == [
        ("default-stream", "sample_ops::clear", None),
        ("undeclared-mutation", "sample_ops::accumulate", "total"),
        ("undeclared-mutation", "sample_named::zero", "x"),
    ]
    finding = result.json["findings"][1]
    assert "Tensor(a!) total" in str(finding["fix"])
    reasons = {row["op"]: row["reason"] for row in result.json["ops"]}
    assert "does not cover CUTLASS, at " in reasons["sample_ops::gemm"]
    assert "gemm.cu:1" in reasons["sample_ops::gemm"]
    proof = python("-c", finding["reproducer"], cwd=tmp_path)
    assert "AssertionError" in proof.stderr
    assert "] built" not in proof.stderr


@pytest.mark.slow
@needs_torch
def test_an_access_that_only_an_ill_formed_call_makes_is_no_error(opgen):
    asked = [f"--op={name}" for name in ("products", "gated", "heights", "histogram")]
    asked.append("--select=out-of-bounds-read,out-of-bounds-write")
    found = opgen("lint", "--extension", SAMPLE, *asked, "--format", "json").json["findings"]
    errors = [(each["op"], each["argument"]) for each in found if each["severity"] == "error"]
    assert errors == [("sample::products", "scale")]


@needs_torch
def test_a_function_that_was_read_and_could_not_run_is_not_checked(opgen):
    asked = "--op", "absent", "--select", "out-of-bounds-write", "--format", "json"
    result = opgen("lint", "--extension", SAMPLE, *asked)
    (row,) = result.json["ops"]
    assert (result.status, row["status"]) == (1, "not-checked")
    assert "CUTLASS" in row["reason"]


@needs_torch
def test_the_ops_of_a_bindings_file_that_does_not_build_are_not_checked(opgen, write):
    source = """
        #include <cudnn.h>
        int g(int n) { return n; }
        TORCH_LIBRARY(lost, m) { m.def("f(int n) -> int"); }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("g", &g); }
    """
    write({"ops.cu": source})
    asked = "--torch", "lost", "--function", "ext:*", "--select", "undeclared-mutation"
    result = opgen("lint", "--extension", "ext=ops.cu", *asked, "--strict", "--format", "json")
    causes = {row["op"]: "cuDNN, at" in row["reason"] for row in result.json["ops"]}
    assert (result.status, causes) == (1, {"lost::f": True, "ext::g": True})


@needs_torch
@pytest.mark.parametrize("header", ["cublas_v2.h", "cub/cub.cuh", "cuda_fp8.h", "thrust/complex.h"])
def test_a_cpp_file_can_start_with_any_header_of_cuda(write, monkeypatch, header):
    monkeypatch.setattr(Toolchain, "precompiled", lambda self: None)  # As in a small project.
    file = write({"ops.cpp": f"#include <{header}>"}) / "ops.cpp"
    assert TranslationUnit(Extension("ops", (file,)), file, GPUS["H100"]).syntax_error() is None


@pytest.mark.parametrize(
    ("flags", "settings", "message"),
    [
        (["--extension", "ops.cu"], "", "takes NAME=PATH"),
        (["--extension", "ops=absent.cu"], "", "there is no"),
        (["--extension", "ops=pyproject.toml"], "", "has no source file"),
        (["--extension", "ops=ops.cu", "--device", "cuda"], "", "not for cuda"),
        ([], 'name = "a-b"\nsources = "ops.cu"', "`name` in [[tool.opgen.extensions]]"),
        ([], 'name = "ops"', "`sources` in [[tool.opgen.extensions]]"),
        ([], 'name = "ops"\nsources = "ops.cu"\ninclude_dirs = []', "include-dirs"),
        ([], 'name = "ops"\nsources = "ops.cu"\ndefines = ["-DX"]', "NAME=VALUE"),
    ],
)
def test_a_wrong_request_is_explained(opgen, write, flags, settings, message):
    write({"ops.cu": "", "pyproject.toml": settings and f"[[tool.opgen.extensions]]\n{settings}"})
    result = opgen("lint", "--static", *flags)
    assert result.status == 2
    assert message in result.err


def test_reading_knows_the_name_that_the_build_gives(lint):
    source = """
        TORCH_LIBRARY_EXPAND(CONCAT(TORCH_EXTENSION_NAME, _cache), m) { m.def("f(int n) -> int"); }
        int g(int n) { return n; }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("g", &g); }
    """
    settings = '[[tool.opgen.extensions]]\nname = "lib._C"\nsources = ["csrc"]'
    result = lint({"csrc/ops.cpp": source, "pyproject.toml": settings}, paths=[])
    assert sorted(result.ops) == ["_C_cache::f", "lib._C::g"]


def test_headers_are_looked_for_up_to_the_root(write):
    root = write({"setup.py": "", "include/a.h": "", "csrc/gpu/ops.cu": ""})
    folders = Extension("ops", ()).header_folders(root / "csrc/gpu/ops.cu")
    assert folders == [root / "csrc/gpu", root / "csrc", root, root / "include"]


@pytest.mark.parametrize(
    "text",
    [
        "puts(\"k<<<1, 1>>>(x); __shared__\"); char c = '\"'; int n = 1'000;",
        'auto s = R"x(__global__ " asm()x";',
        "friend S& operator<< <T>(S& out, A<B<C<T>>>(x));",
        "__attribute__((__noinline__)) void f();",
        '# 1 "/usr/include/x.h" 1 3 4\nint f() __asm__("g");\n',
    ],
)
def test_what_only_looks_like_cuda_is_left_alone(text):
    assert rewritten(text) == text


def test_no_line_moves():
    text = 'k<T><<<f<A<B>>(n),\n# 9 "a.cu"\n dim3{1, 2}>>>(\nx);\nnext;'
    lines = rewritten(text).split("\n")
    assert [line.strip() for line in lines[:3]] == ["k<T>", '# 9 "a.cu"', "("]
    assert "".join(lines[3].split()) == "x),::opgen_host::start(f<A<B>>(n),dim3{1,2});"


def test_a_failure_is_placed_in_the_users_file():
    log = (
        "/torch/a.h: In instantiation of 'void f()':\n"
        "/mine/ops.cu:7:3:   required from here\n"
        "/torch/a.h:2:1: error: 'cudnnCreate' was not declared in this scope\n"
    )
    failure = Failure.parse(log, "/mine/ops.cu", lambda path: path.startswith("/mine"))
    assert str(failure.error()) == "the emulated device does not cover cuDNN, at /mine/ops.cu:7"
