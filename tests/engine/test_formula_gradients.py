"""The formulas under `derivatives:` are checked on the NumPy references, with no torch."""

import os

import pytest

REGISTRY = """\
- func: scale(Tensor x, float by) -> Tensor
- func: mul(Tensor x, Tensor y) -> Tensor
- func: broadcast_ok(Tensor x, Tensor y) -> Tensor
  derivatives:
    x: mul(grad, y)
    y: mul(grad, x)
- func: swapped(Tensor x, Tensor y) -> Tensor
  derivatives:
    x: mul(grad, y)
    y: mul(grad, y)
- func: overwrites_ok(Tensor(a!) x, Tensor y) -> ()
  derivatives:
    x: mul(grad, y)
    y: mul(grad, x)
- func: uses_new_value(Tensor(a!) x, Tensor y) -> ()
  derivatives:
    y: mul(grad, x_out)
- func: both(Tensor grad, Tensor[] xs, *, float by) -> Tensor[]
- func: listed_ok(Tensor[] xs) -> Tensor
  derivatives:
    xs: both(grad, xs, by=1.0)
- func: listed(Tensor[] xs) -> Tensor
  derivatives:
    xs: both(grad, xs, by=2.0)
- func: with_statistic_ok(Tensor x) -> (Tensor y, Tensor total)
  derivatives:
    x: scale(grad, 3.0)
- func: wrong_shape(Tensor x) -> Tensor
  derivatives:
    x: scale(grad, 1.0)
- func: rotate_ok(Tensor x) -> Tensor
  derivatives:
    x: turn(grad, -1)
- func: forgets_conjugate(Tensor x) -> Tensor
  derivatives:
    x: turn(grad, 1)
- func: pick(Tensor x, Tensor index) -> Tensor
  derivatives:
    x: place(grad, index, x)
- func: place(Tensor x, Tensor index, Tensor like) -> Tensor
  derivatives:
    x: pick(grad, index)
- func: turn(Tensor x, int sign) -> Tensor
"""

KERNELS = """
import numpy as np


def floats(*arrays):
    if any(each.dtype.kind != "f" or each.size > 99 or not each.ndim for each in arrays):
        raise TypeError("expected a small floating array")


def scale_cpu(x, by):
    return np.asarray(x * by)


def mul_cpu(x, y):
    floats(x, y)
    return x * y


broadcast_ok_cpu = swapped_cpu = mul_cpu


def overwrites_ok_cpu(x, y):
    floats(x, y)
    x *= y


uses_new_value_cpu = overwrites_ok_cpu


def both_cpu(grad, xs, *, by):
    return [grad * by for _ in xs]


def listed_ok_cpu(xs):
    floats(*xs)
    return np.stack(xs).sum(0)


listed_cpu = listed_ok_cpu


def with_statistic_ok_cpu(x):
    floats(x)
    return x * 3, np.asarray(x.sum())


def wrong_shape_cpu(x):
    floats(x)
    return np.asarray(x.sum())


def pick_cpu(x, index):
    floats(x)
    if x.ndim != 1 or index.ndim != 1 or index.dtype != np.int64:
        raise ValueError("expected a 1-D x, and a 1-D index of int64")
    return x[index]


def place_cpu(x, index, like):
    if pick_cpu(like, index).shape != x.shape:
        raise ValueError("x must have the shape of index")
    result = np.zeros_like(like)
    result[index] = x
    return result


def turn_cpu(x, sign):
    if x.dtype.kind != "c" or x.size > 99:
        raise TypeError("x must be complex, and small")
    return np.asarray(x * 1j * sign)


def rotate_ok_cpu(x):
    return turn_cpu(x, 1)


forgets_conjugate_cpu = rotate_ok_cpu
"""


@pytest.fixture(scope="module")
def report(opgen_on, tmp_path_factory):
    shadow = tmp_path_factory.mktemp("no-torch")
    (shadow / "torch.py").write_text("raise ImportError('torch is not installed')")
    files = {"registry/ops.yaml": REGISTRY, "kernels/ops.py": KERNELS}
    flags = "--format", "json", "--select", "wrong-gradient,invalid-derivative"
    path = os.pathsep.join(filter(None, [str(shadow), os.environ.get("PYTHONPATH")]))
    return opgen_on(files, "lint", *flags, env={"PYTHONPATH": path}).json


def test_a_wrong_formula_is_an_error_at_its_line(report):
    lines = REGISTRY.splitlines()
    assert {(f["op"], f["severity"], lines[f["line"] - 1].strip()) for f in report["findings"]} == {
        ("swapped", "error", "y: mul(grad, y)"),
        ("uses_new_value", "error", "y: mul(grad, x_out)"),
        # An index that is there twice must add up its gradients, and may not be written to.
        ("pick", "error", "x: place(grad, index, x)"),
        ("place", "warning", "x: pick(grad, index)"),
        ("listed", "error", "xs: both(grad, xs, by=2.0)"),
        ("wrong_shape", "error", "x: scale(grad, 1.0)"),
        ("forgets_conjugate", "error", "x: turn(grad, 1)"),
    }
    assert {row["status"] for row in report["ops"]} == {"checked"}


def test_each_reproducer_fails_by_itself(report, run_scripts):
    scripts = [finding["reproducer"] for finding in report["findings"]]
    assert set(run_scripts(scripts)) == {"fails"}
    assert not [script for script in scripts if "import torch" in script]
