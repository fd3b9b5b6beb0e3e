import pytest


def check(lint, function, schema, registered="&f", **more):
    library = f'TORCH_LIBRARY(ns, m) {{ m.def("f{schema}"); m.impl("f", {registered}); }}'
    return lint({"ops.cpp": f"{function}\n{library}", **more}, select=("kernel-signature",))


MISFITS = [
    ("void f(Tensor x)", "(Tensor x, int n) -> ()", "n", "has 1 parameter for 2 arguments"),
    ("void f(Tensor x, bool b = true)", "(Tensor x) -> ()", None, "has 2 parameters for 1"),
    ("void f(int64_t n, Tensor x)", "(Tensor x, int n) -> ()", "x", "takes `int n` where"),
    ("void f(const Tensor& x)", "(Tensor? x) -> ()", "x", "the schema has `Tensor? x`"),
    ("void f(int64_t eps)", "(float eps) -> ()", "eps", "takes `int eps`"),
    ("void f(std::vector<double> v)", "(int[] v) -> ()", "v", "takes `float[] v`"),
    ("void f(Tensor x)", "(Tensor x) -> Tensor", None, "returns `()`"),
    ("std::vector<Tensor> f(Tensor x)", "(Tensor x) -> (Tensor, Tensor)", None, "`(Tensor[])`"),
]
FITS = [
    ("Tensor& f(Tensor& x, c10::SymInt n)", "(Tensor(a!) x, SymInt n) -> Tensor(a!)"),
    ("void f(at::IntArrayRef a, at::OptionalIntArrayRef b)", "(int[2] a, int[]? b) -> ()"),
    ("void f(std::optional<std::vector<at::Tensor>> const& v)", "(Tensor[]? v) -> ()"),
    ("void f(const c10::List<std::optional<Tensor>>& v)", "(Tensor?[] v) -> ()"),
    ("void f(std::optional<at::ScalarType> t, int64_t u)", "(ScalarType? t, int u) -> ()"),
    ("void f(c10::DispatchKeySet keys, Tensor, std::string s)", "(Tensor x, str s) -> ()"),
    ("std::tuple<Tensor, double> f(void)", "() -> (Tensor, float)"),
    ("fptr_t f(fptr_t handle)", "(int handle) -> int"),
]


@pytest.mark.parametrize(("head", "schema", "argument", "message"), MISFITS)
def test_a_misfit_is_an_error(lint, head, schema, argument, message):
    result = check(lint, f"{head} {{}}", schema)
    assert (result.status, result.findings) == (1, [("kernel-signature", "ns::f", argument)])
    assert "`f` at ops.cpp:1:" in result.messages[0] and message in result.messages[0]


@pytest.mark.parametrize(("head", "schema"), FITS)
def test_a_function_that_fits_is_left_alone(lint, head, schema):
    assert check(lint, f"{head} {{}}", schema).findings == []


def test_swapped_names_are_a_warning(lint):
    result = check(lint, "void f(Tensor v, Tensor k) {}", "(Tensor k, Tensor v) -> ()")
    assert (result.status, result.findings) == (0, [("kernel-signature", "ns::f", "k")])


@pytest.mark.parametrize(
    ("function", "registered"),
    [
        ("#if A\nvoid f() {}\n#else\nvoid f(Tensor x) {}\n#endif", "&f"),
        ("void f(Tensor x\n#ifdef A\n, int64_t n\n#endif\n) {}", "&f"),
        ("void f(PARAMETERS_FROM_OUTSIDE, int64_t n) {}", "&f"),
        ("template <class... A> void f(int64_t n, A... a) {}", "&f<Tensor>"),
        (
            "void f(const OperatorHandle& op, Stack* s) {}",
            "CppFunction::makeFromBoxedFunction<&f>()",
        ),
        ("void f(int n) {}", "make_pytorch_shim(&f)"),
    ],
)
def test_what_cannot_be_judged_is_not_reported(lint, function, registered):
    assert check(lint, function, "(Tensor x) -> ()", registered).findings == []


def test_a_prototype_that_fits_outweighs_another_backend_s_function(lint):
    other = {"xpu.cpp": "void f(Tensor x, int64_t n) {}"}
    assert check(lint, "void f(Tensor x);", "(Tensor x) -> ()", **other).findings == []
    assert check(lint, "void f(Tensor x, int64_t n);", "(Tensor x) -> ()", **other).status == 1


@pytest.mark.torch
@pytest.mark.slow
def test_torch_agrees(compiler, tmp_path):
    """Each pair is registered in a real library, whose load says which of them torch refuses."""
    import subprocess
    from pathlib import Path

    import torch
    from torch.utils.cpp_extension import include_paths, library_paths

    lines = ["#include <ATen/core/Tensor.h>", "#include <torch/library.h>", "#include <cstdio>"]
    lines += ["using at::Tensor;", "using fptr_t = int64_t;"]
    cases = [case[:2] for case in MISFITS + FITS]
    lines += (f"namespace n{n} {{ {head} {{ throw 0; }} }}" for n, (head, _) in enumerate(cases))
    lines.append('int main() { torch::Library m(torch::Library::DEF, "ns", std::nullopt, "", 0);')
    for n, (_, schema) in enumerate(cases):
        register = f'm.def("f{n}{schema}"); m.impl("f{n}", &n{n}::f);'
        lines.append(f'try {{ {register} puts("fits"); }} catch (c10::Error&) {{ puts("no"); }}')
    (tmp_path / "a.cpp").write_text("\n".join([*lines, "fflush(stdout); _Exit(0); }"]))
    flags = [f"-I{path}" for path in include_paths()] + ["-ltorch_cpu", "-lc10"]
    # Under conda the library is a link, and what it needs lies beside the real file.
    libraries = Path(library_paths()[0], "libtorch_cpu.so").resolve().parent
    flags += [f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
    subprocess.run(["c++", "-std=c++20", "-w", "a.cpp", *flags], cwd=tmp_path, check=True)
    verdicts = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    assert verdicts == ["no"] * len(MISFITS) + ["fits"] * len(FITS)
