import pytest

from opgen.sources.project import load_project
from opgen.sources.waivers import read_waivers

WAIVER = "opgen: ignore[no-effect] it only prints"
YAML = "- func: f(Tensor x) -> ()"
OTHERS = {
    "a.yaml": "\n- func: g(Tensor x) -> ()",
    "a.cpp": '\nm.def("g(Tensor x) -> ()");',
    "a.py": '\nlib.define("g(Tensor x) -> ()")',
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", f"{YAML}  # {WAIVER}"),
        ("a.yaml", f"# {WAIVER}\n# and more about it\n{YAML}"),
        ("a.yaml", f"- func: e() -> int\n  tags: core\n# {WAIVER}\n{YAML}"),
        ("a.yaml", f"- func: e() -> int\n  doc: |\n    text\n# {WAIVER}\n{YAML}"),
        ("a.yaml", f"{YAML}\n  # {WAIVER}\n  tags: core"),
        ("a.cpp", f'// {WAIVER}\nm.def(\n  "f(Tensor x) -> ()");'),
        ("a.cpp", f'm.def("f(Tensor x)" /* {WAIVER} */\n  " -> ()");'),
        ("a.cpp", f'm.def("f(Tensor x) -> ()");  // {WAIVER}'),
        ("a.py", f'lib.define("f(Tensor x) -> ()")  # noqa: E501  # {WAIVER}'),
        ("a.py", f'S = "f(Tensor x) -> ()"\nlib.define(S)  # {WAIVER}'),
        ("a.py", f'# {WAIVER}\n@custom_op("f", mutates_args=())\ndef f(x: Tensor) -> None: ...'),
    ],
)
def test_a_comment_waives_its_own_declaration(lint, name, text):
    result = lint({name: text + OTHERS[name]})
    assert (result.findings, result.json["waived"]) == ([("no-effect", "g", None)], 1)


@pytest.mark.parametrize(
    ("comment", "complaint"),
    [
        ("# opgen: ignore[no-effect]\n", "gives no reason"),
        ("# opgen: ignore no-effect, it prints\n", "is written"),
        ("# opgen: ignore[no-efect] it prints\n", "did you mean `no-effect`"),
        (f"# {WAIVER}\n\n", "neither on a declaration"),
    ],
)
def test_a_faulty_waiver_does_not_count(lint, comment, complaint):
    result = lint(comment + YAML)
    assert [rule for rule, _, _ in result.findings] == ["invalid-waiver", "no-effect"]
    assert complaint in result.messages[0]


def test_text_in_a_string_is_no_waiver(lint):
    files = {
        "a.yaml": f"""- func: 'f(Tensor x, str s=" # {WAIVER}") -> ()'""",
        "a.py": f"""lib.define("g(Tensor x, str s='# {WAIVER}') -> ()")""",
        "a.cpp": f"""m.def("h(Tensor x, str s='// {WAIVER}') -> ()");""",
    }
    assert [rule for rule, _, _ in lint(files).findings] == ["no-effect"] * 3


def test_a_waiver_may_name_an_argument_and_holds_back_its_fix(lint, tmp_path):
    source = "- func: f(int! a, int! b) -> int  # opgen: ignore[non-tensor-write(a)] ABI\n"
    assert lint(source).findings == [("non-tensor-write", "f", "b")]
    assert lint(source, fix=True).findings == []
    assert (tmp_path / "ops.yaml").read_text() == source.replace("int! b", "int b")


def test_unused_is_said_only_of_rules_that_were_applied(lint):
    source = "- func: f() -> int  # opgen: ignore[no-effect, undeclared-mutation] once true"
    assert lint(source).messages == ["the waiver of `no-effect` is unused"]
    assert lint(source, ignore=("no-effect",)).findings == []


SETTINGS = """
    [[tool.opgen.waivers]]
    op = "show*"
    rule = "no-effect"
    reason = "they only print"

    [[tool.opgen.waivers]]
    op = "f"
    rule = ["non-tensor-write"]
    argument = "n"
    reason = "was needed once"

    [[tool.opgen.waivers]]
    op = "aten::batch_norm"
    rule = "undeclared-mutation"
    reason = "for watched programs"
"""


def test_waivers_in_the_settings(lint):
    registry = "- func: show.all(Tensor x) -> ()\n- func: f(int n) -> int"
    result = lint({"pyproject.toml": SETTINGS, "registry/ops.yaml": registry}, paths=[])
    (finding,) = result.json["findings"]
    assert (finding["rule"], finding["path"], finding["line"]) == (
        "unused-waiver",
        "pyproject.toml",
        7,
    )
    assert lint(paths=[], ops=("show*",)).findings == []


def test_waivers_answer_for_ops_that_no_file_declares(write):
    waivers = read_waivers(load_project(write({"pyproject.toml": SETTINGS})))
    assert waivers.waives("undeclared-mutation", "aten::batch_norm", "running_mean")
    assert not waivers.waives("undeclared-mutation", "other::batch_norm", "running_mean")
    assert not waivers.waives("non-tensor-write", "f", "m")


def test_a_comment_that_ends_an_entry_is_that_entrys(lint):
    result = lint(
        """
        - func: f(Tensor x) -> ()
          # opgen: ignore[no-effect] it prints
        - func: g(Tensor x) -> ()
        - func: h(Tensor x) -> ()
          # opgen: ignore[no-effect] it prints
        """
    )
    assert result.findings == [("no-effect", "g", None)]


@pytest.mark.parametrize(
    "text",
    [
        "/*\n * WAIVER\n */\nm.def(SCHEMA);",
        "m.def(SCHEMA);  // NOLINT // WAIVER",
        "// WAIVER\nm\n  .def(SCHEMA);",
    ],
)
def test_a_waiver_in_cpp_may_share_its_comment(lint, text):
    text = text.replace("WAIVER", "opgen: ignore[no-effect] it prints")
    text = text.replace("SCHEMA", '"f(Tensor x) -> ()"')
    report = lint({"ops.cpp": f"TORCH_LIBRARY(ns, m) {{\n{text}\n}}"}).json
    assert (report["findings"], report["waived"]) == ([], 1)


def test_a_waiver_on_a_declaration_that_cannot_be_read_is_no_error(lint):
    assert lint({"ops.py": "lib.define(make())  # opgen: ignore[no-effect] it prints"}).status == 0
