"""Who is tracing a call, if anyone, and so what a kernel may not decide from data."""

import sys
from typing import Any

import torch

_Mode = torch._C._TorchDispatchModeKey


def is_tracing() -> bool:
    """Whether calls go into a graph, which will not run our Python again."""
    modes = map(torch._C._get_dispatch_mode, (_Mode.FAKE, _Mode.PROXY, _Mode.FUNCTIONAL))
    return any(mode is not None for mode in modes) or torch.compiler.is_compiling()


def in_transform() -> bool:
    """Whether one of `torch.func`'s transforms is still to see the call."""
    return bool(torch._C._are_functorch_transforms_active())


def dynamo_node() -> Any:
    """The node that Dynamo is running on fake tensors, or None."""
    utils = sys.modules.get("torch._dynamo.utils")
    return utils.get_current_node() if utils else None
