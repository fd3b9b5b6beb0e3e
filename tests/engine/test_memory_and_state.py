"""Kernels that ignore strides, read what nothing wrote, or remember; and sound ones like them."""

import pytest

KERNELS = """
import functools
import numpy as np
from numpy.lib.stride_tricks import as_strided

STATE = {"calls": 0}


def vector(x):
    if x.ndim != 1 or x.dtype not in (np.float32, np.float64) or x.size > 64:
        raise ValueError("x must be a short 1-D array of float32 or float64")
    return x


def dense(x):
    if x.strides[0] < 0:
        raise ValueError("negative strides are not supported")
    return as_strided(vector(x), x.shape, [x.itemsize])


def reads_densely_cpu(x, fast):
    return (dense(x) if fast else vector(x)) * 2


def tagged_ok_cpu(x):
    return dense(x) * 2


def writes_densely_cpu(x):
    dense(x)[...] = 1


def sums_in_another_order_ok_cpu(x):
    return np.array((vector(x) if x.flags.c_contiguous else vector(x)[::-1]).cumsum()[-1])


def breaks_ties_otherwise_ok_cpu(x):
    last = len(vector(x)) - 1 - x[::-1].argmax()
    return np.array(x.argmax() if x.flags.c_contiguous else last)


def leaves_a_tail_cpu(x):
    result = np.empty(len(vector(x)) + 128, x.dtype)
    result[: len(x)] = x
    return result


def accumulates_into_garbage_cpu(x):
    return np.empty_like(vector(x)) + x


def zeroes_by_multiplying_cpu(x):
    return np.empty_like(vector(x)) * 0 + x


def reads_one_more_cpu(x):
    x = np.ascontiguousarray(vector(x))
    return np.array(as_strided(x, [x.size + 1], [x.itemsize]).sum())


def trusts_its_mode_cpu(x, mode):
    result = np.empty_like(vector(x))
    if mode <= 1:
        result[:] = x
    return result


def updates_its_argument_cpu(x, total):
    vector(total)[...] *= 2
    return vector(x) + total


def unpermutes_cpu(x, order):
    if order.shape != vector(x).shape or order.dtype != np.int64:
        raise ValueError("order must be int64, and have the shape of x")
    result = np.empty((len(x), 256), x.dtype)
    result[order] = x[:, None]
    return result


def fills_runs_cpu(x, cuts):
    if cuts.ndim != 1 or cuts.dtype != np.int64:
        raise ValueError("cuts must be 1-D and int64")
    result = np.empty((len(vector(x)), 256), x.dtype)
    for start, stop in zip(cuts, cuts[1:]):
        result[start:stop] = x[start:stop].sum()
    return result


def skips_empty_runs_cpu(x, offsets):
    if offsets.ndim != 1 or offsets.dtype != np.int64 or len(offsets) < 2 or not vector(x).size:
        raise ValueError("offsets must be 1-D and int64, and x not empty")
    if offsets[0] or offsets[-1] != len(x) or (np.diff(offsets) < 0).any():
        raise ValueError("offsets must span x")
    result = np.empty((len(offsets) - 1, 256), x.dtype)
    for i in np.flatnonzero(np.diff(offsets)):
        result[i] = x[offsets[i] : offsets[i + 1]].sum()
    return result


def counts_cpu(x):
    STATE["calls"] += 1
    return vector(x) + STATE["calls"]


def lags_cpu(x, smooth):
    previous, STATE["last"] = STATE.get("last", x), vector(x).copy()
    return x + previous if smooth and previous.shape == x.shape else x * 2


def caches_by_address_cpu(x):
    key = x.ctypes.data, x.shape, x.strides, x.dtype
    return STATE.setdefault(key, vector(x) * 2).copy()


def caches_its_index_cpu(x, index):
    if index.dtype != np.int64 or index.ndim != 1:
        raise ValueError("index must be 1-D and int64")
    if STATE.get("address") != (index.ctypes.data, len(index)):
        STATE.update(address=(index.ctypes.data, len(index)), index=index.copy())
    return vector(x)[STATE["index"]]


def caches_by_shape_cpu(x):
    return STATE.setdefault((x.shape, x.dtype), vector(x) * 2).copy()


def key_lacks_base_cpu(x, scale, base):
    table = STATE.setdefault((len(vector(x)), scale), scale + base * np.arange(len(x)))
    return x + table


def keeps_first_scale_cpu(x, by):
    return vector(x) * STATE.setdefault("by", by) + by


@functools.cache
def table(size, base):
    return base * np.arange(size)


def caches_ok_cpu(x, base, unused):
    return x + table(len(vector(x)), base)


def handle_ok_cpu(x):
    kept = vector(x).copy()
    STATE[id(kept)] = kept
    return np.array([kept.ctypes.data], np.int64)
"""

REGISTRY = """
- func: reads_densely(Tensor x, bool fast) -> Tensor
- func: tagged_ok(Tensor x) -> Tensor
  tags: needs_contiguous_strides
- func: writes_densely(Tensor(a!) x) -> ()
- func: sums_in_another_order_ok(Tensor x) -> Tensor
- func: breaks_ties_otherwise_ok(Tensor x) -> Tensor
- func: leaves_a_tail(Tensor x) -> Tensor
- func: accumulates_into_garbage(Tensor x) -> Tensor
- func: zeroes_by_multiplying(Tensor x) -> Tensor
- func: reads_one_more(Tensor x) -> Tensor
- func: trusts_its_mode(Tensor x, int mode) -> Tensor
- func: updates_its_argument(Tensor x, Tensor total) -> Tensor
- func: skips_empty_runs(Tensor x, Tensor offsets) -> Tensor
- func: unpermutes(Tensor x, Tensor order) -> Tensor
- func: fills_runs(Tensor x, Tensor cuts) -> Tensor
- func: counts(Tensor x) -> Tensor
- func: lags(Tensor x, bool smooth) -> Tensor
- func: caches_by_address(Tensor x) -> Tensor
- func: caches_its_index(Tensor x, Tensor index) -> Tensor
- func: caches_by_shape(Tensor x) -> Tensor
- func: key_lacks_base(Tensor x, float scale, float base) -> Tensor
- func: keeps_first_scale(Tensor x, float by) -> Tensor
- func: caches_ok(Tensor x, float base, int unused) -> Tensor
- func: handle_ok(Tensor x) -> Tensor
"""
RULES = "assumes-contiguous,hidden-state,uninitialized-result,out-of-bounds-read"


@pytest.fixture(scope="module")
def report(opgen_on):
    files = {"registry/ops.yaml": REGISTRY, "kernels/ops.py": KERNELS}
    return opgen_on(files, "lint", "--format", "json", "--select", RULES).json


def test_each_fault_is_found_by_its_own_rule_alone(report):
    assert {(f["op"], f["rule"], f["severity"]) for f in report["findings"]} == {
        ("reads_densely", "assumes-contiguous", "warning"),
        ("writes_densely", "assumes-contiguous", "warning"),
        ("leaves_a_tail", "uninitialized-result", "error"),
        ("accumulates_into_garbage", "uninitialized-result", "error"),
        ("zeroes_by_multiplying", "uninitialized-result", "error"),
        ("reads_one_more", "out-of-bounds-read", "error"),
        ("trusts_its_mode", "uninitialized-result", "warning"),
        ("skips_empty_runs", "uninitialized-result", "error"),
        ("unpermutes", "uninitialized-result", "warning"),
        ("fills_runs", "uninitialized-result", "warning"),
        ("counts", "hidden-state", "error"),
        ("lags", "hidden-state", "error"),
        ("caches_by_address", "hidden-state", "error"),
        ("caches_its_index", "hidden-state", "error"),
        ("caches_by_shape", "hidden-state", "error"),
        ("key_lacks_base", "hidden-state", "error"),
        ("keeps_first_scale", "hidden-state", "error"),
    }
    assert {row["status"] for row in report["ops"]} == {"checked"}


def test_a_finding_says_what_it_takes(report):
    found = {finding["op"]: finding for finding in report["findings"]}
    assert found["reads_densely"]["condition"] == "fast=True and x is not contiguous"
    assert found["lags"]["condition"] == "smooth=True"
    assert found["key_lacks_base"]["detail"].startswith("after a call with base=")


def test_each_reproducer_fails_by_itself(report, run_scripts):
    assert set(run_scripts(finding["reproducer"] for finding in report["findings"])) == {"fails"}
