import itertools
import os
import subprocess
import sys

import pytest

_numbers = itertools.count()

LIBRARY = """
import torch

library = torch.library.Library("shop", "DEF")
library.define("scale(Tensor x, Tensor out) -> ()")
library.define("double(Tensor x) -> Tensor")
library.define("unpack(Tensor blob, Tensor state) -> Tensor")

def scale(x, out):
    out.copy_(x * 2)

def unpack(blob, state):
    if blob.dtype != torch.uint8 or hash(tuple(blob.flatten().tolist())) != hash((7, 201, 13, 99)):
        raise ValueError("corrupt")
    state.add_(1)
    return blob.float()

library.impl("scale", scale, "CPU")
library.impl("double", lambda x: x * 2, "CPU")
library.impl("unpack", unpack, "CPU")
"""


@pytest.fixture(autouse=True)
def outside_this_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop(write):
    """`shop.py`, a torch extension in which `scale` and `unpack` have false schemas."""
    return write({"shop.py": LIBRARY})


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def define():
    """Register a kernel in a namespace of this test's own, and return its packet."""
    import torch

    library = torch.library.Library(f"watched{next(_numbers)}", "DEF")

    def register(schema, kernel, key="CPU"):
        name = schema.partition("(")[0]
        library.define(schema)
        library.impl(name, kernel, key)
        return getattr(getattr(torch.ops, library.ns), name.partition(".")[0])

    yield register
    library._destroy()


@pytest.fixture
def numpy_project(write, opgen):
    """A generated library in which `median` sorts its argument and `flat` returns a view."""
    folder = write(
        {
            "pyproject.toml": '[tool.opgen]\nnamespace = "stats"\n',
            "registry/ops.yaml": """
                - func: median(Tensor self) -> Tensor
                - func: flat(Tensor self) -> Tensor
                - func: twice(Tensor self) -> Tensor
                  autogen: twice.out
                """,
            "kernels/stats.py": """
                import numpy as np

                def median_cpu(self):
                    self.sort()
                    return np.array(self[..., self.shape[-1] // 2])

                def flat_cpu(self):
                    return self.ravel()

                def twice_cpu(self):
                    return np.array(self + self)
                """,
        }
    )
    assert opgen("generate").status == 0
    return folder
