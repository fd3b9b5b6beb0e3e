"""Each case is the op `f(x)`, which launches the kernel `k` in one way or another."""

import pytest

from opgen.sources.cpp.launches import unreached_kernels
from opgen.sources.registry import read_registry

KERNEL = "__global__ void k(float* p) {}\n"
LIBRARY = 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor(a!) x) -> ()", &f); }\n'
CURRENT = "at::cuda::getCurrentCUDAStream()"
LAUNCH = f"k<<<1, 1, 0, {CURRENT}>>>(p);"
GUARD = "c10::cuda::CUDAGuard guard(x.device());"
HELPER = "void g(cudaStream_t s = 0) { k<<<1, 1, 0, s>>>(0); }"
OBJECT = "struct Plan { Plan() { k<<<1, 1>>>(0); } int size() { return 1; } };"


def source(helpers, body):
    return f"{KERNEL}{helpers}\nvoid f(at::Tensor x) {{\n{body}\n}}\n{LIBRARY}"


def cases(table):
    return pytest.mark.parametrize(("helpers", "body"), table.values(), ids=table)


def findings(lint, rule, files):
    return lint(files, select=(rule,)).json["findings"]


ON_DEFAULT = {
    "no stream": ("", "k<<<1, 1>>>(p);"),
    "shared memory alone": ("", "k<float, (1 > 0)><<<dim3(1, 2), n >> 1, 64>>>(p);"),
    "zero": ("", "k<<<1, 1, 0, 0>>>(p);"),
    "a local": ("", "cudaStream_t s = nullptr; k<<<1, 1, 0, s>>>(p);"),
    "torch's default": ("", "auto s = at::cuda::getDefaultCUDAStream(); g(s.stream());"),
    "a default argument": ("", "g();"),
    "hip": ("", "hipLaunchKernelGGL(k, dim3(1), dim3(1), 0, 0, p);"),
    "a fill": ("", "CHECK(cudaMemsetAsync(p, 0, n));"),
    "thrust": ("", "thrust::sort(thrust::device, p, p + n);"),
    "a macro": ("#define RUN(...) k<<<1, 1>>>(__VA_ARGS__)", "RUN(p);"),
    "one arm": ("", f"#ifdef A\n{LAUNCH}\n#else\nk<<<1, 1>>>(p);\n#endif"),
    "a constructor": (OBJECT, "Plan plan;"),
    "a made object": (OBJECT, "auto plan = std::make_unique<Plan>();"),
    "a functor": ("struct Go { static void run() { k<<<1, 1>>>(0); } };", "dispatch<Go, 8>(n);"),
    "an address": ("void h() { k<<<1, 1>>>(0); }", "auto chosen = &h; chosen();"),
}
ON_CURRENT = {
    "directly": ("", LAUNCH),
    "through a helper": ("", f"g({CURRENT});"),
    "set later": ("", f"cudaStream_t s = 0; s = {CURRENT}; k<<<1, 1, 0, s>>>(p);"),
    "made by a call": ("", "cudaStream_t s = 0; cudaStreamCreate(&s); k<<<1, 1, 0, s>>>(p);"),
    "as the caller has it": (
        "void h(cudaStream_t s) { if (s) k<<<1, 1, 0, s>>>(0); else k<<<1, 1>>>(0); }",
        f"h({CURRENT});",
    ),
    "one of two overloads": (
        "void run(Params p, cudaStream_t s = 0) { g(s); } void run(cudaStream_t s) { run(p, s); }",
        f"run({CURRENT});",
    ),
    "an outside macro": ("", "k<<<LAUNCH_CONFIGURATION(n)>>>(p);"),
    "thrust": ("", f"thrust::sort(thrust::cuda::par.on({CURRENT}), p, p + n);"),
    "a dead arm": ("", f"#if 0\nk<<<1, 1>>>(p);\n#endif\n{LAUNCH}"),
    "from a kernel": (
        "__global__ void outer() { k<<<1, 1>>>(0); }",
        f"outer<<<1, 1, 0, {CURRENT}>>>();",
    ),
    "an object that exists": (OBJECT, "Plan* plan = reinterpret_cast<Plan*>(n); plan->size();"),
    "an object that is shared": (OBJECT, "std::shared_ptr<Plan> plan = find(n);"),
}


@cases(ON_DEFAULT)
def test_work_on_the_default_stream_is_reported(lint, helpers, body):
    assert findings(lint, "default-stream", {"ops.cu": source(HELPER + "\n" + helpers, body)})


@cases(ON_CURRENT)
def test_work_on_another_stream_is_not(lint, helpers, body):
    assert not findings(lint, "default-stream", {"ops.cu": source(HELPER + helpers, body)})


UNGUARDED = {
    "none": ("", LAUNCH),
    "after the launch": ("", LAUNCH + GUARD),
    "out of scope": ("", f"{{ {GUARD} }} {LAUNCH}"),
    "with no name": ("", f"c10::cuda::CUDAGuard(x.device()); {LAUNCH}"),
    "in a helper that has returned": (f"void g(at::Tensor x) {{ {GUARD} }}", f"g(x); {LAUNCH}"),
    "a call of the runtime": ("", "cudaLaunchKernel(k, 1, 1, all, 0, s);"),
}
GUARDED = {
    "first": ("", GUARD + LAUNCH),
    "optional": ("", f"const at::cuda::OptionalCUDAGuard guard{{device_of(x)}}; {LAUNCH}"),
    "in the caller": (f"void g() {{ {LAUNCH} }}", f"{GUARD} g();"),
    "in the callee": (f"void g(at::Tensor x) {{ {GUARD} {LAUNCH} }}", "g(x);"),
    "a macro": (f"#define ON(x) {GUARD}", f"ON(x) {LAUNCH}"),
    "set": ("", f"c10::cuda::MaybeSetDevice(x.get_device()); {LAUNCH}"),
    "set by a helper": ("void g(int n) { cudaSetDevice(n); }", f"g(1); {LAUNCH}"),
    "returned": (
        "at::cuda::CUDAGuard on(at::Tensor x) { return at::cuda::CUDAGuard(x.device()); }",
        f"auto held = on(x); {LAUNCH}",
    ),
    "a member": (
        "struct On { On(at::Tensor x) : held(x.device()) {} c10::DeviceGuard held; };",
        f"On on(x); {LAUNCH}",
    ),
    "a backward pass": (
        "struct F { static void forward(Context* c, at::Tensor x) {}"
        f"static void backward(Context* c, list g) {{ {LAUNCH} }} }};",
        "F::apply(x);",
    ),
}


@cases(UNGUARDED)
def test_a_launch_with_no_guard_is_reported(lint, helpers, body):
    files = {"ops.cu": source(helpers, body)}
    (finding,) = findings(lint, "missing-device-guard", files)
    assert "guard(x.device())" in finding["advice"]
    assert "missing-device-guard" not in lint().out


@cases(GUARDED)
def test_a_launch_on_the_tensors_device_is_not(lint, helpers, body):
    assert not findings(lint, "missing-device-guard", {"ops.cu": source(helpers, body)})


def test_each_finding_stands_where_the_change_is_needed(lint):
    files = {"ops.cu": source("void g() { k<<<1, 1>>>(0); }", "g();")}
    result = lint(files, select=("default-stream", "missing-device-guard"))
    assert sorted(result.places) == [("default-stream", 2, 12), ("missing-device-guard", 4, 1)]


def test_a_function_that_has_no_tensor_has_no_current_stream(lint):
    text = f"""{KERNEL}
        void plain(int n) {{ k<<<n, 1>>>(0); }}
        at::Tensor made(int n) {{ k<<<n, 1>>>(0); }}
        PYBIND11_MODULE(ext, m) {{ m.def("plain", &plain); m.def("made", &made); }}
    """
    assert lint({"ops.cu": text}).findings == [("default-stream", "ext::made", None)]


def test_a_word_is_not_taken_for_a_function_that_its_file_never_declares(lint):
    files = {
        "ops.cu": source("", "OUTSIDE(x, fwd); norm::Params params;"),
        "other.cu": "void fwd() { k<<<1, 1>>>(0); }\nvoid norm() { k<<<1, 1>>>(0); }",
    }
    assert not findings(lint, "default-stream", files)
    assert findings(lint, "default-stream", {"ops.cu": "void fwd();\n" + files["ops.cu"]})


def test_kernels_that_no_op_reaches_are_listed(write):
    folder = write({"ops.cu": source("__global__ void spare() {}", LAUNCH)})
    assert [span.text for span in unreached_kernels(read_registry([folder]))] == ["spare"]
