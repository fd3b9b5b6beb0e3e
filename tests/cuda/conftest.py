import numpy as np
import pytest

from opgen.emulator.cupy.standin import HostImports
from opgen.runtime import RawKernel
from opgen.runtime.folder import KernelFolder

SOURCE = """{before}
extern "C" __global__ void k(const float* x, float* y, long long n) {{
  const int t = threadIdx.x;
  const long long i = blockIdx.x * blockDim.x + t;
  {body}
}}"""


@pytest.fixture
def on_host(compiler, tmp_path):
    """Call a function of CuPy arrays as `Operator.on_host` would."""
    imports = HostImports(KernelFolder(tmp_path))
    return lambda function, *args, **kwargs: imports.around(function)(*args, **kwargs)


@pytest.fixture
def run(on_host):
    """Launch a kernel's body on `x` and a result `y` of its size, in blocks of 64 threads."""

    def launch(body, x=None, *, before="", options=(), fresh=False, threads=64, **keywords):
        kernel = RawKernel(SOURCE.format(before=before, body=body), "k", options)

        def function(x):
            import cupy

            y = (cupy.empty if fresh else cupy.zeros)(x.size, np.float32)
            kernel((-(-x.size // threads),), (threads,), (x, y, x.size), **keywords)
            return y

        return on_host(function, np.arange(1, 129, dtype="f") if x is None else np.asarray(x, "f"))

    return launch
