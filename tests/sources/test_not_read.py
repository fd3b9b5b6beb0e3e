"""What can be read is, and the rest is counted and fails --strict."""

import json
import os
import subprocess
import sys

import pytest

from opgen.schema.parser import MAX_SCHEMA_LENGTH
from opgen.sources.decoding import MAX_FILE_BYTES

FAULT = ("non-tensor-write", "ns::f", "n")
PYTHON = 'import torch\ntorch.library.define("ns::f", "(int! n) -> int")\n'
YAML = "- func: ns::f(int! n) -> int\n"
GOOD = "- func: g() -> int"
TOO_LONG = f"(int! n, int {'a' * MAX_SCHEMA_LENGTH}) -> int"


@pytest.mark.parametrize(
    "files",
    [
        {"OPS.CPP": 'm.def("ns::f(int! n) -> int");'},
        {"OPS.YAML": YAML},
        {"OPS.PY": PYTHON},
        {"ops.py": f"# coding: shift_jis\nNAME = '表'; {PYTHON}".encode("shift_jis")},
        {"ops.py": PYTHON.encode("utf-8-sig")},
    ],
)
def test_a_file_is_read_and_repaired_as_it_was_saved(lint, tmp_path, files):
    assert lint(files).findings == [FAULT]
    (path,) = tmp_path.iterdir()
    before = path.read_bytes()
    lint(fix=True)
    assert path.read_bytes() == before.replace(b"int!", b"int")


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_linked_folder_of_a_registry_is_read(lint, write, is_repository):
    folder = write({"p/registry/a.yaml": "- func: g() -> int", "common/b.yaml": YAML})
    (folder / "p/registry/more").symlink_to("../../common")
    (folder / "common/back").symlink_to("../p/registry")
    if is_repository:
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    assert lint(paths=["p"]).findings == [FAULT]


@pytest.mark.parametrize(
    "text", ["- func:\xa0{}", "-\xa0func: {}", "- func:{}", "a:\n  - func:\xa0{}"]
)
def test_an_entry_with_a_wrong_blank_is_reported(lint, text):
    result = lint({"ops.yaml": text.format("f(Tensor x) -> Tensor")})
    assert [rule for rule, _, _ in result.findings] == ["invalid-yaml"]
    assert ("no-break space" in result.messages[0]) == ("\xa0" in text)


def test_newer_syntax_hides_only_its_own_statement(lint):
    newer = "@traced  # opgen: ignore[no-effect] why\n"
    newer += 'def g[T](x: T) -> ?:\n    """\nText\n"""\n\ntype A = $int\n'
    result = lint({"ops.py": newer + PYTHON})
    assert result.places == [("non-tensor-write", 9, 33)]
    assert result.json["notes"][0].startswith("ops.py was read only in part: line 2")


def test_a_table_of_numbers_moves_nothing(lint):
    table = "TABLE = [\n" + "    (1, 2.5),  # é ]\n" * 20_000 + " 3]; "
    assert lint({"ops.py": table + PYTHON.replace("\n", "; ", 1)}).places == [
        ("non-tensor-write", 20_002, 52)
    ]


@pytest.mark.parametrize(
    ("name", "content", "counted"),
    [
        ("ops.py", PYTHON.replace("!", "") + "def g(:", "1 file not read"),
        ("ops.py", PYTHON.encode("utf-16"), "1 file not read"),
        ("ops.cpp", b" " * (MAX_FILE_BYTES + 1), "1 file not read"),
        ("ops.cpp", "TORCH_LIBRARY(ns, m) { m.def(SCHEMA); }", "1 declaration not readable"),
        ("ops.cpp", f'm.def("ns::f{TOO_LONG}");', "1 declaration not readable"),
    ],
    ids=["syntax", "encoding", "size", "macro", "length"],
)
def test_what_is_not_read_fails_strict_until_accepted(
    lint, write, tmp_path, name, content, counted
):
    assert lint({f"a/{name}": content, "good.yaml": GOOD}).status == 0
    result = lint(strict=True, format="text")
    assert result.status == 1 and result.out.endswith(f"{counted}.\n")
    baseline = tmp_path / "a/baseline.json"
    lint(baseline=baseline, update_baseline=True)
    assert lint(strict=True, baseline=baseline).status == 0
    assert lint({f"b/{name}": content}, strict=True, baseline=baseline).status == 1
    write({"pyproject.toml": "[tool.opgen]\nexclude = ['b']"})
    assert lint(strict=True, baseline=baseline).status == 0


def test_an_older_baseline_still_accepts_unread_declarations(lint, tmp_path):
    files = {"a.cpp": 'TORCH_LIBRARY(ns, m) { m.def("f", &f); }', "good.yaml": GOOD}
    files["old.json"] = json.dumps({"version": 1, "findings": [], "ops": []})
    assert lint(files, strict=True, baseline=tmp_path / "old.json").status == 0


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_file_or_folder_that_cannot_be_opened_is_named(write, is_repository):
    folder = write({"a.yaml": YAML, "closed/b.yaml": YAML, "open.yaml": "- func: g() -> int"})
    if is_repository:
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    # Root opens anything, unless it gives that right up.
    lesser = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*lesser, sys.executable, "-m", "opgen", "lint", "--static", "--strict", "."]
    for name in ("a.yaml", "closed"):
        (folder / name).chmod(0)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    (folder / "closed").chmod(0o700)
    assert (done.returncode, done.stdout.splitlines()) == (
        1,
        [
            "note: a.yaml was not read: Permission denied",
            "note: closed was not read: Permission denied",
            "",
            "No errors. 1 op read, none run, 2 files not read.",
        ],
    ), done.stderr


def test_a_closed_standard_output_keeps_the_exit_status(write):
    command = ["sh", "-c", 'exec "$0" -m opgen lint --static --strict . >&-', sys.executable]
    done = subprocess.run(command, cwd=write({"ops.yaml": YAML}), capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
