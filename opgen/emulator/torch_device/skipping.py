"""Skips the work of torch's own ops on large tensors, and keeps the layout of their results."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from opgen.emulator import huge
from opgen.emulator.faults import UnavailableError

_CUDA = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)


class SkipLargeOps(TorchDispatchMode):  # type: ignore[misc]
    """A skipped op leaves its arguments as they are, and returns new memory."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports Dynamo at the first op, which takes seconds."""
        return False

    def __torch_dispatch__(
        self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        huge.take_step()
        kwargs = kwargs or {}
        if op.namespace != "aten":
            # The user's own op runs, and the ops that it calls come back here.
            with self:
                return op.redispatch(_CUDA, *args, **kwargs)
        tensors = _tensors((args, kwargs))
        is_large = any(tensor.numel() > huge.LARGE for tensor in tensors)
        numbers = [leaf for leaf in tree_leaves(args) if isinstance(leaf, int)]
        may_grow = _product([*numbers, *(tensor.numel() for tensor in tensors)]) > huge.LARGE
        if op.is_view or torch.Tag.inplace_view in op.tags or not may_grow:
            return op(*args, **kwargs)
        twins = {id(tensor): _like(tensor, "meta") for tensor in tensors}
        meta_args, meta_kwargs = tree_map_only(torch.Tensor, lambda x: twins[id(x)], (args, kwargs))
        if "device" in kwargs:
            meta_kwargs["device"] = "meta"
        try:
            layouts = op(*meta_args, **meta_kwargs)
        except RuntimeError as error:
            if is_large:
                raise UnavailableError(f"{op} needs the values of a huge tensor") from error
            return op(*args, **kwargs)
        if not is_large and all(layout.numel() <= huge.LARGE for layout in _tensors(layouts)):
            return op(*args, **kwargs)
        given = {id(twins[id(tensor)]): tensor for tensor in tensors}
        device = kwargs.get("device") or max(tensors, key=lambda each: each.is_cuda).device
        if torch.device(device).type != "cuda":
            raise UnavailableError(f"{op} makes a huge tensor on the host")
        return tree_map_only(
            torch.Tensor, lambda x: given[id(x)] if id(x) in given else _like(x, device), layouts
        )


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _product(sizes: list[int]) -> int:
    """No op that is given only these sizes makes a tensor of more elements."""
    return math.prod(max(abs(size), 1) for size in sizes)


def _like(tensor: Any, device: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
