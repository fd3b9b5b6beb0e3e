import importlib
import sys
from itertools import count
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from opgen.codegen.generate import generate
from opgen.runtime.cuda.program import Program
from opgen.sources.project import load_project
from opgen.sources.registry import read_registry

NUMBERS = count()
PRELUDE = "import numpy as np\nfrom opgen.runtime import *\n"


@pytest.fixture
def regenerate(tmp_path):
    def run(**options):
        project = load_project(tmp_path)
        return generate(read_registry(project.registry, project), **options)

    return run


@pytest.fixture
def library(write, regenerate, tmp_path, monkeypatch):
    """Generate a project and import it. It is in a package of its own, so that many can coexist."""

    def build(registry, kernels=""):
        package = f"library{next(NUMBERS)}"
        settings = f"""
            [tool.opgen]
            namespace = "{package}"
            kernels = "{package}/kernels"
            generated = "{package}/generated"
        """
        module = tmp_path / package / "kernels/ops.py"
        write({"pyproject.toml": settings, "registry/ops.yaml": registry, module: kernels})
        write({f"{package}/__init__.py": ""})
        module.write_text(PRELUDE + module.read_text())
        regenerate()
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(f"{package}.generated")

    return build


@pytest.fixture
def nvrtc():
    pytest.importorskip("cuda.bindings.nvrtc")


@pytest.fixture
def mock_cupy(monkeypatch):
    """Enough of CuPy to take the device's path, since a real array needs a device.

    Its arrays are no NumPy arrays. Its `RawKernel` takes what CuPy's does, and runs on the host.
    """

    class Device:
        def __init__(self, index=0):
            self.id = index

        def __enter__(self):
            module.entered.append(self)

        def __exit__(self, *exception):
            module.entered.pop()

    class ndarray:
        device = Device()

        def __init__(self, array):
            self.array, self.data = array, SimpleNamespace(ptr=array.ctypes.data)
            for name in ("shape", "dtype", "strides", "size", "ndim", "itemsize"):
                setattr(self, name, getattr(array, name))

        def astype(self, dtype):
            return ndarray(self.array.astype(dtype))

        def __setitem__(self, index, value):
            self.array[index] = value.array

    def raw_kernel(code, name, options):
        def launch(grid, block, args, *, shared_mem):
            assert type(grid) is type(block) is type(args) is tuple
            assert all(arg.size == 1 for arg in args if isinstance(arg, np.ndarray))
            unwrapped = [getattr(arg, "array", arg) for arg in args]
            Program(code, [name], options).launch_on_host(name, grid, block, unwrapped, shared_mem)

        return launch

    module = ModuleType("cupy")
    module.ndarray, module.RawKernel, module.entered = ndarray, raw_kernel, []
    module.cuda = SimpleNamespace(Device=Device)
    module.empty = lambda shape, dtype: ndarray(np.empty(shape, dtype))
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module
