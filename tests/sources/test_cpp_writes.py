"""Each case is the kernel `f(x, y)`. It writes `x` or looks as if it did, and only reads `y`."""

import pytest

HEAD = "#include <torch/library.h>\nusing at::Tensor;\n"
LIBRARY = 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor x, Tensor y) -> Tensor", &f); }\n'
POINTERS = "float* p = x.data_ptr<float>(); float* q = y.data_ptr<float>();"
KERNEL = "template <class T> __global__ void k(const T* in, T* out) { out[threadIdx.x] = *in; }"
PARAMS = """
    struct Params { const float* in; float *out = nullptr; int n; };
    void run(const Params& params) { params.out[0] = params.in[0]; }
"""
FUNCTOR = PARAMS + "struct K { void operator()(const Params& s, char* shared) { run(s); } };"
TMA = "auto t = make_tma_copy(op, make_tensor(p, l), s); auto g = t.get_tma_tensor(shape);"
MAP = "CUtensorMap m; cuTensorMapEncodeTiled(&m, type, 2, p, sizes, strides);"
SWITCH = "void g(float* v, int n) { switch (n) { case 0: break; case 2: n; case 1: *v = 0; } }"


def source(helpers, body):
    return f"{HEAD}{helpers}\nTensor f(Tensor x, Tensor y) {{\n{POINTERS}\n{body}\n}}\n{LIBRARY}"


def written(result):
    return [argument for rule, _, argument in result.findings if rule == "likely-mutation"]


WRITES = {
    "store": ("", "p[0] = q[0];"),
    "offset": ("", "*(p + n * 2) += *q;"),
    "increment": ("", "++p[int(q[0])];"),
    "reference": ("", "float& r = p[1]; float v = q[1]; v = 2; r = v;"),
    "vector": ("", "reinterpret_cast<float4*>(p)[0].x = ((float4*)q)->x;"),
    "arrow": ("", "((float4*)(&p[4]))->y = 0;"),
    "address": ("", "auto a = reinterpret_cast<int64_t>(p); *(float*)(a + 4) = 0;"),
    "accessor": ("", "auto a = x.accessor<float, 2>(); auto row = a[0]; row[1] = 0;"),
    "view": ("", "x.view({-1}).narrow(0, 0, 1).contiguous().copy_(y);"),
    "item": ("", "x[0] = y[0];"),
    "compound": ("", "x += y;"),
    "out": ("", "at::add_out(x, y, y);"),
    "resize": ("", "x.resize_({0});"),
    "chunks": ("", "for (auto& part : x.chunk(2)) part.zero_();"),
    "memcpy": ("", "CHECK_CUDA(cudaMemcpyAsync(p, q, 4, cudaMemcpyDeviceToDevice));"),
    "algorithm": ("", "std::transform(q, q + n, p, [](float v) { return v; });"),
    "atomic": ("", "atomicAdd(&p[0], q[0]);"),
    "atomic with an overload": ("Half atomicAdd(Half* to, Half v) {}", "atomicAdd(p, *q);"),
    "std::atomic": ("", "reinterpret_cast<std::atomic<int>*>(p)->fetch_add(1);"),
    "intrinsic": ("", "_mm256_storeu_ps(p, _mm256_loadu_ps(q));"),
    "at::vec": ("", "Vec::loadu(q).store(p);"),
    "ptx": ("", 'asm volatile("st.global.f32 [%1], %0;" :: "f"(*q), "l"(p));'),
    "cute": ("", "auto g = make_tensor(make_gmem_ptr(p), l); copy(c, s, t.partition_D(g));"),
    "cutlass": ("", "typename G::Arguments a{mode, shape, {q, s}, {{}, q, s, p, s}};"),
    "cutlass 2": ("", "using A = typename Gemm::Arguments; A a{size, {q, n}, {q, n}, {}, {p, n}};"),
    "either": ("", "float* r = nullptr; if (n) r = p; else r = buffer; r[0] = 0;"),
    "next turn": ("", "float* r = buffer; while (n--) { *r = 0; r = p; }"),
    "case": ("", "float* r; switch (n) { case 0: r = p; break; default: r = buffer; } *r = 0;"),
    "#if": ("", "#if A\nfloat* r = p;\n#else\nfloat* r = buffer;\n#endif\n*r = 0;"),
    "after return": ("", "#ifdef A\nreturn y;\n#endif\np[0] = 0;"),
    "uneven #if": ("", "#if A\nif (n) {\n#else\nif (n > 1) {\n#endif\np[0] = 0; }"),
    "dispatch": ("", 'AT_DISPATCH_ALL_TYPES(x.scalar_type(), "f", [&] { p[0] = 0; });'),
    "outside loop": ("", "CUDA_KERNEL_LOOP(i, n) { p[i] = q[i]; }"),
    "named lambda": ("", "auto set = [](float* to, float* v) { *to = *v; }; set(p, q);"),
    "closure": ("", "auto row = [&](int i) { return p + i; }; row(1)[0] = 0;"),
    "tuple": ("", "auto [a, b] = std::make_tuple(y, x); b.zero_();"),
    "container": ("", "std::vector<Tensor> all; all.push_back(x); all[0].zero_();"),
    "table": ("", "float* rows[2] = {q, p}; rows[1][0] = 0;"),
    "launch": (KERNEL, "k<float><<<dim3(1, 2), n >> 1, 0, stream>>>(q, p);"),
    "kernel pointer": (KERNEL, "auto kernel = &k<float>; kernel<<<1, 1>>>(q, p);"),
    "hip": (KERNEL, "hipLaunchKernelGGL((k<float>), 1, 1, 0, stream, q, p);"),
    "packed": (KERNEL, "void* all[] = {&q, &p}; cudaLaunchKernel((void*)k, 1, 1, all, 0, s);"),
    "chosen": (KERNEL + " auto pick(int n) { return k<float>; }", "pick(1)<<<1, 1>>>(q, p);"),
    "macro": (
        "#define AT(t, i) t##_ptr[i]\n#define SET(...) AT(__VA_ARGS__) = 0",
        "auto* a_ptr = p; SET(a, 1);",
    ),
    "defined by macro": ("#define DEFINE(n) void n(float* to) { *to = 0; }\nDEFINE(g)", "g(p);"),
    "named by macro": (
        "#define NS impl\nnamespace NS { void g(float* v) { *v = 0; } }",
        "NS::g(p);",
    ),
    "result": ("float* at(float* base, int i) { return base + i; }", "*at(p, 1) = *at(q, 1);"),
    "by reference": ("void g(float& to, float from) { to = from; from = 0; }", "g(p[0], q[0]);"),
    "pack": (KERNEL + "template <class... A> void g(A... a) { k<<<1, 1>>>(a...); }", "g(q, p);"),
    "callback": (
        "template <class F> void g(float* v, F fn) { fn(v); }",
        "g(p, [](float* to) { *to = 0; }); g(q, [](float*) {});",
    ),
    "peeled pack": (
        "void g(float* v) { *v = 0; } template <class... B> void g(float* v, bool b, B... rest)"
        " { g(v, rest...); }",
        "g(p, true, false);",
    ),
    "aggregate": (PARAMS, "Params params{q, p, 1}; run(params);"),
    "designated": (PARAMS, "run(Params{.in = q, .out = p});"),
    "same name": (PARAMS, "auto out = x; run(Params{.out = out.data_ptr<float>()});"),
    "assigned": (PARAMS, "Params params; params = {q, p}; run(params);"),
    "local prototype": ("void g(float* v) { *v = 0; }", "extern void g(float* v); g(p);"),
    "braces": (PARAMS, "run({q, p});"),
    "filled": (
        PARAMS + "void set(Params* s, float* a, float* b) { s->in = a; s->out = b; }",
        "Params params; set(&params, q, p); run(params);",
    ),
    "class": (
        "class Row { float* at_; public: Row(float* v) : at_{v} {}"
        " void clear() { set(0); }"
        " void set(float v) { *at_ = v; } float get() { return *at_; } };",
        "Row to(p), from(q); from.get(); to.clear();",
    ),
    "functor": (
        "struct Fill { float* v; void operator()(int i) const { v[i] = 0; } };",
        "queue.parallel_for(n, Fill{p});",
    ),
    "policy": (
        "struct R { static void go(float*) {} };"
        "struct W { static void go(float* v) { *v = 0; } };"
        "template <typename P> void g(float* v) { P::go(v); }",
        "g<W>(p); g<R>(q);",
    ),
    "autograd": (
        "struct G : Function<G> {"
        " static Tensor forward(Context* c, Tensor a, Tensor b) { return a.add_(b); } };",
        "return G::apply(x, y);",
    ),
    "flag on": (
        "void g(float* v, bool on) { if (!on) return; *v = 0; }",
        "g(p, true); g(q, false);",
    ),
    "const cast": ("void g(const float* v) { *const_cast<float*>(v) = 0; }", "g(p);"),
    "function as template argument": (
        "float* next(float* v) { return v + 1; }"
        "template <auto F> void k(float* v) { *F(v) = 0; }"
        "template <auto F> void g(float* v) { k<F>(v); }",
        "g<next>(p);",
    ),
    "callback handed on": (
        "template <class F> void k(float* v, F fn) { fn(v); }"
        "template <class F> void g(float* v, F fn) { k(v, fn); }",
        "g(p, [](float* to) { *to = 0; });",
    ),
    "functor handed on": (
        "struct Set { void operator()(float* v, int n, int m) { *v = 0; } };"
        "template <class F, class... A> void k(float* v, F fn, A... a) { fn(v, a...); }"
        "template <class F> void g(float* v, F fn) { k<<<1, 1>>>(v, fn, 1, 2); }",
        "g(p, Set());",
    ),
    "stand-in": (
        "struct S { float* to; }; void g(S s) { if (s.to) *s.to = 0; }"
        "void set(S& s, float* a, bool on) { s.to = on ? buffer : a; if (!on) s.to = nullptr; }"
        "void put(S& s, float* a, bool on) { s.to = on ? buffer : a; if (on) s.to = nullptr; }",
        "S s, t; set(s, q, n > 1); put(t, p, n > 1); g(s); g(t);",
    ),
    "tagged": (
        "",
        "float* r; Kind kind; if (n) { r = q; kind = Kind::In; } else { r = p; kind = Kind::Out; }"
        "if (kind != Kind::In && m) *r = 0;",
    ),
    "std::function": ("", "std::function<void(float*)> g = [](float* v) { *v = 0; }; g(p);"),
    "template lambda": (KERNEL, "run(1, [&]<class A, class B>() { k<<<1, 1>>>(q, p); }, 2);"),
    "chosen by lambda": (KERNEL, "auto g = [&] { return k<float>; }(); g<<<1, 1>>>(q, p);"),
    "unpacked struct": (PARAMS, "Params s{q, p, 1}; const auto& [a, b, n] = s; b[0] = a[0];"),
    "returned braces": (
        PARAMS + "Params make(float* a, float* b) { return {a, b, 1}; }",
        "run(make(q, p));",
    ),
    "nested braces": (PARAMS + "struct O { int n; Params s; };", "O o{1, {q, p}}; run(o.s);"),
    "structs of one name": (
        "struct A { struct Args { float *to, *from; }; };"
        "struct B { struct Args { int n; float *from, *to; }; };",
        "A::Args a{p, q}; *a.to = *a.from;",
    ),
    "namespace alias": (
        "namespace kernels { void g(float* v) { *v = 0; } } namespace ks = kernels;",
        "ks::g(p);",
    ),
    "aligned class": (
        "struct __attribute__((aligned(32))) R { float* v; void go() { *v = 0; } };",
        "R r{p}; r.go();",
    ),
    "make_shared": (
        "struct R { float* v; R(float* a) : v(a) {} void go() { *v = 0; } };",
        "auto r = std::make_shared<R>(p); r->go();",
    ),
    "stub": ("void k(Tensor& t) { t.zero_(); } REGISTER_DISPATCH(stub, &k);", "stub(kCPU, x);"),
    "cooperative": (KERNEL, "void* all[] = {&q, &p}; cudaLaunchCooperativeKernel(k, 1, 1, all);"),
    "with a config": (KERNEL, "void* all[] = {&q, &p}; cudaLaunchKernelExC(&c, (void*)k, all);"),
    "functor kernel": (FUNCTOR, "Params s{q, p}; cutlass::kernel_launch<K>(1, 1, 0, on, s);"),
    "launch template": (KERNEL, "syclcompat::launch<k<float>>(grid, block, q, p);"),
    "launcher object": (KERNEL, "Launch(grid, block).with(pdl)(k<float>, q, p);"),
    "its pointer": (FUNCTOR, "Params s{q, p}; auto k = device_kernel<K>; k<<<1, 1>>>(s);"),
    "cutlass alias": ("", "using A = typename G::Arguments; a = A{m, s, {q}, {{}, q, s, p, s}};"),
    "cutlass field": ("", "a.epilogue.ptr_C = q; a.epilogue.ptr_D = p;"),
    "cute tma": ("", TMA + "copy(t, s, t.get_slice(0).partition_D(g));"),
    "tma store": ("", "make_tma_copy(SM90_TMA_STORE{}, p, s); make_tma_copy(SM90_TMA_LOAD{}, q);"),
    "tensor map": ("", MAP + 'asm("cp.async.bulk.tensor.2d.global.shared::cta [%0];" :: "l"(&m));'),
    "cute tensor map": ("", MAP + "cute::SM90_TMA_STORE_2D::copy(&m, q, 0, 0);"),
    "storage": ("", "memset(x.storage().mutable_data(), 0, 4);"),
    "stable abi": ("", "fill_(x, 0);"),
    "c shim": ("", "void* v; aoti_torch_get_data_ptr(x.get(), &v); memset(v, 0, 4);"),
    "blas": ("", "at::native::cpublas::gemm(t, t, m, n, k, 1, q, k, q, k, 0, p, n);"),
    "number on": ("void g(float* v, int n) { if (n > 0) *v = 0; }", "g(p, 1); g(q, 0);"),
    "number changed": ("void g(float* v, int n) { n += 1; if (n > 0) *v = 0; }", "g(p, 0);"),
    "label": (SWITCH, "g(p, 1); g(q, 0);"),
    "fall through": (SWITCH, "g(p, 2); g(q, 7);"),
    "specialization": (
        "template <bool B> void g(float* v) {} template <> void g<true>(float* v) { *v = 0; }",
        "g<true>(p); g<false>(q);",
    ),
}

LOOKALIKES = {
    "copy": ("", "auto v = p[0]; v += 1; float4 w = ((float4*)p)[0]; w.x = 0;"),
    "moved pointer": ("", "p += 4; p++; p = p - 1;"),
    "index": ("", "buffer[int(p[0])] = 0; buffer[p - q] = 0;"),
    "rebound": ("", "x = x.clone(); x.zero_(); p = buffer; *p = 0;"),
    "shadowed": ("", "{ float p[4]; p[0] = 0; } auto g = [](float* q) { *q = 0; };"),
    "converted": ("", "x.to(at::kDouble).zero_(); x.mul(2).add_(1);"),
    "shape of a view": ("", "auto v = x.t(); v.unsqueeze_(0); x.requires_grad_(false);"),
    "comment": ("", '// p[0] = 0;\n/* x.zero_(); */ puts("p[0] = 0; }");\n#if 0\n*p = 0;\n#endif'),
    "source of a copy": ("", "std::memcpy(buffer, p, 4); std::copy(p, p + n, buffer);"),
    "unknown function": ("", "mystery(p, x);"),
    "unread library": ("", "other::copy(buffer, p); gemm_out(x, y);"),
    "other arguments": ("", "typename Mainloop::Arguments a{q, n, q, n, p, n};"),
    "shared memory": ("", 'asm("st.shared.f32 [%0], %1;" :: "l"(p), "f"(v));'),
    "other field": (PARAMS, "Params params{p, buffer, 1}; run(params);"),
    "arity": ("void g(float* v) { *v = 0; } void g(float* v, int n) {}", "g(p, 1);"),
    "overload": ("void g(Tensor v) { v.zero_(); } void g(float* v) {}", "g(p);"),
    "namespace": (
        "namespace a { void g(float* v) { *v = 0; } } namespace b { void g(float*) {} }",
        "b::g(p);",
    ),
    "some class": (
        "struct A { void go(float* v) { *v = 0; } }; struct B { void go(float*) {} };",
        "make().go(p);",
    ),
    "template flag": (
        "template <bool On> void g(float* v) { if constexpr (On) *v = 0; }",
        "g<false>(p);",
    ),
    "default flag": ("void g(float* v, bool on = false) { if (on) *v = 0; }", "g(p);"),
    "mode": ("void g(float* v, Mode m) { if (m == Mode::Write) *v = 0; }", "g(p, Mode::Read);"),
    "fallback": (
        "void g(float* in, float* out) { (out ? out : in)[0] = 0; }",
        "g(p, at::empty_like(x).data_ptr<float>());",
    ),
    "earlier kernel": (
        KERNEL + "void r(float*, float*) {}",
        "{ auto g = k<float>; g(q, buffer); } { auto g = r; g(q, p); }",
    ),
    "template default": (
        "template <class T, bool On = false> void g(T* v) { if (On) *v = 0; }",
        "g<float>(p);",
    ),
    "template number": (
        "template <int N> void g(float* v) { if constexpr (N != 0) *v = 0; }",
        "g<0>(p);",
    ),
    "tma load": ("", TMA + "copy(t.with(b), c.partition_S(g), t.get_slice(0).partition_D(s));"),
    "tensor map load": (
        "",
        MAP + 'asm("cp.async.bulk.tensor.2d.shared::cta.global [%0], [%1];" :: "r"(s), "l"(&m));',
    ),
    "unknown result": ("", 'asm("st.global.f32 [%0], %1;" :: "l"(Lookup(p)), "f"(v));'),
    "structs that disagree": (
        "struct A { float *to, *from; }; struct B { float *from, *to; };"
        "B make(float* a, float* b) { return {a, b}; }",
        "*make(p, buffer).to = 0;",
    ),
    "recursion": (
        "#define A(v) A(v) + B(v)\n#define B(v) A(v)\nvoid g(float* v) { g(v + 1); }",
        "g(p); A(p);",
    ),
}


@pytest.mark.parametrize(("helpers", "body"), WRITES.values(), ids=WRITES)
def test_a_write_is_traced(lint, helpers, body):
    assert written(lint({"ops.cu": source(helpers, body)})) == ["x"]


@pytest.mark.parametrize(("helpers", "body"), LOOKALIKES.values(), ids=LOOKALIKES)
def test_what_only_looks_like_a_write_is_not_reported(lint, helpers, body):
    assert written(lint({"ops.cu": source(helpers, body)})) == []


@pytest.mark.parametrize(
    ("declared", "parameter", "body", "expected"),
    [
        ("Tensor?", "std::optional<Tensor>", "x->zero_();", ["x"]),
        ("Tensor?", "const c10::optional<Tensor>&", "x.value_or(y).zero_();", ["x"]),
        ("Tensor?", "optional<Tensor>", "auto v = x ? *x : y; if (!x.has_value()) v.zero_();", []),
        ("Tensor[]", "at::TensorList", "for (const auto& each : x) each.zero_();", ["x"]),
        ("Tensor[]", "std::vector<Tensor>", "x[0] = y; x.push_back(y);", []),
        ("Tensor?[]", "List<optional<Tensor>>", "*x.get(0)->data_ptr<int>() = 0;", ["x"]),
    ],
)
def test_optionals_and_lists(lint, declared, parameter, body, expected):
    text = f"""
        void f({parameter} x, Tensor y) {{ {body} }}
        TORCH_LIBRARY(ns, m) {{ m.def("f({declared} x, Tensor! y) -> ()", f); }}
    """
    assert written(lint({"ops.cpp": text})) == expected


@pytest.mark.parametrize(
    "registration",
    [
        'TORCH_LIBRARY_IMPL(ns, CUDA, m) { m.impl("f", &run); }',
        'TORCH_LIBRARY_IMPL(ns, CUDA, m) { m.impl(TORCH_SELECTIVE_NAME("ns::f"), TORCH_FN(run)); }',
        'STABLE_TORCH_LIBRARY_IMPL(ns, CUDA, m) { m.impl("f", TORCH_BOX(&run)); }',
        'TORCH_LIBRARY_EXPAND(NAME, ops) { ops.impl("f", torch::kCUDA, &run); }',
        'TORCH_LIBRARY_IMPL(ns, CPU, m) { m.impl("f", [](Tensor v) { return run(v); }); }',
        'TORCH_LIBRARY_FRAGMENT(ns, m) { TO_CUDA("f", run); }',
        'TORCH_LIBRARY_FRAGMENT(ns, m) { FROM_AN_UNREAD_HEADER("f", run); }',
        "REGISTER(f, run);",
        'void add(torch::Library& lib) { lib.impl("f", run); }',
    ],
)
def test_a_schema_is_linked_to_its_kernel_across_files(lint, registration):
    files = {
        "schemas.cpp": 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor x) -> Tensor"); }',
        "include/ns/macros.h": """
            #define TO_CUDA(name, fn) m.impl(name, torch::dispatch(DispatchKey::CUDA, TORCH_FN(fn)))
            #define REGISTER(name, fn) TORCH_LIBRARY_IMPL(ns, CUDA, m) { TO_CUDA(#name, fn); }
        """,
        "src/bind.cpp": f'#include "ns/macros.h"\n{registration}',
        "src/run.cu": "Tensor run(Tensor x) { return x.zero_(); }",
    }
    assert lint(files).findings == [("likely-mutation", "ns::f", "x")]


@pytest.mark.parametrize(
    ("block", "linkage"),
    [("(other, CUDA, m)", ""), ("(ns, Meta, m)", ""), ("(ns, CUDA, m)", "static")],
)
def test_a_function_that_is_not_the_ops_kernel_is_not_traced(lint, block, linkage):
    files = {
        "a.cpp": f"""
            TORCH_LIBRARY(ns, m) {{ m.def("f(Tensor x) -> Tensor"); }}
            TORCH_LIBRARY_IMPL{block} {{ m.impl("f", &run); }}
        """,
        "b.cpp": f"{linkage} Tensor run(Tensor x) {{ return x.zero_(); }}",
    }
    assert lint(files).findings == []


def test_each_build_has_the_kernels_that_are_near_it(lint):
    bindings = 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor x) -> Tensor"); m.impl("f", &run); }'
    files = {
        "cpu/bindings.cpp": bindings,
        "cpu/run.cpp": "Tensor run(Tensor x) { return x.clone(); }",
        "cuda/bindings.cpp": bindings,
        "cuda/run.cu": "Tensor run(Tensor x) { return x.zero_(); }",
    }
    found = lint(files, select=("likely-mutation",)).json["findings"]
    assert [finding["path"] for finding in found] == ["cuda/bindings.cpp"]


def test_a_template_that_another_file_instantiates_is_followed(lint):
    files = {
        "ops.cpp": source("template <int N> void g(float* v);", "g<1>(p);"),
        "g.cuh": "template <int N> void g(float* v) { *v = N; }",
        "g.cu": '#include "g.cuh"\ntemplate void g<1>(float* v);',
    }
    assert written(lint(files)) == ["x"]


def test_a_class_is_not_taken_for_its_namesake_in_an_unrelated_header(lint):
    other = "struct Other { struct Args { Args(float* v) { *v = 0; } }; };"
    own = source("struct Own { struct Args { float* v; }; };", "Own::Args a{p};")
    assert written(lint({"ops.cu": own, "other.h": other})) == []


def test_a_copy_of_cute_in_the_tree_does_not_hide_what_is_known_of_it(lint):
    header = "namespace cute { template <class T> auto make_gmem_ptr(T* v) { return Opaque{}; } }"
    own = source("#include <cute/pointer.hpp>", "copy(q, make_gmem_ptr(p));")
    assert written(lint({"ops.cu": own, "third/include/cute/pointer.hpp": header})) == ["x"]


def test_a_call_through_the_dispatcher_is_followed(lint):
    text = """
        Tensor inner(Tensor x) { return x.zero_(); }
        Tensor outer(Tensor x) {
          static auto op = Dispatcher::singleton().findSchemaOrThrow("ns::g", "").typed<Fn>();
          return op.call(x);
        }
        TORCH_LIBRARY(ns, m) {
          m.def("f(Tensor x) -> Tensor", outer);
          m.def("g(Tensor! x) -> Tensor", inner);
        }
    """
    assert lint({"ops.cpp": text}).findings == [("likely-mutation", "ns::f", "x")]


@pytest.mark.parametrize("spelling", ["&act<FLAG>", "TORCH_FN(act<FLAG>)", "(Fn*)&act<FLAG>"])
@pytest.mark.parametrize(
    "act",
    [
        "template <bool On> Tensor act(Tensor x) { return (On ? x : x.clone()).relu_(); }",
        "template <bool On> Tensor act(Tensor x) { return x; }"
        "template <> Tensor act<true>(Tensor x) { return x.relu_(); }",
    ],
)
def test_the_template_arguments_of_a_registered_function_decide_its_branches(lint, act, spelling):
    off, on = spelling.replace("FLAG", "false"), spelling.replace("FLAG", "true")
    text = f"""
        {act}
        Tensor outer(Tensor x) {{
          static auto op = Dispatcher::singleton().findSchemaOrThrow("ns::off", "").typed<Fn>();
          return op.call(x);
        }}
        TORCH_LIBRARY(ns, m) {{
          m.def("off(Tensor x) -> Tensor", {off});
          m.def("outer(Tensor x) -> Tensor", outer);
          m.def("on(Tensor x) -> Tensor", {on});
          m.def("both(Tensor x) -> Tensor");
        }}
        TORCH_LIBRARY_IMPL(ns, CPU, m) {{ m.impl("both", {off}); }}
        TORCH_LIBRARY_IMPL(ns, CUDA, m) {{ m.impl("both", {on}); }}
    """
    found = lint({"ops.cpp": text}, select=("likely-mutation",)).findings
    assert [op for _, op, _ in found] == ["ns::on", "ns::both"]


@pytest.mark.parametrize(
    ("before", "registration"),
    [
        ('#define ARGS "(Tensor x) -> Tensor"', 'm.def("f" ARGS, &FN);'),
        ('static const char* kS = "f(Tensor x) -> Tensor";', "m.def(kS, &FN);"),
        ('constexpr char kS[] = "f" "(Tensor x) -> Tensor";', "m.def(torch::schema(kS), &FN);"),
        ('auto kS = R"s(f(Tensor x) -> Tensor)s";', "m.def(kS, &FN);"),
        ('auto kN = "f"; auto akN = "g";', 'm.def("f(Tensor x) -> Tensor"); m.impl(kN, &FN);'),
    ],
)
@pytest.mark.parametrize(("function", "expected"), [("writes", ["x"]), ("reads", [])])
def test_a_schema_in_a_constant_is_linked(lint, before, registration, function, expected):
    text = f"""
        {before}
        Tensor writes(Tensor x) {{ return x.zero_(); }}
        Tensor reads(Tensor x) {{ return x * 2; }}
        TORCH_LIBRARY(ns, m) {{ {registration.replace("FN", function)} }}
    """
    assert written(lint({"ops.cpp": text})) == expected
