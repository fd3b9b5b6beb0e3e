import importlib
import sys
from itertools import count
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from opgen.codegen.generate import generate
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
    """Just enough of CuPy to be told from NumPy, since a real array needs a device."""

    class ndarray:
        device = SimpleNamespace(id=0)

        def __init__(self, shape=(3,)):
            self.shape, self.dtype = shape, np.dtype("float64")

    module = ModuleType("cupy")
    module.ndarray = ndarray
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module
