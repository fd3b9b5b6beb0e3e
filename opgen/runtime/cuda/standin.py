"""NumPy in the place of CuPy, so that a function written for CuPy runs on the host."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from opgen.runtime.cuda.program import ON_HOST, RawKernel
from opgen.runtime.cuda.toolchain import UnavailableError
from opgen.runtime.folder import KernelFolder

# Large in every dtype, so that an element which a kernel skips cannot pass for a right answer.
_POISON = 0x7B
# A kernel that runs a little past its result then spoils nothing else.
_SLACK_BYTES = 1 << 14


class HostImports:
    """While this is entered, `import cupy` gives the stand-in.

    If the folder's modules take names from CuPy as they load, they are loaded a second time, so
    that the reference and the real kernels keep the real CuPy.
    """

    def __init__(self, folder: KernelFolder) -> None:
        self._package = f"{folder.package}." if folder.imports_cupy else None
        self._modules: dict[str, ModuleType] = {"cupy": _stand_in()}
        self._depth = 0

    @staticmethod
    @cache
    def of(folder: KernelFolder) -> HostImports:
        return HostImports(folder)

    def around(self, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def on_host(*args: Any, **kwargs: Any) -> Any:
            with self:
                return kernel(*args, **kwargs)

        on_host.__wrapped__ = kernel  # type: ignore[attr-defined]
        return on_host

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._swap()

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._swap()

    def _swap(self) -> None:
        ON_HOST.set(self._depth > 0)
        names = ["cupy"]
        if self._package:
            names += [name for name in list(sys.modules) if f"{name}.".startswith(self._package)]
        removed = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        sys.modules.update(self._modules)
        self._modules = removed


def _raw_kernel(
    code: str | None, name: str, options: Sequence[str] = (), backend: str = "nvrtc", **flags: Any
) -> RawKernel | _Absent:
    """NVRTC's verdict only counts for source that CuPy would hand to it as it stands."""
    if code is None or backend != "nvrtc" or any(flags.values()):
        return _Absent("a cupy.RawKernel that is not plain NVRTC source")
    return RawKernel(code, name, options)


class _RawModule:
    def __init__(self, *, code: str | None = None, **settings: Any) -> None:
        settings.pop("name_expressions", None)
        self.get_function = partial(_raw_kernel, code, **settings)


class _Absent:
    """A part of CuPy with no counterpart. A module may name it, but no kernel can use it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> _Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._name.endswith("Kernel"):  # Defined as its module loads, and called later.
            return _Absent(f"{self._name}()")
        raise UnavailableError(f"{self._name} cannot run on the host")


def _stand_in() -> ModuleType:
    def from_numpy(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(np, name, _Absent(f"cupy.{name}"))

    module = ModuleType("cupy", __doc__)
    vars(module).update(
        __getattr__=from_numpy,
        RawKernel=_raw_kernel,
        RawModule=_RawModule,
        asnumpy=np.array,
        get_array_module=lambda *arrays: module,
        empty=_poisoned,
        empty_like=_poisoned_like,
    )
    return module


def _poisoned(shape: Any, dtype: Any = float, order: Any = "C") -> Any:
    """`empty`, but never holding what an earlier call left there."""
    return _poisoned_like(np.empty(shape, dtype, order))


def _poisoned_like(*args: Any, **kwargs: Any) -> Any:
    like = np.empty_like(*args, **kwargs)
    memory = np.full(like.nbytes + _SLACK_BYTES, _POISON, np.uint8)
    return np.ndarray(like.shape, like.dtype, memory, strides=like.strides)
