import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from opgen.runtime import Overloads, as_dtype, working_dtype

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def ops():
    if str(ROOT) not in sys.path:
        sys.path.insert(0, str(ROOT))
    return importlib.import_module("generated").ops


@pytest.fixture(scope="session")
def demo(ops):
    """`torch.ops.demo`."""
    torch = pytest.importorskip("torch")
    importlib.import_module("generated.torch_ops")
    return torch.ops.demo


@pytest.fixture(scope="session")
def overloads(ops):
    """Every overload of the demo library, by its name."""
    found = [value for value in vars(ops).values() if isinstance(value, Overloads)]
    return {op.__name__: op for family in found for op in family}


@pytest.fixture(scope="session")
def sample():
    """Valid NumPy arguments for an overload. The same seed gives the same arguments."""

    def arguments(op, *, floating="float32", integer="int32", shape=(5, 3, 7), **chosen):
        rng = np.random.default_rng(0)
        is_bitwise = op.__name__.startswith(("bitwise", "__"))

        def tensor(name):
            if name == "mask":
                return rng.random(shape[1:]) < 0.5
            if is_bitwise:
                low, high = (0, 6) if name == "other" else (-100, 100)
                return rng.integers(low, high, shape).astype(integer)
            if name in ("rstd", "out1"):
                return rng.uniform(0.5, 2, shape[:-1]).astype(working_dtype(floating))
            is_channels = op.__name__.startswith("batch_norm") and name not in ("input", "out")
            size = shape[1:2] if is_channels else shape[-1:] if name == "weight" else shape
            values = rng.normal(size=size)
            return np.asarray(
                abs(values) + 0.5 if name == "running_var" else values, as_dtype(floating)
            )

        given = {"other": 3, "value": -2.5, "size": [4, 3], "lr": 0.1, "weight_decay": 0.01}
        given |= {"dim": -1, "start": 1, "length": 2, "approximate": False} | chosen
        values = {}
        for p in op.parameters:
            if p.is_tensor:
                values[p.name] = [tensor(p.name), tensor(p.name)] if p.is_list else tensor(p.name)
            else:
                values[p.name] = given.get(p.name, p.default)
        return op.signature.split(values)

    return arguments
