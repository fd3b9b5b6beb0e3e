"""What older releases of torch decide when they are built, and newer ones ask the device."""

from typing import Any

import torch

from opgen.emulator.torch_device import library


def pinning_kernels() -> dict[str, Any]:
    if torch._C._dispatch_has_kernel_for_dispatch_key(
        "aten::_pin_memory", "CompositeExplicitAutograd"
    ):
        return {}
    return {"_pin_memory": _pinned, "is_pinned": _is_pinned}


def _pinned(tensor: Any, device: Any = None) -> Any:
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor)


def _is_pinned(tensor: Any, device: Any = None) -> bool:
    block = library.block_at(tensor.data_ptr())
    return block is not None and block.device == library.PINNED


class _GeneratorType(type):
    def __call__(cls, device: Any = "cpu") -> Any:
        device = torch.device(device)
        if device.type != "cuda":
            return torch._C.Generator(device)
        index = library.current_device() if device.index is None else device.index
        seed = torch._C.Generator().initial_seed()
        return torch.cuda.default_generators[index].clone_state().manual_seed(seed)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch._C.Generator)


def allow_cuda_generators() -> None:
    try:
        torch.Generator("cuda")
    except RuntimeError:
        torch.Generator = _GeneratorType("Generator", (), {"__module__": "torch"})
