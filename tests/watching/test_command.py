import json

import pytest

STATS = """
import numpy as np
from generated import ops

x = np.array([3.0, 1.0, 2.0])
ops.twice(x, out=x)
print(ops.median(x))
ops.flat(x)
"""


def test_generated_ops_are_watched_without_torch_being_loaded(numpy_project, write, opgen, python):
    write({"main.py": STATS + "import sys\nassert 'torch' not in sys.modules"})
    result = opgen("watch", "--format", "json", "main.py")
    assert (result.status, result.out) == (1, "4.0\n")
    report = json.loads(result.err)
    assert [(f["rule"], f["op"], f["path"], f["line"]) for f in report["findings"]] == [
        ("undeclared-alias", "stats::flat", "main.py", 7),
        ("undeclared-mutation", "stats::median", "main.py", 6),
    ]
    assert [row["op"] for row in report["ops"]][-1] == "stats::twice.out"
    assert report["notes"] == []
    for finding in report["findings"]:
        assert "AssertionError" in python("-c", finding["reproducer"]).stderr


def test_a_comment_in_the_registry_waives(numpy_project, write, opgen):
    registry = numpy_project / "registry/ops.yaml"
    waiver = "# opgen: ignore[undeclared-mutation] sorts on purpose\n"
    write({"main.py": STATS.replace("ops.flat(x)", ""), registry: waiver + registry.read_text()})
    result = opgen("watch", "main.py")
    assert (result.status, result.err) == (0, "No errors (1 waived). 2 ops checked.\n")


@pytest.mark.torch
def test_torch_is_watched_from_when_the_program_imports_it(shop, write, opgen, python):
    program = """
        import os, sys
        assert "torch" not in sys.modules
        import shop, torch
        os.chdir("..")
        torch.ops.shop.scale(torch.ones(2), torch.zeros(2))
        """
    write({"main.py": program})
    result = opgen("watch", "--format", "json", "--output", "report.json", "main.py")
    assert (result.status, result.out) == (1, "")
    (finding,) = json.loads((shop / "report.json").read_text())["findings"]
    assert (finding["op"], finding["path"], finding["line"]) == ("shop::scale", "main.py", 5)
    assert python("-c", finding["reproducer"]).stderr.endswith("AssertionError: out changed\n")


@pytest.mark.torch
@pytest.mark.parametrize("guard", ['if __name__ == "__main__": ', ""])
@pytest.mark.slow
def test_a_reproducer_never_runs_the_program_again(shop, write, opgen, guard):
    log = shop / "log"
    work = f"open({str(log)!r}, 'a').write('ran'); torch.ops.shop.scale(*torch.eye(2))"
    write({"main.py": (shop / "shop.py").read_text() + guard + work})
    (finding,) = json.loads(opgen("watch", "--format", "json", "main.py").err)["findings"]
    assert (finding["reproducer"] is not None) == bool(guard)
    assert log.read_text() == "ran"


@pytest.mark.parametrize("target", [["tool/main.py"], ["-m", "tool.main"]])
def test_the_program_runs_as_under_python(write, opgen, python, target):
    write({"tool/main.py": "import sys\nprint(__name__, sys.argv[1:], sys.path[0])"})
    arguments = [*target, "--format", "x", "--help"]
    result = opgen("watch", *arguments)
    assert (result.status, result.out) == (0, python(*arguments).stdout)


@pytest.mark.parametrize(
    ("source", "status", "said"),
    [
        ("raise SystemExit", 0, "No ops found"),
        ("raise SystemExit(1)", 2, "the program exited with status 1"),
        ("raise SystemExit('bad flag')", 2, "bad flag"),
        ("1 / 0", 2, "ZeroDivisionError: division by zero"),
        ("def", 2, "SyntaxError"),
    ],
)
def test_a_failing_program_does_not_pass_for_findings(write, opgen, source, status, said):
    write({"main.py": source})
    result = opgen("watch", "main.py")
    assert result.status == status
    assert said in result.err
    assert "runpy" not in result.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["absent.py"], "there is no such file"),
        (["-m", "absent"], "there is no such module"),
        (["--output", "absent/report", "main.py"], "there is no folder absent"),
        (["--record", "absent/calls.json", "main.py"], "there is no folder absent"),
        (["--record", "main.py", "main.py"], "a recording is JSON"),
    ],
)
def test_a_bad_request_is_refused_before_the_program_runs(write, opgen, arguments, said):
    write({"main.py": "print('ran')"})
    result = opgen("watch", *arguments)
    assert (result.status, result.out) == (2, "")
    assert said in result.err


def test_a_strict_watch_that_saw_nothing_fails(numpy_project, write, opgen):
    write({"main.py": STATS.partition("print")[0], "idle.py": "", "broken.py": "1 / 0"})
    assert opgen("watch", "--strict", "--namespace", "stats", "main.py").status == 0
    mistyped = "--namespace", "stats", "--namespace", "stast", "main.py"
    result = opgen("watch", "--strict", *mistyped)
    assert result.status == 1 and "no op of the namespace `stast` was called" in result.err
    assert opgen("watch", *mistyped).status == 0
    assert [opgen("watch", "--strict", name).status for name in ("idle.py", "broken.py")] == [1, 2]


def test_the_text_report_points_to_reproducers(numpy_project, write, opgen):
    write({"main.py": STATS})
    assert "note: --reproducers prints" in opgen("watch", "main.py").err


def test_a_check_that_fails_on_one_call_is_no_pass(numpy_project, write, opgen):
    program = """
        import numpy as np
        from generated import ops
        from opgen.watching.screen import Screen

        ops.twice(np.ones(2))
        Screen.before = lambda *given: planted
        print(ops.twice(np.ones(2)))
    """
    write({"main.py": program})
    result = opgen("watch", "main.py")
    assert (result.status, result.out) == (2, "[2. 2.]\n")
    assert "(twice: opgen itself failed on it: NameError: name 'planted'" in result.err


def test_a_recording_or_a_reproducer_that_fails_is_named(numpy_project, write, opgen):
    plant = "from opgen.watching import checker\nchecker.capture = lambda *given: planted\n"
    write({"main.py": plant + STATS})
    result = opgen("watch", "--record", "calls.json", "main.py")
    assert result.status == 1
    for task in ("record a call of", "write a reproducer for"):
        assert f"note: opgen itself failed to {task} stats::median: NameError" in result.err
