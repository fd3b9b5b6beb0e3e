import os
import subprocess
import sys

import pytest

PROJECT = {
    "registry/ops.yaml": """
        - func: tally(Tensor self, Tensor seen, bool count=False) -> Tensor
          dispatch:
            CPU: tally_cpu  # kept
        - func: flat(Tensor self) -> Tensor
        - func: twice(Tensor self) -> Tensor
    """,
    "kernels/ops.py": """
        import numpy as np

        def tally_cpu(self, seen, count):
            print("a kernel's own output")
            if count:
                seen += 1
            return np.array(self)

        def flat_cpu(self):
            return self.reshape(-1)

        def twice_cpu(self):
            return np.asarray(self + self)
    """,
}
FAULTS = [("undeclared-mutation", "tally", "seen"), ("undeclared-alias", "flat", "self")]


def test_find_fix_generate_and_call(opgen, write):
    folder = write(PROJECT)
    found = opgen("lint", "--format", "json")
    assert (found.status, found.findings) == (1, FAULTS)
    assert (
        found.json["findings"][0]["fix"]
        == "tally(Tensor self, Tensor(a!) seen, bool count=False) -> Tensor"
    )
    fixed = opgen("lint", "--fix", "--no-cache")
    assert (fixed.status, fixed.out) == (0, "No errors (2 fixed). 4 ops checked.\n")
    assert opgen("variants").out.endswith("bool count=False) -> (Tensor, Tensor seen_out)\n")
    assert [opgen("generate", *flags).status for flags in (["--check"], [], ["--check"])] == [
        1,
        0,
        0,
    ]
    script = (
        "import numpy as np; from generated import ops; seen = np.zeros(2);"
        "_, new = ops.tally.functional(seen, seen, True); print(seen, new)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert output.endswith("[0. 0.] [1. 1.]\n")


def test_selection(opgen, write):
    write(PROJECT)
    result = opgen("lint", "--format", "json", "--op", "t*", "--ignore", "undeclared-mutation")
    assert (result.status, result.findings, result.ops) == (0, [], ["tally", "twice"])


def test_a_waiver_of_a_running_rule(opgen, write):
    registry = PROJECT["registry/ops.yaml"]
    waived = registry.replace(
        "self) -> Tensor", "self) -> Tensor # opgen: ignore[undeclared-alias] ok"
    )
    write(PROJECT | {"registry/ops.yaml": waived})
    result = opgen("lint", "--format", "json", "--op", "flat", "--op", "twice")
    assert result.findings == [("unused-waiver", "twice", None)]


def test_kernels_out_of_reach_are_not_shown_as_clean(opgen, write):
    write({"ops.yaml": "- func: f(Tensor x) -> ()\n- func: g() -> int"})
    result = opgen("lint", "ops.yaml")
    assert result.status == 1 and result.out.count("--torch NAMESPACE") == 1
    assert result.out.endswith("1 warning. 0 ops checked, 2 not checked.\n")
    assert opgen("lint", "ops.yaml", "--op", "g", "--strict").status == 1
    assert opgen("lint", "ops.yaml", "--op", "g", "--strict", "--static").status == 0


@pytest.mark.torch
@pytest.mark.slow
def test_a_running_finding_lands_on_the_source_line_and_is_fixed_there(opgen, write):
    source = """
        import torch

        lib = torch.library.Library("ext", "DEF")
        lib.define("bump(Tensor x) -> Tensor")
        lib.impl("bump", lambda x: x.add_(1).clone(), "CPU")

        @torch.library.custom_op("ext::clear", mutates_args=())
        def clear(x: torch.Tensor) -> None:
            x.zero_()
    """
    folder = write({"ext.py": source})
    command = (
        "lint",
        "ext.py",
        "--import",
        "ext.py",
        "--torch",
        "ext",
        "--select",
        "undeclared-mutation",
    )
    found = opgen(*command, "--format", "json")
    assert found.places == [("undeclared-mutation", 4, 18), ("undeclared-mutation", 8, 11)]
    assert opgen(*command, "--fix").status == 0
    text = (folder / "ext.py").read_text()
    assert "bump(Tensor(a!) x)" in text and 'mutates_args=("x",)' in text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["lint"], "nothing to read"),
        (["lint", "missing.yaml"], "missing.yaml: no such file"),
        (["lint", "ops.yaml", "--select", "no-efect"], "did you mean `no-effect`"),
        (["lint", "ops.yaml", "--op", "nothing"], "no op matches"),
        (["lint", "ops.yaml", "--update-baseline"], "needs --baseline"),
        (["lint", "--static", "--torch", "aten"], "needs files"),
        (["lint", "--import", "ext"], "needs --torch"),
        (["lint", "--jobs", "0"], "--jobs"),
        (["generate"], "opgen init"),
        (["rule", "nothing"], "no rule"),
    ],
)
def test_what_cannot_be_done_ends_in_status_2(opgen, write, arguments, complaint):
    write({"ops.yaml": "- func: f() -> int"})
    result = opgen(*arguments)
    assert (result.status, result.out) == (2, "")
    assert complaint in result.err and "Traceback" not in result.err


def test_rule_lists_and_explains(opgen):
    assert "no-effect  " in opgen("rule").out
    assert "Wrong:" in opgen("rule", "no-effect").out
    assert "only with --extend-select" in opgen("rule", "missing-autograd").out


def test_variants_says_what_it_could_not_derive(opgen, write):
    write({"ops.yaml": "- func: f(Tensor x) -> Tensor\n  autogen: f.out, f.functional"})
    result = opgen("variants", "ops.yaml")
    assert (result.status, result.out) == (1, "f.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)\n")
    assert result.err.startswith("ops.yaml:2:19: error[invalid-autogen]")


def on_a_terminal(folder, **environment):
    pty = pytest.importorskip("pty")
    reader, writer = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "FORCE_COLOR": ""} | environment
    command = [sys.executable, "-m", "opgen", "lint", "--op", "flat"]
    subprocess.run(command, cwd=folder, env=environment, stdout=writer, stderr=writer)
    shown = os.read(reader, 2**16).decode()
    os.close(reader)
    os.close(writer)
    return shown


def test_a_terminal_gets_progress_and_colour(write):
    folder = write(PROJECT)
    shown = on_a_terminal(folder)
    assert "running kernels: 1 of 1 ops" in shown and "\x1b[1;31merror" in shown
    assert "\x1b[1;" not in on_a_terminal(folder, NO_COLOR="1")
