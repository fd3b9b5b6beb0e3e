"""Advice must work when it is followed."""

import re
from pathlib import Path

import pytest

TALLY = "- func: tally(Tensor x) -> Tensor\n- func: add.Tensor(Tensor x) -> Tensor"


@pytest.mark.parametrize(
    ("glob", "ending"),
    [
        ("tally.*", "an op without one is --op 'tally'"),
        ("add", "as in 'add.*'"),
        ("taly", "did you mean `tally`?"),
        ("other.*", "no op matches --op other.*"),
    ],
)
def test_an_op_that_matches_nothing_gets_a_hint_that_fits(opgen, write, glob, ending):
    write({"ops.yaml": TALLY})
    result = opgen("lint", "--static", "ops.yaml", "--op", glob)
    assert result.status == 2 and result.err.endswith(f"{ending}\n")


def test_generate_names_stubs_alone_as_stubs_and_advises_force_after_an_edit(opgen, write):
    root = write({"registry/ops.yaml": TALLY})
    assert opgen("generate", "--check").out.endswith("Run `opgen generate`.\n")
    said = opgen("generate").out.splitlines()
    assert {"wrote kernels/__init__.py", "wrote kernels/add.py, for you to fill in"} <= set(said)
    assert (root / "kernels/__init__.py").read_text().startswith('"""The kernels')
    edited = root / "generated/ops.py"
    edited.write_text(edited.read_text() + "mine = 1\n")
    assert "`opgen generate --force`" in opgen("generate", "--check").out
    assert [opgen("generate", flag).status for flag in ("--force", "--check")] == [0, 0]


def test_a_text_report_of_a_running_finding_points_to_its_reproducer(opgen, write):
    write(
        {
            "registry/ops.yaml": "- func: die(Tensor x) -> Tensor\n  dispach: {}",
            "kernels/ops.py": "import os\ndef die_cpu(x):\n    os.abort()",
        }
    )
    text = opgen("lint").out
    assert "error[kernel-crash]" in text and "note: --reproducers prints" in text
    for flags in (["--reproducers"], ["--static"], ["--format", "json"]):
        assert "--reproducers" not in opgen("lint", *flags).out


@pytest.mark.parametrize(
    ("language", "name", "ops"),
    [
        ("cpp", "ops.cpp", ["scale", "shift", "clear"]),
        ("python", "ops.py", ["scale", "shift", "clear", "fill"]),
    ],
)
def test_the_examples_of_sources_are_read_and_clean(opgen, write, language, name, ops):
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text()
    write({name: "".join(re.findall(rf"^```{language}\n(.*?)^```", page, re.S | re.M))})
    result = opgen("lint", "--static", name, "--format", "json")
    assert (result.findings, result.json["unread"]) == ([], [])
    assert result.ops == [f"demo::{op}" for op in ops]
