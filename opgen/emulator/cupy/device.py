"""Stand-ins for CuPy's device, streams and events. The host never has to wait."""

from typing import Any, Self

from opgen.emulator import limits
from opgen.emulator.faults import UnavailableError
from opgen.runtime.cuda.program import DEFAULT_SHARED_BYTES


class Absent:
    """A part of CuPy with no counterpart. A module may name it, but no kernel can use it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{self._name}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._name.endswith((".fuse", ".rawkernel", ".create_ufunc")):
            return _Defined(self._name)
        return self._refuse()

    def _refuse(self, *args: Any) -> Any:
        raise UnavailableError(f"{self._name} cannot run on the host")

    __getitem__ = __setitem__ = __bool__ = __index__ = __iter__ = __enter__ = __exit__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __instancecheck__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _refuse
    __hash__ = object.__hash__


class _Defined(Absent):
    """A kernel or a decorator, which is made as its module loads and called later."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_decorating = len(args) == 1 and callable(args[0])
        return self if is_decorating else self._refuse()


class _Context:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def use(self) -> Self:
        return self

    def synchronize(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(Absent(f"cupy.cuda.{type(self).__name__}"), name)


class _Attributes(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise UnavailableError(f"the host has no device attribute {name}")


class Device(_Context):
    id = 0
    compute_capability = "90"
    attributes = _Attributes(
        MaxThreadsPerBlock=limits.MAX_THREADS,
        MaxSharedMemoryPerBlock=DEFAULT_SHARED_BYTES,
        MaxSharedMemoryPerBlockOptin=limits.MAX_SHARED_BYTES,
        MultiProcessorCount=4,  # Few, since a grid that is sized by them runs one block at a time.
        WarpSize=32,
    )

    def __init__(self, device: Any = None) -> None:
        if int(device or 0):
            raise UnavailableError("the host stands in for device 0 alone")

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __hash__(self) -> int:
        return self.id


def device_properties(device: int) -> dict[str, int]:
    attributes = Device(device).attributes
    return _Attributes(
        major=9,
        minor=0,
        maxThreadsPerBlock=attributes["MaxThreadsPerBlock"],
        multiProcessorCount=attributes["MultiProcessorCount"],
        sharedMemPerBlock=attributes["MaxSharedMemoryPerBlock"],
        sharedMemPerBlockOptin=attributes["MaxSharedMemoryPerBlockOptin"],
        warpSize=attributes["WarpSize"],
    )


class Event(_Context):
    done = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def record(self, stream: Any = None) -> None:
        pass


class Stream(_Context):
    ptr = 0
    null: "Stream"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def record(self, event: Event | None = None) -> Event:
        return event or Event()

    def wait_event(self, event: Event) -> None:
        pass


Stream.null = Stream()
