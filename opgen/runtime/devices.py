"""Runs a CUDA kernel on the device of its arguments. CuPy itself uses the current one."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from opgen.runtime.arrays import import_cupy, is_cupy, leaves
from opgen.runtime.signature import Signature


def on_its_device(op: str, signature: Signature, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """With no array, the device is the one that a `Device` argument names, as in "cuda:1"."""
    naming = [parameter.name for parameter in signature.parameters if parameter.element == "Device"]

    def run(*args: Any, **kwargs: Any) -> Any:
        devices = [each.device for each in leaves([args, *kwargs.values()]) if is_cupy(each)]
        if len(indices := {device.id for device in devices}) > 1:
            listed = " and ".join(f"cuda:{index}" for index in sorted(indices))
            raise ValueError(f"{op}: cannot mix devices: {listed}")
        if naming and not devices:
            values = signature.join(args, kwargs)
            suffixes = (str(values[name]).partition(":")[2] for name in naming)
            devices = [import_cupy().cuda.Device(int(suffix)) for suffix in suffixes if suffix]
        with devices[0] if devices else nullcontext():
            return kernel(*args, **kwargs)

    return run
