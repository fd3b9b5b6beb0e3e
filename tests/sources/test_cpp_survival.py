"""Broken and hostile C++ is read to the end, with no traceback."""

import random
import re
from pathlib import Path

import pytest

from opgen.checks.project.cpp_signature import cpp_misfits
from opgen.sources.cpp.hints.reader import kernel_hints
from opgen.sources.cpp.launches import on_default_stream, unguarded, unreached_kernels
from opgen.sources.cpp.reader import read_cpp
from opgen.sources.cpp.writes import cpp_writes, op_writes
from opgen.sources.registry import assemble
from opgen.sources.text import SourceFile

SOURCE = """
#include "ops.cu"
#define JOIN(a, b) a##b
#define CHECK_RANK(t, ...) TORCH_CHECK(t.dim() == __VA_ARGS__, #t " has the wrong rank")
#define LOOP(v) AGAIN(v) + LOOP(v)
#define AGAIN(v) LOOP(v)
#define DEFINE(name) void name(float* to) { name(to + 1); to[0] = LOOP(to); }
namespace ns { namespace {
enum class Mode { Sum, Mean = 2 };
DEFINE(clear)
struct Base { float* in; int n = 0; };
template <typename T, bool On = true> struct Row : Base {
  T* at_[2];
  Row(T* v) : Base{v}, at_{v, nullptr} {}
  T& operator[](int i) const { return at_[0][i]; }
  void operator()(int i) { if constexpr (On) set(i, 0); else return; }
  void set(int i, T v) { asm volatile("st.global.f32 [%0], %1;" :: "l"(this->in), "f"(v)); }
};
template <class... A> __global__ void __launch_bounds__(32) kernel(Mode mode, A... rest) {
  switch (mode) { case Mode::Sum: clear(rest...); break; default: kernel(mode, rest...); }
}
}}
std::tuple<Tensor, Tensor> f(const Tensor& x, optional<Tensor> y, TensorList z, int64_t m = {}) {
  CHECK_RANK(x, 2);
  auto [a, b] = std::make_tuple(x.view({-1, 1 << 2}), y ? *y : x), c = z[0].size(x.dim() - 1) / m;
#if A
  for (const auto& each : z) {
#else
  for (int i = 0; i < x.sizes()[0] && m != 1e-3f; ++i) {
#endif
    AT_DISPATCH_ALL_TYPES(x.scalar_type(), "f", [&](int) -> void {
      Row<scalar_t, false> row{(scalar_t*)JOIN(x, ).data_ptr()}, other(b.data_ptr<float>());
      do { Base{.in = &row[0], .n = 'c'}; } while (row.n-- >> 1);
      auto chosen = m > 0 ? kernel<float*> : &ns::kernel<int>;
      chosen<<<1, dim3(2, 3)>>>(static_cast<Mode>(m), y->accessor<float, 2>()[0].data());
      launch(chosen, other, std::get<0>(z));
    });
  }
  return {a, b};
}
TORCH_LIBRARY(ns, m) {
  m.def("f(Tensor x, Tensor? y, Tensor[] z, int m) -> (Tensor, Tensor)");
  m.impl("f", torch::dispatch(DispatchKey::CPU, TORCH_FN(f)));
  m.def("g", static_cast<void (*)(float*)>(&ns::clear));
}
void add(torch::Library& to) { to.def("h", [](Tensor x, bool on) { return f(on ? x : x); }); }
static auto all = torch::RegisterOperators().op("ns::i", adapt<&f>);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  auto inner = m.def_submodule("inner");
  inner.def("f", py::overload_cast<Tensor, int>(&f), py::arg("x") = 1); bind(inner);
  py::class_<Base>(m, "Base").def("n", [](Tensor x) { CUDAGuard(x); Mode k; k = Mode::Sum; });
}
"""
PIECES = re.findall(r'"[^"\n]*"|\w+|\n|\S|[ ]+', SOURCE)


def read(text):
    """Everything that is ever asked of a C++ file. It gives the names of the written arguments."""
    registry = assemble([read_cpp(SourceFile(Path("ops.cu"), text))])
    kernel_hints(registry, registry.ops)
    list(cpp_misfits(registry))
    for look in (on_default_stream, unguarded, unreached_kernels):
        list(look(registry))
    for op in registry.schemaless:
        op_writes(registry, op)
    return sorted(write.argument for write in cpp_writes(registry) if not write.op.is_inferred)


def mutated(generator):
    pieces = PIECES.copy()
    for _ in range(generator.randint(1, 6)):
        at, start = generator.randrange(len(pieces)), generator.randrange(len(PIECES))
        removed, added = generator.choices((0, 0, 1, 1, 2, 8), k=2)
        pieces[at : at + removed] = PIECES[start : start + added]
    return "".join(pieces)


def test_the_source_that_is_mutated_has_a_write():
    assert "y" in read(SOURCE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_mutated_source_is_read(seed):
    generator = random.Random(seed)
    found = [read(mutated(generator)) for _ in range(100)]
    assert {name for names in found for name in names} <= {"x", "y", "z"}
    assert sum(map(bool, found)) > 20, "too few mutants get as far as the analysis"


def chain(line, count):
    return "\n".join(line.replace("NEXT", str(n + 1)).replace("THIS", str(n)) for n in range(count))


HOSTILE = {
    "macros that double": (chain("#define MTHIS(v) MNEXT(v v) MNEXT(v)", 60), "M0(x);"),
    "macros that paste": (chain("#define MTHIS(v) MNEXT(v##v)", 60), "M0(x);"),
    "a macro that names itself": ("#define A(v) A\n#define B B(B)", "A" + "(x)" * 2000 + "; B;"),
    "calls that double": (chain("void gTHIS(Tensor v) { gNEXT(v); gNEXT(v[0]); }", 500), "g0(x);"),
    "a value that grows": ("template <class T> void g(T v) { g({v, v}); g({{v}}); }", "g(x);"),
    "brackets": ("", "(" * 3000 + "x" + ")" * 3000 + ";" + "g(" * 3000 + "x" + ")" * 3000 + ";"),
    "blocks": ("namespace a {" * 500 + "}" * 500, "{" * 3000 + "x;" + "}" * 3000),
    "branches": ("", "if (x) " * 3000 + "x;" + "if (x) x; else " * 3000 + "x;"),
    "loops": ("", "for (;;) { x = {x}; " * 200 + "}" * 200),
    "operators": (
        "",
        "*" * 3000 + "x;" + "x = " * 3000 + "x;" + "x < " * 1000 + "x" + ".t()" * 3000 + ";",
    ),
    "terms": ("", "auto n = x.size(0);" + "n = n * n + n;" * 500 + "TORCH_CHECK(n << n);"),
}


@pytest.mark.parametrize(("before", "body"), HOSTILE.values(), ids=HOSTILE)
def test_what_recurses_or_nests_ends_and_the_rest_is_still_traced(before, body):
    library = 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor x, Tensor y) -> ()", f); }'
    assert read(f"{before}\nvoid f(Tensor x, Tensor y) {{ {body} y.zero_(); }}\n{library}") == ["y"]
