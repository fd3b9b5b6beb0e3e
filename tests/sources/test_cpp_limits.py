"""Every arm of an `#if` is read, and a trace that stops at a limit says where."""

import pytest

LIBRARY = 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor x) -> Tensor", &f); }\n'
WRITTEN = [("likely-mutation", "ns::f", "x")]


def source(helpers, body):
    return f"{helpers}\nat::Tensor f(at::Tensor x) {{\n{body}\n}}\n{LIBRARY}"


def chain(line, count):
    return "\n".join(line.replace("NEXT", str(n + 1)).replace("THIS", str(n)) for n in range(count))


def arms(*texts):
    others = "".join(f"#elif A == {n}\n{text}\n" for n, text in enumerate(texts[1:], 1))
    return f"#if A == 0\n{texts[0]}\n{others}#endif\n"


LAST_ARM = {
    "statements": ("", arms("x.sum();", "x.sum();", "x.zero_();")),
    "arms that open a block": ("", arms("if (a) {", "if (b) {", "if (c) { x.zero_();") + "}"),
    "arguments": ("", "at::add_out(\n" + arms("y,", "x,") + "y, y);"),
    "heads": (arms("void g(Tensor u, Tensor v) {", "void g(Tensor v) {") + "v.zero_(); }", "g(x);"),
    "macros": (arms("#define G(v) v.sum()", "#define G(v) v.zero_()"), "G(x);"),
    "macros that define": (
        arms(*(f"#define DEFINE(g) void g(Tensor v) {{ v.{m}(); }}" for m in ("sum", "zero_")))
        + "DEFINE(g)",
        "g(x);",
    ),
}


@pytest.mark.parametrize(("helpers", "body"), LAST_ARM.values(), ids=LAST_ARM)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=repr)
def test_a_write_in_the_last_arm_is_found(lint, helpers, body, end):
    text = source(f"#define UNUSED \\\n  x.zero_() // why\n{helpers}", body)
    result = lint({"ops.cpp": text.replace("\n", end).encode()})
    assert (result.findings, result.json["limits"]) == (WRITTEN, [])


def test_definitions_that_only_differ_in_attributes_are_one(lint):
    defined = arms(*(f"#define API __attribute__((aligned({2**n})))" for n in range(8)))
    assert lint({"ops.cpp": source(defined, "API int n; x.sum();")}).json["limits"] == []


PAST_A_LIMIT = {
    "calls": (chain("void gTHIS(Tensor v) { gNEXT(v); }", 200), "g0(x);", "nest more than"),
    "macros in depth": (chain("#define MTHIS(v) MNEXT(v)", 60), "M0(x);", "macros nest"),
    "macros in size": (chain("#define MTHIS(v) MNEXT(v) MNEXT(v)", 30), "M0(x);", "many tokens"),
    "definitions": (arms(*(f"#define G(v) g{n}(v)" for n in range(6))), "G(x);", "definitions"),
    "arms": ("", arms(*(f"if (a{n}) {{" for n in range(20))) + "}", "readings"),
    "variables": ("", chain("auto vTHIS = x;", 300), "variables"),
}


@pytest.mark.parametrize(("helpers", "body", "reason"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_trace_that_stops_says_where_and_fails_strict(lint, helpers, body, reason):
    result = lint({"ops.cpp": source(helpers, body)}, strict=True)
    assert [each for each in result.json["limits"] if reason in each["reason"] and each["line"]]
    assert result.status == 1


def test_a_helper_that_all_ops_share_is_traced_for_each(lint):
    helper = "void clear(Tensor v, int n) { if (n > 0) v.zero_(); }\n"
    kernels = chain("void fTHIS(Tensor x) { clear(x, NEXT); }", 300)
    defs = chain('m.def("fTHIS(Tensor x) -> ()", fTHIS);', 300)
    files = {"ops.cpp": f"{helper}{kernels}\nTORCH_LIBRARY(ns, m) {{ {defs} }}"}
    result = lint(files, select=("likely-mutation",))
    assert (len(result.findings), result.json["limits"]) == (300, [])


def test_one_file_cannot_use_up_the_budget_of_another(lint):
    doubling = chain("#define BIGTHIS(n) BIGNEXT(n##a) BIGNEXT(n##b) {}", 20)
    files = {
        "a.cpp": f"{doubling}\n" + chain("BIG0(qTHIS)", 20),
        "ops.cpp": source("#define CLEAR(v) v.zero_()", "CLEAR(x);"),
    }
    result = lint(files)
    assert result.findings == WRITTEN
    assert [each["path"] for each in result.json["limits"]] == ["a.cpp"]
