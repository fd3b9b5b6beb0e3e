"""Call an op as PyTorch's compiler does. torch is imported only once one of these is called."""

import os
from typing import Any

from opgen.repro.helpers.common import Function


def without_data(value: Any, device: Any = None) -> Any:
    """An argument with empty tensors in place of its own, on `device` if one is given."""
    import torch

    if isinstance(value, torch.Tensor):
        where = device or value.device
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=where)
    if isinstance(value, torch.device):
        return torch.device(device or value)
    return [without_data(item, device) for item in value] if isinstance(value, list) else value


def on_blanks(op: Function, device: Any = None) -> Function:
    def call(**values: Any) -> Any:
        return op(**{name: without_data(value, device) for name, value in values.items()})

    return call


def on_fakes(op: Function, device: Any = None) -> Function:
    """The op as a tracer calls it, which runs its fake kernel."""
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    def call(**values: Any) -> Any:
        results = []
        with torch.inference_mode(False):
            make_fx(lambda: results.append(on_blanks(op, device)(**values)), tracing_mode="fake")()
        return results[0]

    return call


def under_autocast(op: Function, device: str) -> Function:
    import torch

    def call(**values: Any) -> Any:
        with torch.autocast(device):
            return op(**values)

    return call


def under_compile(op: Function) -> Function:
    """The op in a graph with dynamic shapes. Its other arguments are constants of the graph."""
    import torch

    held: dict[str, Any] = {}
    torch.compiler.reset()
    disabled = os.environ.pop("TORCHDYNAMO_DISABLE", None)
    graph = torch.compile(lambda: op(**held), backend="aot_eager", dynamic=True)
    if disabled:
        os.environ["TORCHDYNAMO_DISABLE"] = disabled

    def call(**values: Any) -> Any:
        held.update(values)
        return graph()

    return call
