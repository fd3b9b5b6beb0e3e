"""The ops of layers, on NumPy and CuPy. `layers.torch_ops` adds PyTorch."""

from .generated import TensorMethods, ops

__all__ = ["TensorMethods", "ops"]
