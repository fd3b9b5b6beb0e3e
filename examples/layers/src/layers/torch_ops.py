"""Importing this registers every op as `torch.ops.layers.NAME`."""

from .generated.torch_ops import LIBRARIES

__all__ = ["LIBRARIES"]
