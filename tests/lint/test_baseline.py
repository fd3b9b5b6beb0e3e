from pathlib import Path

import pytest

from opgen.errors import OpgenError

OLD = "- func: f(Tensor x, int x) -> int\n  dispach: {}\n- func: g() -> int\n\ttags: core\n"
BASELINE = Path("baseline.json")


def test_only_new_findings_fail_after_lines_and_files_move(lint):
    assert lint(OLD, baseline=BASELINE, update_baseline=True).status == 0
    Path("ops.yaml").unlink()
    moved = lint({"a/moved.yaml": "# a new line\n" + OLD}, baseline=BASELINE)
    assert (moved.status, moved.findings, moved.json["baselined"]) == (0, [], 3)
    worse = (
        OLD.replace("dispach: {}", "dispach: {}\n  autogne: f.out")
        + "- func: h(int a, int a) -> int"
    )
    result = lint({"a/moved.yaml": worse}, baseline=BASELINE)
    assert result.findings == [("unknown-key", "f", None), ("duplicate-argument", "h", "a")]


def test_findings_that_are_gone_are_pointed_out(lint):
    lint(OLD, baseline=BASELINE, update_baseline=True)
    (note,) = lint(OLD.replace("int x", "int y"), baseline=BASELINE).json["notes"]
    assert "1 finding that no longer occurred" in note
    assert lint(OLD, baseline=BASELINE, select=("no-effect",)).json["notes"] == []


def test_a_json_report_serves_as_a_baseline(lint):
    BASELINE.write_text(lint(OLD).out)
    assert lint(OLD, baseline=BASELINE).findings == []


def test_the_first_format_is_still_read(lint):
    row = '{"rule": "no-effect", "op": "f", "argument": null, "message": null}'
    BASELINE.write_text(f'{{"version": 1, "findings": [{row}], "ops": []}}')
    assert lint("- func: f(Tensor x) -> ()", baseline=BASELINE, strict=True).status == 0


def test_unchecked_ops_can_be_accepted_under_strict(opgen, write):
    write({"ops.yaml": "- func: f() -> int"})
    command = "lint", "ops.yaml", "--strict", "--baseline", BASELINE
    assert [opgen(*command, "--update-baseline").status, opgen(*command).status] == [0, 0]
    write({"ops.yaml": "- func: f() -> int\n- func: g() -> int"})
    assert opgen(*command).status == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "create it with --update-baseline"),
        ('{"version": 1,\n<<<<<<< HEAD', "baseline.json:2:1"),
        ('{"version": 2}', "only baselines of version 1"),
        ("[]", "not a baseline"),
        ('{"version": 1, "findings": [{"rule": []}]}', "not a baseline"),
    ],
)
def test_a_bad_baseline_stops_the_run(lint, content, complaint):
    if content:
        BASELINE.write_text(content)
    with pytest.raises(OpgenError, match=complaint):
        lint(OLD, baseline=BASELINE)


def test_updating_replaces_a_damaged_baseline_and_no_other_file(lint, tmp_path):
    ops, damaged = "- func: f(Tensor x) -> ()\n", '{"version": 1,\n<<<<<<< ours\n"findings": ['
    with pytest.raises(OpgenError, match=r"ops\.yaml is not a baseline"):
        lint(ops, baseline=Path("ops.yaml"), update_baseline=True)
    assert (tmp_path / "ops.yaml").read_text() == ops
    lint({"old.json": damaged}, baseline=Path("old.json"), update_baseline=True)
    assert lint(baseline=Path("old.json")).json["baselined"] == 1
