"""Ops whose schemas no file writes out: pybind11's, inferred ones, and those that macros make."""

import pytest

from opgen.sources.registry import read_registry

FILL = "void fill(at::Tensor out, double value) { out.fill_(value); }\n"


def module(body, name="ext"):
    return f"PYBIND11_MODULE({name}, m) {{\n{body}\n}}\n"


def library(body):
    return f"TORCH_LIBRARY(ns, m) {{\n{body}\n}}\n"


def writes(result):
    return {row["op"]: row["writes"] for row in result.json["ops"]}


BOUND = {
    "an address": ("", 'm.def("f", &fill, "Fills.");'),
    "a name": ("", 'm.def("f", fill, py::call_guard<py::gil_scoped_release>());'),
    "in a chain": ("", 'm.def("f", &fill).attr("version") = 1;'),
    "a lambda": ("", 'm.def("f", [](at::Tensor out) { fill(out, 0); });'),
    "a cast": ("", 'm.def("f", static_cast<void (*)(at::Tensor, double)>(&fill));'),
    "torch's wrapper": ("", 'm.def("f", torch::wrap_pybind_function(fill));'),
    "an adapter": ("", 'm.def("f", adapt(&fill));'),
    "an adapter's template": ("", 'm.def("f", adapted<&fill>);'),
    "a macro": ("#define BIND(name, function) m.def(#name, &function)", "BIND(f, fill);"),
    "a helper": ('void bind(py::module_& to) { to.def("f", &fill); }', "bind(m);"),
    "the second arm": ("", '#ifdef A\n#else\nm.def("f", &fill);\n#endif'),
    "a registry of devices": (
        "void any(at::Tensor out, double value) { DISPATCH(any, out, value); }\n"
        "REGISTER_DEVICE_IMPL(any, CUDA, fill);",
        'm.def("f", &any);',
    ),
    "beside a library": ("void add(torch::Library& m);", 'm.def("f", &fill);'),
}


@pytest.mark.parametrize(("helpers", "body"), BOUND.values(), ids=BOUND)
def test_a_bound_function_has_a_row_with_its_writes_and_no_finding(lint, helpers, body):
    result = lint({"ext.cpp": f"{FILL}{helpers}\n{module(body)}"})
    assert writes(result) == {"ext::f": ["out"]}
    assert result.findings == result.json["unread"] == []


@pytest.mark.parametrize(
    "cast",
    [
        "py::overload_cast<at::Tensor, int64_t>(&fill)",
        "static_cast<void (*)(at::Tensor, int64_t)>(&fill)",
        "(void (*)(at::Tensor, int64_t)) &fill",
    ],
)
def test_a_cast_chooses_among_overloads(lint, cast):
    other = "void fill(at::Tensor t, int64_t n) { k<<<1, 1>>>(); }\n"
    result = lint({"ext.cu": FILL + other + module(f'm.def("f", {cast});')})
    assert (writes(result), result.findings) == (
        {"ext::f": []},
        [("default-stream", "ext::f", None)],
    )


@pytest.mark.parametrize("unseen", ["m.def(name, &fill);", "BIND(m, fill);", "ns::bind_more(m);"])
def test_what_may_bind_functions_unseen_is_counted(lint, unseen):
    seen = (
        'py::enum_<E>(m, "E"); py::enum_<F> f(m, "F"); py::class_<C>(m, "C").def(py::init(), "");'
    )
    result = lint({"ext.cpp": FILL + module(f"{seen}\n{unseen}")})
    assert [place["line"] for place in result.json["unread"]] == [4]


def test_bound_functions_are_named_as_python_sees_them(write):
    body = """
        m.def("f", &fill, py::arg("to"), "v"_a = 1);
        auto inner = m.def_submodule("inner");
        inner.def("g", &elsewhere);
        py::class_<Pool>(m, "Pool").def(py::init<>()).def("put", &Pool::put).def("n", &Pool::n);
    """
    pool = "struct Pool { void put(at::Tensor item) {} int n() { return 0; } };\n"
    folder = write({"bind.cpp": FILL + pool + module(body, "TORCH_EXTENSION_NAME")})
    assert [(op.namespace, str(op.schema)) for op in read_registry([folder]).schemaless] == [
        ("bind", "f(Tensor to, float v=1) -> ..."),
        ("bind.inner", "g(...) -> ..."),
        ("bind", "Pool.put(Tensor item) -> ..."),
    ]


SIGNATURES = {
    "a": "void a(at::Tensor x, const std::optional<at::Tensor>& y, int64_t n) {}",
    "b": "at::Tensor b(at::TensorList all, at::IntArrayRef sizes, double f) { return all[0]; }",
    "c": "using Pair = std::tuple<at::Tensor, bool>;\nPair c(std::string s) { return {}; }",
    "d": "std::vector<at::Tensor> d(const at::Scalar& s, std::vector<double> v) { return {}; }",
}
INFERRED = [
    "a(Tensor x, Tensor? y, int n) -> ()",
    "b(Tensor[] all, int[] sizes, float f) -> Tensor",
    "c(str s) -> (Tensor, bool)",
    "d(Scalar s, float[] v) -> Tensor[]",
]


@pytest.mark.parametrize(
    "registration",
    [
        library("".join(f'm.def("{name}", &{name});' for name in SIGNATURES)),
        "static auto all = torch::RegisterOperators()"
        + "".join(f'.op("ns::{name}", &{name})' for name in SIGNATURES)
        + ";",
    ],
    ids=["def", "RegisterOperators"],
)
def test_a_schema_is_inferred_from_the_signature(write, registration):
    folder = write({"f.cpp": "\n".join(SIGNATURES.values()), "ops.cpp": registration})
    ops = read_registry([folder]).ops
    assert [str(op.schema).removeprefix("ns::") for op in ops] == INFERRED
    assert {op.namespace for op in ops} == {"ns"}


def test_a_repair_writes_the_inferred_schema_out(lint, tmp_path):
    files = {"ops.cpp": FILL + library('m.def("f", &fill);')}
    assert ("likely-mutation", "ns::f", "out") in lint(files).findings
    assert lint(fix=True, unsafe_fixes=True).findings == []
    repaired = library('m.def("f(Tensor(a!) out, float value) -> ()", &fill);')
    assert (tmp_path / "ops.cpp").read_text() == FILL + repaired


@pytest.mark.parametrize(
    ("registration", "why"),
    [
        ('static auto r = torch::RegisterOperators("ns::fill", &fill);', "TORCH_LIBRARY"),
        ("#define DEF(f) m.def(#f, &f)\n" + library("DEF(fill);"), "a macro"),
    ],
)
def test_a_repair_that_cannot_be_applied_gives_the_schema(lint, tmp_path, registration, why):
    result = lint({"ops.cpp": FILL + registration}, fix=True, unsafe_fixes=True)
    (advice,) = {f["advice"] for f in result.json["findings"] if f["rule"] == "likely-mutation"}
    assert why in advice and "fill(Tensor(a!) out, float value) -> ()" in advice
    assert (tmp_path / "ops.cpp").read_text() == FILL + registration


def test_a_macro_of_another_file_is_expanded(lint):
    files = {
        "defs.h": '#define DEFINE(name) m.def(#name "(Tensor x) -> Tensor")\n',
        "ops.cpp": '#include "defs.h"\n' + library("DEFINE(f); DEFINE(g);"),
    }
    result = lint(files)
    assert (result.ops, result.json["unread"]) == (["ns::f", "ns::g"], [])


UNSEEN = {
    "a macro from outside": ("", "DEFINE(f);"),
    "a list that is not there": ("", '#include "ops.def"'),
    "a helper from outside": ("", "add_all(m);"),
    "a generic helper": ("void add(auto& m, const char* s) { m.def(s); }", "add(m, text);"),
    "a function from outside": ("", 'm.def("f", &elsewhere);'),
}


@pytest.mark.parametrize(("helpers", "body"), UNSEEN.values(), ids=UNSEEN)
def test_what_may_declare_ops_unseen_is_counted(lint, helpers, body):
    text = f"int n; {helpers}\n" + library(f'm.def("fine(Tensor x) -> Tensor");\n{body}')
    result = lint({"ops.cpp": text}, strict=True)
    assert ([place["line"] for place in result.json["unread"]], result.status) == ([4], 1)


def test_a_schema_that_an_if_changes_is_read_with_each_arm(write):
    body = 'm.def("f(Tensor x"\n#ifdef WIDE\n", int n"\n#endif\n") -> int");'
    ops = read_registry([write({"ops.cpp": library(body)})]).ops
    assert {str(op.schema) for op in ops} == {"f(Tensor x) -> int", "f(Tensor x, int n) -> int"}
