"""A variable that held `x` is given another tensor before the write.

Each case is a body with a hole, what makes it sound, and what lets the write reach `x`.
"""

import pytest

HELPERS = """
    #define FAIL(why) do { if (!(false)) { throw std::runtime_error(why); } } while (0)
    void own(Tensor& t) { t = t.clone(); }
    void own_a_copy(Tensor t) { t = t.clone(); }
    void own_unless(Tensor& t, int n) { if (n) return; t = t.clone(); }
    void own_or_fail(Tensor& t, int n) { if (n) t = t.clone(); else AT_ERROR("no"); }
    void pick(Tensor& to, Tensor from, int n) { if (n) { to = from; return; } }
    void pick_a_local(Tensor& to, Tensor from, int n) { { Tensor to = from;
      if (n) { to = from.t(); from = Tensor(); return; } } }
    void unnamed(Tensor&, int) {}
    void either(Tensor& t, int n) { t = t.clone(); }
    void either(Tensor& t, float v) {}
"""
ELSE = "if (n) a = x * 2; else HOLE; a.zero_();"
SWITCH = "switch (n) { HOLE } a.zero_();"
CALL = "HOLE; a.zero_();"
COMPACT = "auto c = x.contiguous(); HOLE; c.zero_();"
LIST = "std::vector<Tensor> v{x, y * 2}; HOLE; for (auto& t : v) t.zero_();"
COUNT = "for (size_t i = 0; i < v.size(); ++i)"

CASES = {
    "failed check": (ELSE, 'TORCH_CHECK(false, "no")', 'TORCH_CHECK(m, "no")'),
    "error": (ELSE, '{ log(); AT_ERROR("no"); }', '{ TORCH_WARN("no"); }'),
    "throw": (ELSE, "throw Error()", "if (m) throw Error()"),
    "return": (ELSE, "return y", "{ if (m) return y; }"),
    "own macro": (ELSE, '{ FAIL("no"); }', "{ do { if (m) break; throw Error(); } while (0); }"),
    "in some builds": (ELSE, "{\n#if A\n#endif\nabort(); }", "{\n#if A\nabort();\n#endif\n}"),
    "break": (
        "a = y * 2; while (n) { if (m) { a = x; HOLE; } } a.zero_();",
        "return y",
        "if (k) break; return y",
    ),
    "default": (
        SWITCH,
        "case 1: a = x * 2; break; default: a = x * 3;",
        "case 1: a = x * 2; break; case 2: a = x * 3;",
    ),
    "failing default": (
        SWITCH,
        'case 1: { a = x * 2; break; } default: AT_ERROR("no");',
        'case 1: { if (m) break; a = x * 2; break; } default: AT_ERROR("no");',
    ),
    "fall through": (
        SWITCH,
        "case 1: log(); default: a = x * 3;",
        "case 1: log(); break; default: a = x * 3;",
    ),
    "hidden label": (
        "Tensor b; switch (n) { default: return y; LABEL(1) b = HOLE; } b.zero_();",
        "x * 2",
        "x",
    ),
    "another case": (
        "Tensor b; switch (n) { case 1: b = x; HOLE; case 2: b.zero_(); }",
        "break",
        "log()",
    ),
    "dispatch": (
        'AT_DISPATCH_ALL_TYPES(x.scalar_type(), "f", [&] { HOLE; }); a.zero_();',
        "a = x * 2",
        "if (n) return; a = x * 2",
    ),
    "unknown caller": ("HOLE([&] { a = x * 2; }); a.zero_();", "AT_WRAP", "AT_DISPATCH_CASE"),
    "called at once": ("[HOLE]() mutable { a = x * 2; }(); a.zero_();", "&a, x", "&, a"),
    "named lambda": ("auto g = [&] { a = a.clone(); }; HOLE; a.zero_();", "g()", "if (n) g()"),
    "capture": ("auto g = [c = HOLE]() mutable { c.zero_(); }; g();", "x.clone()", "x"),
    "capture of one name": ("[x = HOLE]() mutable { x.zero_(); }();", "x.clone()", "x.t()"),
    "return from a lambda": (
        "Tensor b; [&] { if (n) { b = x; HOLE; } }(); b.zero_();",
        "abort()",
        "return",
    ),
    "reference": (CALL, "own(a)", "own_a_copy(a)"),
    "early return": (CALL, "own_or_fail(a, n)", "own_unless(a, n)"),
    "unnamed parameter": (CALL, "own(a)", "unnamed(a, n)"),
    "overloads": (CALL, "own(a)", "either(a, n)"),
    "output": ("Tensor b; HOLE(b, x, n); b.zero_();", "pick_a_local", "pick"),
    "is_same": (
        "auto c = HOLE; if (c.is_same(x)) c = c.clone(); c.zero_();",
        "x.contiguous()",
        "x.view({-1})",
    ),
    "negated": ("auto c = x.contiguous(); if (HOLE) c.zero_();", "!x.is_same(c)", "x.is_same(c)"),
    "address": (
        COMPACT,
        "if (c.data_ptr() == x.data_ptr()) c = c.clone()",
        "if (c.data_ptr() == x.data_ptr() && n) c = c.clone()",
    ),
    "is_contiguous": (
        "auto c = HOLE ? x.clone() : x.contiguous(); c.zero_();",
        "x.is_contiguous()",
        "!x.is_contiguous()",
    ),
    "is_contiguous after": (
        COMPACT,
        "if (x.is_contiguous()) c = c.clone()",
        "if (y.is_contiguous()) c = c.clone()",
    ),
    "made contiguous": (
        "if (!a.is_contiguous()) a = a.contiguous(); HOLE; a.zero_();",
        "else a = a.clone()",
        "",
    ),
    "expanded": ("x.HOLE.contiguous().zero_();", "expand({4, -1})", "unsqueeze(0)"),
    "item": (LIST, "v[0] = v[0] + 1", "v[1] = v[0] + 1"),
    "each item": (LIST, "for (auto& t : v) t = t.clone()", "for (auto t : v) t = t.clone()"),
    "some items": (
        LIST,
        "for (auto& t : v) { t = t.clone(); }",
        "for (auto& t : v) { if (n) continue; t = t.clone(); }",
    ),
    "each position": (LIST, f"{COUNT} v[i] = v[i].clone()", f"{COUNT} v[n] = v[i].clone()"),
    "irange": (
        LIST,
        "for (auto i : c10::irange(v.size())) v[i] = v[i].clone()",
        "for (auto i : c10::irange(1, v.size())) v[i] = v[i].clone()",
    ),
    "swap": ("Tensor b = y * 2; std::swap(a, b); HOLE.zero_();", "a", "b"),
    "swap method": ("optional<Tensor> o = x, p; o.swap(p); HOLE->zero_();", "o", "p"),
    "exchange": ("auto old = std::exchange(a, y * 2); HOLE.zero_();", "a", "old"),
    "emplace": ("optional<Tensor> o = x; o.emplace(HOLE); o->zero_();", "x * 2", "x.t()"),
    "last item": (
        "std::vector<Tensor> v; v.push_back(x); v.push_back(y * 2); HOLE.zero_();",
        "v.back()",
        "v.front()",
    ),
    "popped": (
        "std::vector<Tensor> v{x}; v.push_back(y * 2); HOLE; v.back().zero_();",
        "",
        "v.pop_back()",
    ),
    "array": ("float* d[2]; d[1] = x.data_ptr<float>(); HOLE[0] = 0;", "d[0]", "d[1]"),
    "any of an array": ("float* d[2]; d[1] = x.data_ptr<float>(); HOLE[0] = 0;", "d[0]", "d[n]"),
    "moved array": ("float* d[2]; d[1] = x.data_ptr<float>(); *HOLE[0] = 0;", "d", "(d + 1)"),
    "map": ('std::map<std::string, Tensor> m; m["in"] = x; m[HOLE].zero_();', '"out"', '"in"'),
    "first turn": (
        "for (int i = 0; i < n; i++) { if (i == HOLE) a = a + y; else a.add_(y); }",
        "0",
        "1",
    ),
    "two buffers": (
        "auto b = y * 2; for (int i = 0; i < n; i++) { b.copy_(a); std::swap(a, b); HOLE; }",
        "if (i == 0) b = y * 3",
        "",
    ),
    "later turns": (
        "for (int i = 0; i < n; i++) { if (i > 0) a.add_(y); HOLE; }",
        "a = a * 2",
        "if (m) continue; a = a * 2",
    ),
}


@pytest.mark.parametrize(("body", "sound", "writing"), CASES.values(), ids=CASES)
def test_a_write_is_reported_only_if_the_variable_may_still_be_the_argument(
    lint, body, sound, writing
):
    text = f"""
        {HELPERS}
        Tensor sound(Tensor x, Tensor y) {{ Tensor a = x; {body.replace("HOLE", sound)} }}
        Tensor writing(Tensor x, Tensor y) {{ Tensor a = x; {body.replace("HOLE", writing)} }}
        TORCH_LIBRARY(ns, m) {{
          m.def("sound(Tensor x, Tensor y) -> Tensor", sound);
          m.def("writing(Tensor x, Tensor y) -> Tensor", writing);
        }}
    """
    assert lint({"ops.cpp": text}).findings == [("likely-mutation", "ns::writing", "x")]
