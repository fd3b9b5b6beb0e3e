"""Says how autotuning goes on the emulated device, where no configuration is faster."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class TuningChoice:
    """`winner` counts round each kernel's configurations.

    A launch that `is_timed` is the first for its key, so the kernel runs before it for nothing.
    """

    winner: int = 0
    is_timed: bool = False


_CHOICE: ContextVar[TuningChoice | None] = ContextVar("opgen_tuning", default=None)


def choice() -> TuningChoice:
    return _CHOICE.get() or TuningChoice()


@contextmanager
def autotuning(winner: int = 0, is_timed: bool = False) -> Iterator[None]:
    token = _CHOICE.set(TuningChoice(winner, is_timed))
    try:
        yield
    finally:
        _CHOICE.reset(token)
