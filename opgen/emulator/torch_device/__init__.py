"""Gives a CPU build of torch two CUDA devices, whose memory is the host's.

Importing this changes nothing, and does not import torch.
"""

from opgen.emulator.gpus import DEFAULT_GPU, GPUS, Gpu
from opgen.errors import OpgenError

_claimed: str | None = None


def enable(gpu: str | None = None) -> None:
    """Turn the device on, for the rest of the process. Call it before any library looks for one.

    Raises OpgenError, which says what to install, if it cannot work here.
    """
    global _claimed
    gpu = gpu or DEFAULT_GPU
    if gpu not in GPUS:
        raise OpgenError(f"the emulated device cannot be `{gpu}`; choose from {', '.join(GPUS)}")
    if _claimed:
        return
    from opgen.emulator.torch_device.build import library_path

    library_path()  # It explains a torch that is missing, which an import would not.
    from opgen.emulator.torch_device.install import install

    _claimed = gpu
    install(GPUS[gpu])


def is_enabled() -> bool:
    return _claimed is not None


def require() -> None:
    """For a reproducer that asks what the sanitizer saw, which a real GPU would let pass."""
    if not is_enabled():
        raise OpgenError("only the emulated device shows this; run it with a CPU build of torch")


def claimed_gpu() -> Gpu:
    return GPUS[_claimed or DEFAULT_GPU]


def enabling_source() -> str:
    """For a script that has imported torch: it is to use a GPU if there is one, and else this."""
    return (
        "if not torch.cuda.is_available():\n"
        "    from opgen.emulator import torch_device\n"
        f"    torch_device.enable({_claimed!r})"
    )
