"""Lint gives NumPy kernels bfloat16 and float8 inputs."""

import pytest

REGISTRY = """
    - func: halve(Tensor x) -> Tensor
      tags: pointwise
    - func: widen(Tensor q) -> Tensor
      tags: pointwise
    - func: copy(Tensor x) -> Tensor
      tags: pointwise
"""
KERNELS = """
    import numpy as np
    from opgen.runtime import FLOAT8, FLOATING, Pointwise, require_dtype

    def halve_cpu(x):
        require_dtype(x=x)
        if x.dtype.name == "bfloat16":
            x *= x.dtype.type(0.5)
            return x.copy()
        return np.asarray(x / 2, x.dtype)

    def widen_cpu(q):
        require_dtype(FLOAT8, q=q)
        return q.astype("float32")
    widen_cuda = Pointwise("result = fabs(q);", dtypes=FLOAT8, dtype_of={"result": "float32"})

    def copy_cpu(x):
        if x.dtype.kind in "biuc":
            raise TypeError("x must be floating")
        return x.copy()
    copy_cuda = Pointwise("result = x;", dtypes=FLOATING)
"""


@pytest.mark.usefixtures("compiler")
def test_faults_in_narrow_floats_are_found_and_a_kernel_may_lack_them(opgen, write):
    write({"registry/ops.yaml": REGISTRY, "kernels/ops.py": KERNELS})
    result = opgen("lint", "--format", "json", "--jobs", "1")
    assert sorted(result.findings) == [
        ("backend-mismatch", "widen", None),
        ("undeclared-mutation", "halve", "x"),
    ]
    assert all("import ml_dtypes" in found["reproducer"] for found in result.json["findings"])
