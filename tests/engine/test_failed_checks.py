"""A check that failed, or that never reached the kernel's work, is not a pass."""

import json

import pytest

from opgen.checks.rule import all_rules
from opgen.detectors.catalogue import DETECTORS

# Each detector raises on the op that has its name. The module is loaded in opgen's own worker.
BROKEN_DETECTORS = """
import numpy as np
from opgen.detectors.catalogue import DETECTORS

def plant(detector, applies, check):
    def is_victim(self):
        return type(self) is detector and self.op.schema.name == detector.__name__

    detector.applies = lambda self: is_victim(self) or applies(self)
    detector.check = lambda self, call: planted if is_victim(self) else check(self, call)

for each in [(detector, detector.applies, detector.check) for detector in DETECTORS]:
    plant(*each)

def copy(x):
    return np.array(x)
"""
NAMES = [detector.__name__ for detector in DETECTORS]


@pytest.fixture(scope="module")
def broken_detectors(opgen_on):
    entries = (f"- func: {name}(Tensor x) -> Tensor\n  dispatch: {{CPU: copy}}\n" for name in NAMES)
    files = {"registry/ops.yaml": "".join(entries), "kernels/ops.py": BROKEN_DETECTORS}
    rules = ",".join(rule.name for rule in all_rules().values() if rule.kinds)
    return opgen_on(files, "lint", "--format", "json", "--select", rules)


@pytest.mark.parametrize("detector", NAMES)
@pytest.mark.slow
def test_a_detector_that_raises_ends_the_run_with_status_2(broken_detectors, detector):
    (row,) = (row for row in json.loads(broken_detectors.out)["ops"] if row["op"] == detector)
    assert row["status"] == "not-checked"
    assert "opgen itself failed on it: NameError: name 'planted'" in row["reason"]
    assert broken_detectors.status == 2
    assert detector in broken_detectors.err.replace(",", " ").replace(".", " ").split()


@pytest.mark.parametrize(
    "plant",
    [
        "from opgen.detectors import call; call.tolerance_of = lambda *given: planted",
        "from opgen.fuzz import judge; judge.reproducer = lambda *given: planted",
    ],
    ids=["a comparison", "a reproducer"],
)
def test_so_does_a_fault_in_what_a_detector_calls(lint_kernels, plant):
    source = f"""
        import numpy as np
        {plant}

        def f_cpu(x):
            return np.array(x * 2)

        def f_into(x, *, out):
            out[...] = x * 2.001
            x[...] = 3
            return out
    """
    out = "f.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)\n  dispatch: {CPU: f_into}"
    result = lint_kernels(["f(Tensor x) -> Tensor", out], source)
    (row,) = (row for row in json.loads(result.out)["ops"] if row["op"] == "f.out")
    assert result.status and "opgen itself failed on it: NameError" in row["reason"]


IDLE = {
    "samples.py": """
        import numpy as np

        SAMPLES = {"early": [(np.ones((0, 4)), np.ones(4), np.ones(4))]}
    """,
    "registry/ops.yaml": """
        - func: bad_shape(Tensor x) -> Tensor
        - func: early(Tensor input, Tensor weight, Tensor(a!) state) -> Tensor
        - func: no_rows(Tensor x, Tensor(a!) state) -> Tensor
        - func: strays(Tensor x, Tensor(a!) state) -> Tensor
        - func: sound(Tensor x, int n=2) -> Tensor
    """,
    "kernels/ops.py": """
        import numpy as np

        def bad_shape_cpu(x):
            return np.array(x)

        def bad_shape_shape(x):
            return x.no_such_attribute

        def early_cpu(input, weight, state):
            if input.size:
                raise RuntimeError("unsupported")
            return np.array(input)

        def no_rows_cpu(x, state):
            return np.zeros((0, 4), np.float32)

        def strays_cpu(x, state):
            if x.ndim != 1 or not x.size or not x.flags.c_contiguous:
                raise ValueError("x must be a contiguous 1-D array that is not empty")
            return np.lib.stride_tricks.as_strided(x, (x.size + 1,))[-1:].copy()

        def sound_cpu(x, n=2):
            if x.ndim != 2:
                raise ValueError("x must be 2-D")
            return x.copy()
    """,
}


@pytest.fixture(scope="module")
def idle(opgen_on):
    flags = "--samples", "samples.py", "--select", "fake-mismatch,unused-mutation"
    return opgen_on(IDLE, "lint", "--format", "json", *flags)


def row_of(result, op):
    return next(row for row in result.json["ops"] if row["op"] == op)


def test_a_shape_function_that_always_raises_is_an_error(idle):
    (finding,) = (found for found in idle.json["findings"] if found["op"] == "bad_shape")
    assert (finding["rule"], finding["severity"]) == ("fake-mismatch", "error")
    assert "no_such_attribute" in finding["detail"]


@pytest.mark.parametrize(
    ("op", "reason"),
    [("early", "empty tensors"), ("no_rows", "empty results"), ("strays", "read outside")],
)
def test_an_op_that_did_no_work_is_not_checked(idle, op, reason):
    row = row_of(idle, op)
    assert (row["status"], row["example"]) == ("not-checked", None)
    assert reason in row["reason"]
    assert ("unused-mutation", op, "state") not in idle.findings


def test_a_checked_op_shows_a_call_that_it_accepted(idle):
    row = row_of(idle, "sound")
    assert row["status"] == "checked"
    assert row["example"].startswith("sound(x=float32[") and row["example"].endswith("], n=2)")
    assert row["example"].count(",") == 2


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import forgotten_dependency", "cannot import kernels.ops: ModuleNotFoundError"),
        ("raise SystemExit(0)", "cannot import kernels.ops: SystemExit"),
        ("def broken(:", "cannot import kernels/ops.py"),
    ],
)
def test_a_kernel_module_that_does_not_import_is_status_2(lint_kernels, source, said):
    result = lint_kernels(["f(Tensor x) -> Tensor"], f"{source}\ndef f_cpu(x): return x.copy()")
    assert result.status == 2 and said in result.err and "Traceback" not in result.err


def test_a_run_that_checked_nothing_says_so(opgen, write):
    write({"registry/ops.yaml": "- func: f(Tensor x) -> Tensor"})
    write({"kernels/ops.py": "def f_cpu(x):\n    raise ValueError('never')"})
    result = opgen("lint", "--strict")
    assert result.status == 1 and "No errors" not in result.out
    assert result.out.startswith("Nothing was checked. 0 ops checked, 1 not checked (f: no valid")
