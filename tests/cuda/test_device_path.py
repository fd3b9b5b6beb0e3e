"""`opgen lint --device cuda`, on a stand-in whose faults are late and sticky."""

import subprocess
import sys
from pathlib import Path

KERNELS = """
    import cupy
    import numpy as np

    TABLE = cupy.array([1])  # This starts CUDA as the module loads.

    def copy(x):
        if x.dtype != np.float32 or x.ndim != 1:
            raise TypeError("x must be 1-D and float32")
        return x.copy()

    def on_device(x):
        return cupy.array(x.get())

    def draws_cuda(x):
        cupy.random.rand()
        return on_device(x)

    def faults_cuda(x):
        result = on_device(x)
        cupy.state.has_faulted = bool(x.size > 60 and x.data.ptr % 16)
        return result
"""


def test_a_sticky_error_is_reported_and_fails_no_later_call(opgen, write):
    entry = "- func: {}(Tensor x) -> Tensor\n  dispatch: {{CPU: copy}}\n"
    root = write(
        {
            "registry/ops.yaml": "".join(map(entry.format, ("faults", "draws"))),
            "kernels/ops.py": KERNELS,
            "site/cupy.py": Path(__file__).with_name("sticky_cupy.py").read_bytes(),
        }
    )
    site = {"PYTHONPATH": f"{root / 'site'}:{Path(__file__).parents[2]}"}
    report = opgen("lint", "--device", "cuda", "--format", "json", "--jobs", "1", env=site).json
    found = {(each["op"].rpartition("::")[2], each["rule"]): each for each in report["findings"]}
    assert set(found) == {
        ("faults", "device-fault"),
        ("draws", "undeclared-randomness"),
    }
    assert [row["cuda"] for row in report["ops"]] == ["run on a GPU"] * 2
    fault = found["faults", "device-fault"]
    shown = subprocess.run(
        [sys.executable, "-c", fault["reproducer"]], env=site, capture_output=True, text=True
    )
    assert "AssertionError: the process lost its device to cudaErrorIllegalAddress" in shown.stderr
