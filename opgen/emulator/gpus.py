"""The GPUs that the emulated device can claim to be. Libraries choose their kernels by these."""

from dataclasses import dataclass

_KIB, _GIB = 1 << 10, 1 << 30


@dataclass(frozen=True)
class Gpu:
    """`shared_memory` is the most that one block can opt in to. Sizes are in bytes."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    threads_per_multiprocessor: int
    shared_memory: int
    memory: int
    l2_cache: int


GPUS = {
    "T4": Gpu("Tesla T4", (7, 5), 40, 1024, 64 * _KIB, 16 * _GIB, 4 << 20),
    "A100": Gpu("NVIDIA A100-SXM4-80GB", (8, 0), 108, 2048, 163 * _KIB, 80 * _GIB, 40 << 20),
    "A10": Gpu("NVIDIA A10", (8, 6), 72, 1536, 99 * _KIB, 24 * _GIB, 6 << 20),
    "L4": Gpu("NVIDIA L4", (8, 9), 58, 1536, 99 * _KIB, 24 * _GIB, 48 << 20),
    "H100": Gpu("NVIDIA H100 80GB HBM3", (9, 0), 132, 2048, 227 * _KIB, 80 * _GIB, 50 << 20),
    "B200": Gpu("NVIDIA B200", (10, 0), 148, 2048, 227 * _KIB, 180 * _GIB, 126 << 20),
}
DEFAULT_GPU = "H100"

EMULATED = "emulated"
DEVICES = ("cpu", "cuda", EMULATED)
