import pytest

from opgen.sources.cpp.syntax.lexer import tokenize
from opgen.sources.registry import read_registry


def library(body, macro="TORCH_LIBRARY(ns, m)"):
    return f"{macro} {{\n{body}\n}}\n"


@pytest.mark.parametrize(
    "text",
    [
        library('m.def("f(Tensor x, int! n) -> Tensor");'),
        library('m.def(\n  "f(Tensor x,"  // "quoted"\n /* ) */ " int! n) "\n "-> Tensor", &f);'),
        library('m.def(R"schema(f(Tensor x,\n    int! n) -> Tensor)schema");'),
        library('m.def("f(str s=\\"a\\", *,\\n\\x20int! n) -> Tensor");'),
        library('m.def(TORCH_SELECTIVE_SCHEMA("ns::f(int! n) -> Tensor"), {at::Tag::core});'),
        library(
            'm.def(torch::schema("f(int! n) -> Tensor", c10::AliasAnalysisKind::FROM_SCHEMA));'
        ),
        library('ops.def("f(int! n) -> Tensor");', "TORCH_LIBRARY_FRAGMENT(ns, ops)"),
        library('m.def("f(int! n) -> Tensor");', "STABLE_TORCH_LIBRARY(ns, m)"),
        library('m.impl("g", g).def("f(int! n) -> Tensor");'),
        library('OUR_DEF(m, "f(int! n) -> Tensor", f);'),
        library("char c = '}'; int n = 1'000;\nm.def(\"f(int! n) -> Tensor\");"),
        "#define NAME ns\n"
        + library('m.def("f(int! n) -> Tensor");', "TORCH_LIBRARY_EXPAND(NAME, m)"),
        '#define TAIL \\\n  "int! n) -> Tensor"\n' + library('m.def("f(" TAIL);'),
        'constexpr char kSchema[] = "f(int! n) -> Tensor";\n' + library("m.def(kSchema);"),
        'static auto r = torch::RegisterOperators().op("ns::f(int! n) -> Tensor", &f);',
        'torch::Library lib(torch::Library::DEF, "ns", {});\nlib.def("f(int! n) -> Tensor");',
        library('// é\r\nm.def("f(int! n) -> Tensor");\r'),
    ],
)
def test_a_schema_is_found_and_fixed_in_its_literal(lint, tmp_path, text):
    (finding,) = lint({"ops.cpp": text.encode()}).json["findings"]
    assert (finding["rule"], finding["op"]) == ("non-tensor-write", "ns::f")
    assert text.split("\n")[finding["line"] - 1][finding["column"] - 1 :].startswith("int! n")
    assert lint(fix=True).findings == []
    assert (tmp_path / "ops.cpp").read_bytes().decode() == text.replace("int! n", "int n")


def test_what_declares_no_op_is_left_alone(lint):
    text = library("""
        // m.def("commented(Tensor x) -> ()");
        /* m.def("commented(Tensor x) -> ()"); */
        auto text = "m.def(\\"quoted(Tensor x) -> ()\\")";
        m.class_<Queue>("Queue").def(torch::init<>()).def("push", &Queue::push);
        #if 0
        m.def("dead(Tensor x) -> ()");
        #else
        m.def("alive() -> int");
        #endif
    """)
    text += library('m.def("bound", &bound, "bound(x) -> y");', "PYBIND11_MODULE(ext, m)")
    report = lint({"ops.cu": text})
    assert (report.findings, report.ops, report.json["unread"]) == (
        [],
        ["ns::alive", "ext::bound"],
        [],
    )


def test_schemas_that_need_a_compiler_are_counted(lint):
    text = library("""m.def("inferred", &inferred);
        m.def((name + "(Tensor x) -> ()").c_str());
        m.def(fmt::format("f_{}(Tensor x) -> ()", suffix));
        m.def("f(int n=" STRINGIFY(SIZE) ") -> int");
        m.def("f_{{ suffix }}(Tensor x) -> ()");
    """)
    result = lint({"ops.cpp": text})
    assert result.findings == []
    assert [place["line"] for place in result.json["unread"]] == [2, 3, 4, 5, 6]
    assert "could not read 5 declarations" in lint(format="text").out


def test_only_declarations_that_are_built_together_clash(lint):
    text = library("""#ifdef CUDA
        m.def("f() -> int");
        #else
        m.def("f() -> int");
        #endif
        if (fast) { m.def("g() -> int"); } else { m.def("g() -> int"); }
        m.def("h() -> int");
        m.def("h() -> int");
    """)
    text += library('m.def("h() -> int");', "TORCH_LIBRARY(other, m)")
    text += library('m.def("k() -> int");', "TORCH_LIBRARY_EXPAND(CAT(NAME, _a), m)")
    text += library('m.def("k() -> int");', "TORCH_LIBRARY_EXPAND(CAT(NAME, _b), m)")
    report = lint({"a.cpp": text, "b.cpp": library('m.def("h() -> float");')}).json
    found = [(f["op"], f["severity"], f["path"], f["line"]) for f in report["findings"]]
    assert found == [("ns::h", "error", "a.cpp", 9), ("ns::h", "warning", "b.cpp", 2)]


def test_macros_that_multiply_a_string_are_not_followed(lint):
    text = f'#define A "{"x" * 10_000}"\n#define B {"A " * 2000}\n' + library(
        f"m.def({'B ' * 2000});"
    )
    assert len(lint({"ops.cpp": text}).json["unread"]) == 1


def test_a_legacy_encoding_is_kept(lint, tmp_path):
    data = library('m.def("f(int! n) -> int"); // Größe').encode("latin-1")
    lint({"ops.cpp": data}, fix=True)
    assert (tmp_path / "ops.cpp").read_bytes() == data.replace(b"!", b"")


def test_tags_are_read(write):
    folder = write({"a.cpp": library('m.def("f() -> int", {at::Tag::nondeterministic_seeded});')})
    assert read_registry([folder]).ops[0].tags == {"nondeterministic_seeded"}


@pytest.mark.parametrize(
    "statement",
    [
        'TORCH_CHECK(ok, "check(Tensor x) -> failed");',
        'REPORT("cudaMalloc(pointer) -> error");',
        'm.class_<Stack>("Stack").def("push(x)", &Stack::push);',
    ],
)
def test_prose_in_a_library_is_no_broken_schema(lint, statement):
    result = lint({"ops.cpp": library(statement)})
    assert (result.findings, result.ops) == ([], [])


def test_a_broken_schema_in_an_own_macro_is_reported(lint):
    result = lint({"ops.cpp": library('OUR_DEF(m, "f(double x) -> Tensor");')})
    assert result.findings == [("invalid-schema", "ns::f", None)]


def test_the_arms_of_an_if_without_braces_may_repeat_a_name(lint):
    body = 'if (cuda) m.def("f(Tensor x) -> Tensor");\nelse m.def("f(int x) -> Tensor");'
    result = lint({"ops.cpp": library(body)})
    assert (result.findings, result.ops) == ([], ["ns::f"])


@pytest.mark.parametrize(
    "statement",
    [library('m.def("SCHEMA");'), library('OUR_DEF(m, "SCHEMA");'), 'ops.def("SCHEMA");'],
)
def test_a_schema_over_the_length_limit_is_counted_as_unread(lint, statement):
    schema = f"f({', '.join(f'int n{at}' for at in range(4000))}) -> int"
    result = lint({"ops.cpp": statement.replace("SCHEMA", schema)})
    assert (result.findings, len(result.json["unread"])) == ([], 1)


@pytest.mark.parametrize("item", ["0x1F", "-1.5e-3f", "{1, 2}", "{{1}, {2}}"])
def test_a_table_of_numbers_is_a_few_tokens(item):
    text = "float table[] = {" + f"{item},\n" * 5000 + "}; int after;"
    texts, _ = tokenize(text, text, 0)
    assert len(texts) < 30 and texts[-2] == "after"
