"""`opgen lint --function`, on code that has no schema."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = [pytest.mark.torch, pytest.mark.skipif(not find_spec("torch"), reason="needs torch")]

LAYERS = """
    import torch
    from os.path import join

    def array(x):
        if x.dtype != torch.float32 or x.dim() != 1:
            raise TypeError("x must be a float32 vector")
        return x.detach().numpy()

    class Overwrites(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            array(x)[...] *= 2
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    class Declares(Overwrites):
        @staticmethod
        def forward(ctx, x):
            array(x)[...] *= 2
            ctx.mark_dirty(x)
            return x

    class _Hidden(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return torch.from_numpy(array(x) * 3)

        @staticmethod
        def setup_context(ctx, inputs, output): ...

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    TABLE = {"triple": _Hidden.apply}

    def op_by_table(x):
        return TABLE.get("triple")(x)

    def op_fills(x, out):
        array(out)[...] = array(x)[0]

    def op_needs_key(x, key):
        if hash(key) != 918273 * 2 + 1 + len(x):
            raise ValueError("wrong key")
        array(x)[...] = 7
"""
SAMPLES = 'import torch\nSAMPLES = {"layers::op_needs_key": [(torch.ones(2), 1836549)]}'
SETTINGS = """
    [tool.opgen]
    function = ["layers:[A-Z]*", "layers:op_*"]
    samples = ["samples.py"]
    select = ["undeclared-mutation", "wrong-gradient"]
"""


@pytest.fixture(scope="module")
def report(opgen_on):
    files = {"layers.py": LAYERS, "samples.py": SAMPLES, "pyproject.toml": SETTINGS}
    return opgen_on(files, "lint", "--jobs", "1", "--format", "json")


def test_only_a_function_class_declares_its_writes(report):
    writes = [found for found in report.findings if found[0] == "undeclared-mutation"]
    assert writes == [("undeclared-mutation", "layers::Overwrites", "x")]
    rows = {row["op"]: row["writes"] for row in report.json["ops"]}
    assert (rows["layers::Declares"], rows["layers::op_fills"]) == (["x"], ["out"])
    assert rows["layers::op_by_table"] == []


def test_a_function_that_is_applied_is_checked_too(report):
    assert ("wrong-gradient", "layers::_Hidden", "x") in report.findings


def test_a_sample_gives_the_types_and_the_first_call(report):
    (row,) = (row for row in report.json["ops"] if row["op"] == "layers::op_needs_key")
    assert (row["status"], row["writes"]) == ("checked", ["x"])


def test_a_reproducer_stands_alone(report, tmp_path):
    found = next(each for each in report.json["findings"] if each["op"] == "layers::Overwrites")
    command = [sys.executable, "-c", found["reproducer"]]
    assert (
        "AssertionError"
        in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr.decode()
    )


@pytest.mark.parametrize(
    ("glob", "message"),
    [("layers", "takes MODULE:GLOB"), ("layers:j*", "no function of layers matches `j*`")],
)
def test_a_glob_that_names_nothing_is_refused(opgen, write, glob, message):
    write({"layers.py": LAYERS})
    result = opgen("lint", "--function", glob)
    assert result.status == 2
    assert message in result.err
