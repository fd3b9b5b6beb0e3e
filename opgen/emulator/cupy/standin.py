"""Runs a function that was written for CuPy on the host, with NumPy arrays going in and out."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from opgen.emulator.cupy import installed
from opgen.emulator.cupy.array import DeviceArray, to_host
from opgen.emulator.cupy.modules import PACKAGES, Finder, Generator, stand_in
from opgen.emulator.faults import UnavailableError
from opgen.emulator.memory import ADDRESSED, Allocation
from opgen.runtime.arrays import leaves
from opgen.runtime.cuda.program import ON_HOST
from opgen.runtime.folder import Definition, KernelFolder

_FINDER = Finder()


class HostImports:
    """While this is entered, `import cupy` gives the stand-in.

    If the folder's modules take names from CuPy as they load, they are loaded a second time, so
    that the reference and the real kernels keep the real CuPy.
    """

    def __init__(self, folder: KernelFolder) -> None:
        self._packages = (*PACKAGES, folder.package) if folder.imports_cupy else PACKAGES
        self._modules: dict[str, ModuleType] = {"cupy": stand_in("cupy")}
        self._depth = 0
        self._folder = folder
        self.needed_by: set[str] = set()

    @staticmethod
    @cache
    def of(folder: KernelFolder) -> HostImports:
        return HostImports(folder)

    def load(self, definition: Definition) -> Any:
        """Load a reference or a shape function, even from a module that needs a device to load.

        Such a module is loaded with the stand-in, and its name is added to `needed_by`.
        """
        if definition.module not in self.needed_by:
            try:
                return self._folder.load(definition)
            except Exception as error:
                if not (self._folder.imports_cupy and _lacks_device(error)):
                    raise
        with self:
            loaded = self._folder.load(definition)
        self.needed_by.add(definition.module)
        return loaded

    def around(self, kernel: Callable[..., Any]) -> Callable[..., Any]:
        """The kernel as a function of NumPy arrays, which it sees as a device's."""
        installed.description()  # Now, so that no call is timed while CuPy is imported.
        names = list(inspect.signature(kernel).parameters)

        def on_host(*args: Any, **kwargs: Any) -> Any:
            labels = [*names, *[None] * len(args)]
            placed = _Placement()
            args = tuple(map(placed.on_device, args, labels))
            kwargs = {name: placed.on_device(value, name) for name, value in kwargs.items()}
            try:
                with self:
                    returned = kernel(*args, **kwargs)
            except ImportError as error:
                raise UnavailableError(
                    f"it needs a module that is missing here: {error}"
                ) from error
            finally:
                ADDRESSED.difference_update(array.data.mem for array in placed.arrays.values())
            if any(isinstance(leaf, np.ndarray) for leaf in leaves(returned)):
                raise TypeError(
                    "the CUDA kernel returned a NumPy array, which is not on the device"
                )
            return to_host(returned, [])

        on_host.__wrapped__ = kernel  # type: ignore[attr-defined]
        return on_host

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._was_on_host = ON_HOST.set(True)
            sys.meta_path.insert(0, _FINDER)
            self._swap()

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._swap()
            sys.meta_path.remove(_FINDER)
            ON_HOST.reset(self._was_on_host)

    def _swap(self) -> None:
        prefixes = tuple(f"{package}." for package in self._packages)
        names = [
            *self._packages,
            *(name for name in list(sys.modules) if name.startswith(prefixes)),
        ]
        removed = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        sys.modules.update(self._modules)
        self._modules = removed


def _lacks_device(error: Exception) -> bool:
    """Whether CuPy is not installed, or its driver or runtime has refused a call."""
    is_missing = isinstance(error, ModuleNotFoundError) and error.name in PACKAGES
    return is_missing or type(error).__module__.startswith("cupy_backends.")


class _Placement:
    """The arguments of one call, as a device's. An array that is given twice stays one object."""

    def __init__(self) -> None:
        self.arrays: dict[int, DeviceArray] = {}

    def on_device(self, value: Any, name: str | None) -> Any:
        if isinstance(value, np.ndarray):
            array = DeviceArray.over(value, Allocation.around(value, name))
            return self.arrays.setdefault(id(value), array)
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return Generator(value)
        if isinstance(value, list | tuple):
            items = [self.on_device(item, f"{name}[{index}]") for index, item in enumerate(value)]
            return items if isinstance(value, list) else tuple(items)
        return value
