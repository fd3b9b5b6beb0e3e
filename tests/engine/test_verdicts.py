"""Nothing that was seen is lost, and noise is no finding."""

import re
from pathlib import Path

import pytest

KERNELS = """
import ctypes, os, time
import numpy as np

CALLS = {"ring": 0, "rarely": 0}


def vector(x):
    if x.dtype != np.float32 or x.ndim != 1 or not x.size or not x.flags.c_contiguous:
        raise ValueError("x must be a contiguous 1-D float32 array that is not empty")
    return x


def shuffled(parts):
    return sorted(parts, key=lambda part: os.urandom(4))


def ring_cpu(x, table, n):
    vector(x)
    if table.shape != (len(x), 3):
        raise ValueError("table must have shape [len(x), 3]")
    CALLS["ring"] += 1
    if CALLS["ring"] == 100:
        ctypes.string_at(0)
    return x * 2


def dies_once_cpu(x):
    vector(x)
    if not os.path.exists(DONE):
        os.mkdir(DONE)
        os.abort()
    return x * 2


def rarely_cpu(x):
    vector(x)
    CALLS["rarely"] += 1
    if CALLS["rarely"] % 100 == 0:
        x[0] = 7
    return x * 0


def spins_cpu(x, scale):
    if scale.shape != ():
        raise ValueError("scale must be 0-D")
    while vector(x).size > 256:
        time.sleep(1)
    return x * 2


def slow_cpu(x):
    time.sleep(vector(x).size // 100 * (x.size / 2000))
    return x * 2


def dies_in_its_shape_cpu(x):
    vector(x)[...] = 1
    return x * 2


def dies_in_its_shape_shape(x):
    os.abort()


def peak_cpu(x):
    best = np.empty((len(vector(x)), 512), np.float32)
    return np.where(best > abs(x[:, None]), best, abs(x[:, None]))


def typed_cpu(x, by):
    vector(x)
    if by is True:
        x += 1
    return x * 2


def unordered_sum_cpu(x):
    return np.array(sum(part.sum() for part in shuffled(np.array_split(vector(x), 8))))


def half_sum_cpu(x):
    parts = np.array_split(vector(x).clip(-9, 9).astype(np.float16), 8)
    return np.array(sum(part.sum() for part in shuffled(parts)), np.float32)


def compact_cpu(x):
    return np.concatenate(shuffled(np.array_split(np.flatnonzero(vector(x) > 0), 4)))


def widen_cpu(x):
    return np.cumsum(vector(x), dtype=np.longdouble)
"""
UNARY = "dies_once", "rarely", "slow", "dies_in_its_shape", "peak", "widen"
NOISY = "unordered_sum", "half_sum", "compact"
REGISTRY = "".join(
    [
        *(f"- func: {name}(Tensor x) -> Tensor\n" for name in UNARY),
        *(f"- func: {n}(Tensor x) -> Tensor\n  tags: nondeterministic_bitwise\n" for n in NOISY),
        "- func: ring(Tensor x, Tensor table, int n) -> Tensor\n",
        "- func: spins(Tensor x, Tensor scale) -> Tensor\n",
        "- func: typed(Tensor x, Scalar by) -> Tensor\n",
    ]
)


@pytest.fixture(scope="module")
def report(opgen_on, tmp_path_factory):
    done = tmp_path_factory.mktemp("once") / "done"
    files = {"registry/ops.yaml": REGISTRY, "kernels/ops.py": f"DONE = {str(done)!r}\n{KERNELS}"}
    flags = "--format", "json", "--timeout", "1", "--ignore", "missing-variant,unused-kernel"
    return opgen_on(files, "lint", *flags).json


def gaps_of(report, op):
    return next(row["gaps"] for row in report["ops"] if row["op"] == op)


def test_each_fault_has_its_verdict_and_noise_has_none(report):
    assert {(f["op"], f["rule"], f["severity"]) for f in report["findings"]} == {
        ("ring", "kernel-crash", "error"),
        ("dies_once", "kernel-crash", "warning"),
        ("rarely", "undeclared-mutation", "error"),
        ("spins", "kernel-crash", "error"),
        ("dies_in_its_shape", "kernel-crash", "error"),
        ("dies_in_its_shape", "undeclared-mutation", "error"),
        ("peak", "uninitialized-result", "error"),
        ("typed", "undeclared-mutation", "error"),
    }
    assert {row["status"] for row in report["ops"]} == {"checked"}


def test_what_had_no_verdict_is_named_on_the_op(report):
    assert "did not return within" in gaps_of(report, "slow")[0]
    assert "vary between identical calls" in gaps_of(report, "compact")[0]
    assert gaps_of(report, "widen") == []
    assert [note for note in report["notes"] if note.startswith("slow: ")]


def test_a_crash_on_an_empty_list_is_a_missing_input_check(lint_kernels):
    source = """
        import os

        def f_cpu(x, parts):
            return x * 2 if parts else os.abort()
    """
    (found,) = lint_kernels(["f(Tensor x, Tensor[] parts) -> Tensor"], source).json["findings"]
    assert (found["severity"], found["oddity"]) == ("warning", "`parts` is empty")


def test_each_error_is_proved(report, run_scripts):
    scripts = [f["reproducer"] for f in report["findings"] if f["severity"] == "error"]
    assert set(run_scripts(scripts)) == {"fails"}


def test_a_check_that_timed_out_fails_strict_and_is_not_cached(opgen, write, tmp_path):
    source = f"""
        import ctypes, time

        STATE = {{}}

        def f_cpu(x):
            if not STATE:
                STATE["is_later"] = ctypes.CDLL(None).mkdir({bytes(tmp_path / "first")!r}, 0o700)
                time.sleep(60 if STATE["is_later"] else 0)
            return x.copy()
    """
    write({"registry/ops.yaml": "- func: f(Tensor x) -> Tensor", "kernels/ops.py": source})
    result = opgen("lint", "--select", "hidden-state", "--timeout", "0.5", "--strict")
    assert result.status == 1 and "1 op checked only in part" in result.out
    assert "f: the check for hidden state did not return within 0.5 s" in result.out


def test_the_relation_in_the_manual(lint_kernels, write, run_scripts):
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    relation = re.search(r"```python\n(# opgen/detectors/refusals.py\n.*?)```", manual, re.DOTALL)
    write({"kernels/_refusals.py": relation[1]})
    source = """
        import numpy as np
        from kernels._refusals import AfterARefusal
        from opgen.detectors.catalogue import DETECTORS

        DETECTORS.append(AfterARefusal)
        PENDING = []

        def leaks_cpu(x):
            PENDING.append(x)
            assert x.ndim == 1
            result = np.full(x.shape, len(PENDING))
            PENDING.clear()
            return result

        def sound_cpu(x):
            return np.ones(x.shape)
    """
    schemas = [f"{name}(Tensor x) -> Tensor" for name in ("leaks", "sound")]
    (found,) = lint_kernels(schemas, source, "--select", "hidden-state").json["findings"]
    assert (found["op"], found["severity"]) == ("leaks", "error")
    assert found["detail"].startswith("after a call of another rank, result[0] is 2, not 1")
    assert run_scripts([found["reproducer"]]) == ["fails"]
