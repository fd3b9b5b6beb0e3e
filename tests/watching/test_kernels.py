"""On the emulated device, a watch reports what kernels do wrong, with their lines."""

import json
import subprocess
import sys

import pytest

pytest.importorskip("triton")
pytestmark = pytest.mark.torch

SUITE = """
import pytest
import torch
import triton
import triton.language as tl

@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(source + at, at < count)  # load
    tl.store(target + at, values * 2, at < 4)  # store

@triton.jit
def last_wins(target):
    tl.store(target, tl.program_id(0))  # race

@triton.jit
def accumulate(target):
    tl.atomic_add(target + tl.arange(0, 4), 1.0)  # add

@triton.jit
def assembly(target):
    value = tl.inline_asm_elementwise("mov.u32 $0, %laneid;", "=r", [], tl.int32, True, 1)
    tl.store(target, value)

def ones(**options):
    return torch.ones(4, device="cuda", **options)

def doubled(x, count=4):
    y = torch.empty_like(x)
    double[(1,)](x, y, count, 8)
    return y

def unwritten(x):
    y = torch.empty_like(x)
    accumulate[(1,)](y)
    return y

def function(name, forward, backward=doubled):
    methods = {"forward": lambda ctx, x: forward(x), "backward": lambda ctx, g: backward(g)}
    members = {"__module__": __name__} | {n: staticmethod(m) for n, m in methods.items()}
    return globals().setdefault(name, type(name, (torch.autograd.Function,), members))

def in_place(x):
    double[(1,)](x, x, 4, 8)
    return x

def step(apply):
    x = ones(requires_grad=True)
    y = apply(x)
    return y.tolist(), torch.autograd.grad(y, x, ones())[0].tolist()

@torch.library.custom_op("shop::stale", mutates_args=())
def stale(x: torch.Tensor) -> torch.Tensor:
    return unwritten(x)

stale.register_autograd(lambda ctx, grad: doubled(grad, 5))

@pytest.mark.parametrize("case", [
    function("Sound", doubled),
    function("Overreads", lambda x: doubled(x, 5)),
    function("Overwrites", doubled, in_place),
    function("Discards", lambda x: (unwritten(x), doubled(x))[1]),
], ids=lambda case: case.__name__)
def test_function(case):
    assert step(case.apply) == ([2] * 4, [2] * 4)

def test_op():
    step(stale)
    step(function("Wraps", stale).apply)

def test_loose():
    assert doubled(ones()).sum().item() == 8
    last_wins[(2,)](ones(dtype=torch.int32))

def unpack(key, x, scale=1, kind=print):
    key = key.tolist()
    if hash(tuple(key)) != hash((7, 201, 13)):
        raise ValueError("corrupt")
    return in_place(x)

class Unpack(torch.autograd.Function):
    @staticmethod
    def forward(ctx, key, x, *rest):
        if hash(tuple(key.tolist())) != hash((99, 5)):
            raise ValueError("corrupt")
        return x * 2

def test_launcher():
    Unpack.apply(torch.tensor([99, 5], device="cuda"), ones())
    unpack(torch.tensor([7, 201, 13], device="cuda"), ones(), 2)

@torch.library.custom_op("shop::spoil", mutates_args=(), device_types="cuda")
def spoil(x: torch.Tensor) -> torch.Tensor:
    return in_place(x).clone()

def test_write():
    spoil(ones())

def test_not_covered():
    assembly[(1,)](ones(dtype=torch.int32))

function("TooLarge", lambda x: last_wins[(1, 70_000)](x))

def test_what_raises():
    with pytest.raises(Exception, match="grid"):
        TooLarge.apply(ones())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_shop.py").write_text(SUITE)
    options = "--opgen-device=emulated", "--opgen-output=out.json", "--opgen-format=json"
    command = [sys.executable, "-m", "pytest", "--opgen-record=calls.json", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, " 9 passed, 1 skipped" in done.stdout) == (1, True), done.stdout
    return folder


@pytest.fixture
def report(folder):
    return json.loads((folder / "out.json").read_text())


def test_a_fault_is_that_of_the_innermost_op_or_else_of_the_kernel(report):
    assert {(f["op"], f["rule"], f["argument"], *f["tests"]) for f in report["findings"]} == {
        ("shop::stale", "uninitialized-read", None, "test_shop.py::test_op"),
        ("shop::stale", "out-of-bounds-read", None, "test_shop.py::test_op"),
        (
            "test_shop::Overreads",
            "out-of-bounds-read",
            "x",
            "test_shop.py::test_function[Overreads]",
        ),
        (
            "test_shop::Overwrites",
            "backward-mutation",
            None,
            "test_shop.py::test_function[Overwrites]",
        ),
        ("shop::spoil", "undeclared-mutation", "x", "test_shop.py::test_write"),
        ("test_shop::TooLarge", "invalid-launch", None, "test_shop.py::test_what_raises"),
        ("test_shop::last_wins", "data-race", None, "test_shop.py::test_loose"),
    }


@pytest.mark.parametrize(
    ("rule", "mark"),
    [
        ("out-of-bounds-read", "# load"),
        ("backward-mutation", "# store"),
        ("undeclared-mutation", "# store"),
        ("data-race", "# race"),
        ("uninitialized-read", "# add"),
    ],
)
def test_a_finding_has_the_line_of_the_kernel(report, rule, mark):
    (number,) = (n for n, line in enumerate(SUITE.splitlines(), 1) if line.endswith(mark))
    details = [each["detail"] for each in report["findings"] if each["rule"] == rule]
    assert details and all(f"test_shop.py:{number}: `" in detail for detail in details)


def test_a_kernel_outside_any_op_has_a_row_of_its_own(report):
    rows = {row["op"]: row for row in report["ops"]}
    double = rows["test_shop::double"]
    assert (double["calls"], double["cuda"]) == (2, "run on the emulated device")
    assert rows["test_shop::assembly"]["status"] == "not-checked"
    assert "inline assembly, at " in rows["test_shop::assembly"]["reason"]
    assert "skipped 1 test that the emulated device cannot run" in report["notes"]


def test_each_op_that_a_script_can_import_gets_a_reproducer_for_the_device(report):
    scripts = [(each["op"], each["reproducer"]) for each in report["findings"]]
    assert [op for op, script in scripts if not script] == ["test_shop::last_wins"]
    assert all("torch_device.enable(" in script for _, script in scripts if script)


def test_lint_starts_from_the_recorded_calls_of_launchers_and_functions(folder, opgen):
    flags = "--device=emulated", "--select=undeclared-mutation", "--samples=calls.json"
    result = opgen("lint", "--function=test_shop.py:[uU]npack", *flags, "--format=json", cwd=folder)
    rows = {row["op"]: (row["status"], row["writes"]) for row in result.json["ops"]}
    assert rows == {"test_shop::unpack": ("checked", ["x"]), "test_shop::Unpack": ("checked", [])}
