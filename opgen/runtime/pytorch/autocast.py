"""What an op's tensors are cast to under `torch.autocast`."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from opgen.runtime.arrays import leaves, map_leaves
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.pytorch import kernels, overloads
from opgen.runtime.signature import Values

KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}

_CPU, _CUDA = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, k)) for k in KEYS.values())
# As in PyTorch, float64 and float8 were chosen on purpose, and are left alone.
_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)


def disabled() -> AbstractContextManager[None]:
    guard: AbstractContextManager[None] = torch._C._ExcludeDispatchKeyGuard(_CPU | _CUDA)
    return guard


def kernel(op: Operator, device_type: str) -> Kernel:
    """The kernel for an Autocast key. It casts by the op's policy, and calls the op again."""

    def is_castable(tensor: Any) -> bool:
        return tensor.dtype in _CASTABLE and tensor.device.type == device_type

    def dtypes(given: Values, names: tuple[str, ...]) -> set[Any]:
        return {t.dtype for t in leaves([given[name] for name in names]) if is_castable(t)}

    def cast_and_call(*args: Any, **kwargs: Any) -> Any:
        given = kernels.bound(op, args, kwargs)
        low = torch.get_autocast_dtype(device_type)
        target = {"low": low, "float32": torch.float32}.get(op.autocast)
        if target is None and len(dtypes(given, op.signature.tensors)) > 1:
            target = torch.float32
        with disabled():
            # A written tensor cannot be replaced, so if it has another dtype nothing is cast.
            if target and dtypes(given, op.signature.written) <= {target}:
                for name in op.signature.tensors:
                    given[name] = map_leaves(
                        lambda t: t.to(target) if t is not None and is_castable(t) else t,
                        given[name],
                    )
            try:
                return overloads.call(op, given)
            except TypeError as error:
                if low in dtypes(given, op.signature.tensors):
                    error.add_note(
                        f"This is under autocast. If {op.name} does not take {low}, "
                        "give its entry `autocast: float32`."
                    )
                raise

    return cast_and_call
