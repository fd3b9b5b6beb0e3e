"""The C classes under `torch.cuda.Stream` and `torch.cuda.Event`, which a CPU build lacks."""

import time
from typing import Any, Self

import torch

from opgen.emulator.torch_device import library
from opgen.emulator.torch_device.waits import host_waits

CUDA = 1  # c10::DeviceType::CUDA


class StreamBase(torch.Stream):  # type: ignore[misc]
    """A stream's handle is its id. All work is done at once, so a stream orders nothing."""

    priority: int

    def __new__(
        cls,
        priority: int = 0,
        stream_id: int | None = None,
        device_index: int | None = None,
        device_type: int = CUDA,
        stream_ptr: int | None = None,
    ) -> Self:
        if stream_id is None:
            stream_id = library.loaded().opgen_new_stream() if stream_ptr is None else stream_ptr
        index = library.current_device() if device_index is None else device_index
        stream: Self = super().__new__(cls, stream_id, index, device_type)
        stream.priority = priority
        return stream

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3


class EventBase:
    """An event is the time at which it was recorded."""

    device: Any = None
    enable_timing = False
    _seconds: float | None = None

    def __new__(cls, enable_timing: bool = False, **flags: bool) -> Self:
        event = super().__new__(cls)
        event.enable_timing = enable_timing
        return event

    @property
    def cuda_event(self) -> int:
        return 0 if self._seconds is None else id(self)

    def record(self, stream: Any) -> None:
        self.device, self._seconds = stream.device, time.perf_counter()

    def wait(self, stream: Any) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        if self._seconds is not None:
            host_waits("Event.synchronize()")

    def elapsed_time(self, end_event: Self) -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._seconds - self._seconds) * 1000
