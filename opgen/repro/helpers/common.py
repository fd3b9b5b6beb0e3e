"""Call an op and find its tensors, in any array library."""

import ctypes
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

# An op that takes its arguments by name, and a function that makes such arguments anew.
Function = Callable[..., Any]
Arguments = Callable[[], dict[str, Any]]

# What uninitialized memory holds unless a check says otherwise: 2e8 as a float32.
USUAL_FILL = 0x4D


class KernelError(Exception):
    """The user's code raised `error`."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error

    def __str__(self) -> str:
        first_line = str(self.error).strip().partition("\n")[0]
        return f"{type(self.error).__name__}: {first_line}".removesuffix(": ")[:300]


def attempt(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except KernelError:
        raise
    except Exception as error:
        raise KernelError(error) from error


def called(op: Function, arguments: Arguments) -> Any:
    return attempt(op, **arguments())


def raised_by(call: Callable[[], Any]) -> KernelError | None:
    try:
        call()
    except KernelError as error:
        return error
    return None


def raises(op: Function, arguments: Arguments, name: str) -> bool:
    """Whether a call raises an exception of the class with that name."""
    raised = raised_by(lambda: called(op, arguments))
    return bool(raised and type(raised.error).__name__ == name)


def raises_alone(call: Callable[[], Any], control: Callable[[], Any]) -> KernelError | None:
    """What `call` raises, where `control` returns."""
    control()
    return raised_by(call)


def repeated(check: Callable[[], Any], seconds: float = 2) -> Any:
    """The first fault that a check finds in 3,000 tries, or in as many as there is time for."""
    end = time.monotonic() + seconds
    for _ in range(3000):
        if (fault := check()) or time.monotonic() > end:
            return fault
    return None


def labelled(value: Any, label: str) -> dict[str, Any]:
    """All that is no list in a value, under labels such as `result[1]`."""
    if not isinstance(value, list | tuple):
        return {label: value}
    items = (labelled(item, f"{label}[{index}]") for index, item in enumerate(value))
    return {key: leaf for each in items for key, leaf in each.items()}


def tensors_in(**values: Any) -> dict[str, Any]:
    found = {}
    for name, value in values.items():
        if isinstance(value, (list, tuple)):
            found.update(tensors_in(**labelled(value, name)))
        elif hasattr(value, "dtype") and not isinstance(value, type):
            found[name] = value
    return found


def mapped(change: Callable[[str, Any], Any], values: dict[str, Any]) -> dict[str, Any]:
    """The arguments with `change(label, value)` for all in them that is no list."""

    def changed(label: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [changed(f"{label}[{index}]", item) for index, item in enumerate(value)]
        return change(label, value)

    return {name: changed(name, value) for name, value in values.items()}


def with_aliased_results(op: Function) -> Function:
    """A `custom_op` raises in place of returning an alias. This returns what its kernel did."""

    def call(**values: Any) -> Any:
        try:
            return op(**values)
        except RuntimeError as error:
            # The first such frame is the op's own. Any later one is of an op that its kernel calls.
            frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
            own = next((f for f in frames if f.f_code.co_name == "backend_impl"), None)
            if not own or own.f_locals.get("result") is None:
                raise
            return own.f_locals["result"]

    return call


def seeded(op: Function, seed: Callable[[], None]) -> Function:
    def call(**values: Any) -> Any:
        seed()
        return op(**values)

    return call


def fill_new_memory(byte: int, sizes: Iterable[int] = ()) -> None:
    """Make uninitialized memory hold `byte`: what glibc hands out, and NumPy's spare blocks."""
    if sys.platform == "linux" and hasattr(libc := ctypes.pythonapi, "mallopt"):
        libc.mallopt(-6, byte ^ 0x1FF)  # M_PERTURB, which 0 would switch off
        bytearray(5003)  # This sorts the freed blocks, which could otherwise miss the fill.
    for size in sizes:
        [np.full(size, byte, np.uint8) for _ in range(8)]


def with_new_memory(op: Function, byte: int, sizes: Iterable[int] = ()) -> Function:
    def call(**values: Any) -> Any:
        fill_new_memory(byte, sizes)
        try:
            return op(**values)
        finally:
            fill_new_memory(USUAL_FILL)

    return call


def in_a_new_process(function: Callable[[], Any]) -> Callable[[], Any]:
    """The function in a fork, which leaves this process as it was."""

    def call() -> Any:
        ours, theirs = multiprocessing.Pipe()
        if not (pid := os.fork()):
            try:
                theirs.send((function(), None))
            except KernelError as error:
                theirs.send((None, KernelError(RuntimeError(str(error)))))
            except Exception as error:  # It is not the kernel's, so it must not pass for a refusal.
                theirs.send((None, RuntimeError(f"{type(error).__name__}: {error}")))
            finally:
                os._exit(0)
        theirs.close()
        try:
            result, raised = ours.recv()
        except EOFError:
            result, raised = None, KernelError(RuntimeError("the call did not return"))
        os.waitpid(pid, 0)
        if raised:
            raise raised
        return result

    return call
