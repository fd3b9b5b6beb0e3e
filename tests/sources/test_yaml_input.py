"""YAML as people save it, and as nobody should."""

import codecs
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opgen.sources.decoding import MAX_FILE_BYTES
from opgen.sources.registry import read_registry

PLAIN = "# café\n- func: f(Tensor x, int! n) -> Tensor\n  tags: core\n- func: g(double y) -> int\n"
FOUND = [("non-tensor-write", 2, 21), ("invalid-schema", 4, 11)]
ENCODINGS = {
    "utf-8": PLAIN.encode(),
    "marked": PLAIN.encode("utf-8-sig"),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "utf-16-le": codecs.BOM_UTF16_LE + PLAIN.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"),
    "utf-16-unmarked": PLAIN.encode("utf-16-le"),
    "utf-32": PLAIN.encode("utf-32"),
    "astral": PLAIN.replace("é", "😀").encode(),
    "unended": PLAIN.rstrip().encode(),
}


@pytest.mark.parametrize("data", ENCODINGS.values(), ids=ENCODINGS)
def test_encodings_give_the_same_findings_and_survive_a_fix(lint, tmp_path, data):
    assert lint(data).places == FOUND
    assert lint(data, fix=True).places == FOUND[1:]
    width = 4 if data.startswith(codecs.BOM_UTF32) else 2 if b"\0" in data else 1
    at = data.index(b"!") // width * width
    assert (tmp_path / "ops.yaml").read_bytes() == data[:at] + data[at + width :]


@pytest.mark.parametrize(
    "text",
    [
        "---\n- func: f(Tensor x, int! n) -> Tensor\n...\n",
        "%YAML 1.1\n---\n- func: g() -> int\n---\n- func: f(Tensor x, int! n) -> Tensor\n",
        "- func: 'f(str s=''a'', *, int! n) -> Tensor'",
        '- func: "f(str s=\\"\\u00e9\\", *,\\tint! n) -> Tensor"',
        '- func: "f(Tensor x, \\\n    int! n) -> Tensor"',
        "- func: f(Tensor x,\n\n      int! n)\n    -> Tensor",
        "- func: >  # int! m\n    f(Tensor x,\n    int! n) -> Tensor\n\n- func: g() -> int",
        "- func: |-\n    f(Tensor x,\n      int! n) -> Tensor",
        "- func: &schema !!str f(Tensor x, int! n) -> Tensor",
        '[{func: "f(Tensor x, int! n) -> Tensor", tags: [core]}]',
        '[\n\t{"func": "f(Tensor x, int! n) -> Tensor"}\n]',
        "- &base\n  func: g() -> int\n  tags: core\n- <<: *base\n  func: f(int! n) -> Tensor",
        "ops:\n  -   func: f(Tensor x, int! n) -> Tensor",
        "\ufeff- func: g() -> int\n\ufeff# joined\n- func: f(Tensor x, int! n) -> Tensor",
    ],
)
def test_styles_point_at_the_same_words(lint, tmp_path, text):
    (finding,) = lint(text.encode()).json["findings"]
    line = text.removeprefix("\ufeff").split("\n")[finding["line"] - 1]
    assert (finding["rule"], finding["op"]) == ("non-tensor-write", "f")
    assert line[finding["column"] - 1 :].startswith("int! n")
    assert lint(text.encode(), fix=True).findings == []
    assert (tmp_path / "ops.yaml").read_bytes().decode() == text.replace("int! n", "int n")


@pytest.mark.parametrize(
    ("entry", "line", "words"),
    [
        ("- func: f() -> int\n\tdispatch: {}", 3, "tab"),
        ("- func: f() -> int\n  dispatch:\n\t\tCPU: f", 4, "tab"),
        (
            "- func: f() -> int\n  tags: core\n  tags: core",
            4,
            "`tags` is repeated; it is first on line 3",
        ),
        ("- func: f() -> int\n  dispatch:\n    CPU: f\n    CPU, CUDA: g", 5, "`CPU` is repeated"),
        ("- func: f() -> int\n  dispatch: [CPU]", 3, "`dispatch` must map"),
        ("- func: f() -> int\n  dispatch:\n    CPU:", 4, "must name one kernel"),
        ("- func: f() -> int\n  tags: {a: b}", 3, "`tags` must be"),
        ("- func: f() -> int\n  device_guard: maybe", 3, "True or False"),
        ("- func: f() -> int\n  tags: *nowhere", 3, "no anchor"),
        ("- func: f() -> int\n  tags: &loop [*loop]", 3, "no anchor"),
        ("- func: f() -> int\n  tags: [core", 3, "flow sequence"),
        ("- func: f() -> int\n tags: core", 3, "expected"),
        ('- func: "f() -> int', 2, "quoted scalar"),
        ("- func: f(x: Tensor) -> int", 2, "quote a value"),
        ("- func: [f]", 2, "`func` must be"),
        ("- func:", 2, "`func` must be"),
        ("- tags: core", 2, "no `func`"),
        ("- func:\xa0f() -> int", 2, "no-break space"),
        ("- func: f() -> int\n\xa0\xa0tags: core", 3, "no-break space"),
        ("- 3", 2, "expected an entry"),
    ],
)
def test_a_bad_entry_gets_its_line_and_stops_nothing(lint, entry, line, words):
    result = lint(f"- func: before() -> int\n{entry}\n- func: after(Tensor x) -> ()\n".encode())
    assert [place[:2] for place in result.places[:-1]] == [("invalid-yaml", line)]
    assert words in result.messages[0]
    assert result.findings[-1] == ("no-effect", "after", None)
    assert {"before", "after"} <= set(result.ops)


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        ("- func: f() -> int\n# café\n".encode("cp1252"), 2, "save it as UTF-8"),
        (b"- func: f() -> int\n\x1b[2J\n", 2, "U+001B"),
        (b"just words", 1, "expected a list of entries"),
        (b"func: f() -> int", 1, "expected a list of entries"),
        (b"[" * 200_000, 1, "limit of 100"),
        (b"- " * 200_000, 1, "limit of 100"),
        (b"{a: " * 200_000, 1, "limit of 100"),
        (
            b"- &a0 x\n"
            + b"".join(b"- &a%d [%s]\n" % (n + 1, b"*a%d," % n * 9) for n in range(30)),
            7,
            "aliases expand",
        ),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read(lint, data, line, words):
    result = lint(data)
    assert [place[:2] for place in result.places] == [("invalid-yaml", line)]
    assert words in result.messages[0]


def test_a_file_past_the_size_limit(lint, write):
    os.truncate(write({"big.yaml": ""}) / "big.yaml", MAX_FILE_BYTES + 1)
    assert lint(paths=["big.yaml"]).messages == ["the file is larger than the limit of 16 MiB"]


def test_many_broken_entries_end_in_saying_so(lint):
    result = lint("".join(f"- func: f{n}() -> int\n\ttags: core\n" for n in range(200)).encode())
    assert result.messages[-1].endswith("(the file is not read further)")


def test_no_tag_is_constructed(lint, tmp_path):
    result = lint("- func: f() -> int\n  note: !!python/object/apply:os.mkdir [made]")
    assert result.ops == ["f"] and not (tmp_path / "made").exists()


def test_merged_fields_count(write):
    folder = write(
        {"a.yaml": "- &a {func: f() -> int, dispatch: {CPU: k}}\n- {<<: *a, func: g() -> int}"}
    )
    assert [op.dispatch for op in read_registry([folder / "a.yaml"]).ops] == [{"CPU": "k"}] * 2


SAMPLES = {
    "a.yaml": b"- func: 'f(Tensor(a!) y, int! n=1) -> ()' # opgen: ignore[no-effect] x\n"
    b"  dispatch: &d {CPU: f}\n  tags: [core]\n  autogen: f.out\n"
    b"- op: add.out\n  <<: *d\n",
    "a.cpp": b'#define S "f(int! n)"\nTORCH_LIBRARY(a, m) {\n#if 1\n m.def(W(S R"x( -> ())x"));'
    b'// opgen: ignore[no-effect] x\n#endif\n m.def("g(Tensor\\tx) -> ()").def("h", f); }\n',
    "a.py": b'm = Library("a", "DEF")\nm.define("f(int! n)" + r" -> ()")  # opgen: ignore[x] y\n'
    b'@custom_op("a::g", mutates_args=("x",))\ndef g(x: "Tensor", n: int | None=1) -> None: 0\n',
}
splices = st.tuples(
    st.integers(0, 200),
    st.integers(0, 6),
    st.binary(max_size=3) | st.sampled_from([bytes([c]) for c in b"\n\r\t \"'\\#&*!()[]{}:,-|>"]),
)


@pytest.mark.parametrize("name", SAMPLES)
@settings(
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(noise=st.none() | st.none() | st.binary(), edits=st.lists(splices, max_size=4))
def test_arbitrary_bytes_give_a_report(lint, name, noise, edits):
    data = SAMPLES[name] if noise is None else noise
    for at, length, text in edits:
        data = data[:at] + text + data[at + length :]
    assert lint({name: data}, paths=[name], format="text").out.endswith(".\n")
    errors = [f for f in lint(paths=[name]).json["findings"] if f["severity"] == "error"]
    after = [f for f in lint(paths=[name], fix=True).json["findings"] if f["severity"] == "error"]
    assert len(after) <= len(errors)


def test_an_open_quote_is_blamed_on_its_own_entry_alone(lint):
    result = lint('- func: "f() -> int\n- func: g() -> int\n- func: "h() -> int"\n')
    assert (result.places, result.ops) == ([("invalid-yaml", 1, 9)], ["g", "h"])


def test_a_string_that_a_comment_cuts_short_is_called_open(lint):
    (message,) = lint('- func: f(str s="a #b") -> int\n').messages
    assert message == "expected a default value, found a string that is not closed"
