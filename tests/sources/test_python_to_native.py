"""A call from Python is followed into C++, and what is known of other libraries is applied."""

from textwrap import indent

import pytest

KERNELS = """
    #include <torch/extension.h>
    void fill(at::Tensor x, at::Tensor out, bool really) { if (really) out.copy_(x); }
    void look(at::Tensor x, at::Tensor out, bool really) {}
"""
SETUP = """
    from torch.utils.cpp_extension import CUDAExtension
    modules = [CUDAExtension("pkg.writer", ["a/ext.cpp"]), CUDAExtension("reader", ["b/ext.cpp"])]
"""


def bound(module, function):
    return f'{KERNELS}PYBIND11_MODULE({module}, m) {{ m.def("run", &{function}); }}'


def wrapper(body, preamble=""):
    return f"""
import torch
{preamble}
@torch.library.custom_op("ns::f", mutates_args=())
def f(x: torch.Tensor, y: torch.Tensor, flag: bool) -> None:
{indent(body, "    ")}
"""


def written(lint, files):
    findings = lint(files, select=("likely-mutation",)).findings
    return " ".join(argument for _, op, argument in findings if op == "ns::f")


@pytest.mark.parametrize("module", ["ext", "TORCH_EXTENSION_NAME"])
@pytest.mark.parametrize(
    ("preamble", "call", "expected"),
    [
        ("import ext", "ext.run(x, y, flag)", "y"),
        ("import ext", "ext.run(x, y, False)", ""),
        ("import ext", "ext.run(y, x.view(-1), True)", "x"),
        ("from pkg.ext import run as go", "go(x, y, flag)", "y"),
        ("from . import ext as _C", "_C.run(x, y, flag)", "y"),
        ("try:\n    import ext\nexcept ImportError:\n    ext = None", "ext.run(x, y, flag)", "y"),
        ("ext = load(name='ext', sources=SOURCES)", "ext.run(x, y, flag)", "y"),
        ("", "get_module().run(x, y, flag)", "y"),
    ],
)
def test_a_bound_function_is_followed(lint, module, preamble, call, expected):
    files = {"ext.cpp": bound(module, "fill"), "ops.py": wrapper(call, preamble)}
    assert written(lint, files) == expected


@pytest.mark.parametrize(
    ("preamble", "setup", "expected"),
    [
        ("from pkg import writer as ext", SETUP, "y"),
        ("import reader as ext", SETUP, ""),
        ("import another as ext", SETUP, ""),
        ("from pkg import writer as ext", "", ""),
    ],
)
def test_the_build_script_tells_modules_apart(lint, preamble, setup, expected):
    files = {
        "a/ext.cpp": bound("TORCH_EXTENSION_NAME", "fill"),
        "b/ext.cpp": bound("TORCH_EXTENSION_NAME", "look"),
        "setup.py": setup,
        "ops.py": wrapper("ext.run(x, y, flag)", preamble),
    }
    assert written(lint, files) == expected


@pytest.mark.parametrize("namespace", ["_C", "TORCH_EXTENSION_NAME"])
def test_the_path_goes_on_through_torch_ops(lint, namespace):
    library = f"""{KERNELS}
    #define TORCH_LIBRARY_EXPAND(NAME, m) TORCH_LIBRARY(NAME, m)
    TORCH_LIBRARY_EXPAND({namespace}, m) {{
      m.def("run(Tensor a, Tensor b, bool really) -> ()", &fill); }}
    """
    source = wrapper("ops.run(x, y, flag)", "ops = torch.ops._C")
    findings = lint({"ext.cpp": library, "ops.py": source}).json["findings"]
    (trace,) = (found["trace"] for found in findings if found["op"] == "ns::f")
    assert [step["path"] for step in trace] == ["ops.py", "ops.py", "ext.cpp", "ext.cpp"]
    assert "copy_(x)" in trace[-1]["message"]


@pytest.mark.parametrize(
    ("preamble", "call", "expected"),
    [
        ("import torch.distributed as dist", "dist.all_reduce(tensor=y)", "y"),
        ("import torch.distributed as dist", "dist.reduce_scatter_tensor(input=x, output=y)", "y"),
        ("import torch.distributed._functional_collectives as c", "c.all_reduce(x, 'sum')", ""),
        ("from flashinfer.norm import fused_add_rmsnorm as norm", "norm(x, y, None)", "x y"),
        ("from einops import rearrange", "rearrange(x, 'a b -> (a b) 1').zero_()", "x"),
        ("from einops import rearrange", "rearrange(x, '(a b) ... -> ... b a').zero_()", "x"),
        ("from einops import rearrange", "rearrange(x, 'a b -> (b a)').zero_()", ""),
        ("import other", "other.attention(x, out=y)", "y"),
        ("import other", "other.attention_backward(x, out=y)", ""),
        ("import other", "other.all_reduce(x)", ""),
    ],
)
def test_a_function_of_another_library(lint, preamble, call, expected):
    assert written(lint, {"ops.py": wrapper(call, preamble)}) == expected


def test_a_wrapper_that_passes_calls_on_is_seen_through(lint):
    source = """
        import torch

        def our_op(name, *, mutates_args, schema):
            def decorate(function):
                def backend(*args, **kwargs):
                    return function(*args, **kwargs)
                return torch.library.custom_op(
                    name, backend, mutates_args=mutates_args, schema=schema
                )
            return decorate

        @our_op("ns::f", mutates_args=(), schema="(Tensor x, Tensor y) -> Tensor")
        def f(x, y):
            return y.add_(x).clone()
    """
    assert written(lint, {"ops.py": source}) == "y"
