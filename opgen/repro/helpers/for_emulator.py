"""Helpers for the emulated device, where those for torch do not serve."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from opgen.repro.helpers.common import USUAL_FILL, Function


def with_new_memory(op: Function, byte: int, sizes: Iterable[int] = ()) -> Function:
    """The device has an allocator of its own, whose usual fill the sanitizer knows."""
    from opgen.emulator.torch_device import is_enabled, library

    def call(**values: Any) -> Any:
        is_other = byte != USUAL_FILL and is_enabled()
        with library.new_memory_filled(byte) if is_other else nullcontext():
            return op(**values)

    return call
