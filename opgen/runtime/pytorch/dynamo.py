"""Keeping Dynamo out of the kernels that PyTorch's dispatcher calls."""

import torch
from torch._C._dynamo import eval_frame

from opgen.runtime.operator import Kernel


def untraced(kernel: Kernel) -> Kernel:
    """The kernel, made to run as it is written.

    After a graph break Dynamo traces each Python frame that it meets, and would run a kernel's
    NumPy calls with torch's dtypes.
    """
    if not hasattr(eval_frame, "set_code_exec_strategy"):
        disabled: Kernel = torch._disable_dynamo(kernel)
        return disabled
    # Unlike that wrapper, a mark on the code costs nothing for each call.
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return kernel
