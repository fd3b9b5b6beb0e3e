"""Helpers that work with any array library. The detectors call these too."""

import ctypes
import mmap
import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


def fill_new_memory(byte: int, sizes: Iterable[int] = range(1024)) -> None:
    """Make uninitialised memory hold `byte`: what glibc hands out, and NumPy's spare blocks."""
    if sys.platform == "linux" and hasattr(libc := ctypes.pythonapi, "mallopt"):
        libc.mallopt(-6, byte ^ 0x1FF)  # M_PERTURB, which 0 would switch off
    for size in sizes:
        [np.full(size, byte, np.uint8) for _ in range(8)]


def watched(image: bytes, mappings: list[tuple[mmap.mmap, mmap.mmap]]) -> mmap.mmap:
    """A private mapping follows its file, but for the pages that have been written."""
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(image)
        shared = mmap.mmap(file.fileno(), 0)
        mappings.append((shared, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)))
    return mappings[-1][1]


def before_a_fresh_page(image: bytes) -> memoryview:
    """A copy of `image` that ends where a page begins that nothing has touched."""
    end = len(image) + -len(image) % mmap.PAGESIZE
    memory = mmap.mmap(-1, end + mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory[end - len(image) : end] = image
    return memoryview(memory)[end - len(image) : end]


def next_page_was_touched(memory: memoryview) -> bool:
    """The system maps a fresh page only when it is first read or written."""
    end = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + len(memory)
    mapped = ctypes.c_ubyte()
    ctypes.pythonapi.mincore(ctypes.c_void_p(end), ctypes.c_size_t(1), ctypes.byref(mapped))
    return bool(mapped.value & 1)


def withheld_result(error: BaseException) -> Any:
    """What a `custom_op` returned, if torch then raised because it was an alias. Otherwise None."""
    # The first such frame is the op's own. Any later one is of an op that its kernel calls.
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "backend_impl":
            return frame.f_locals.get("result")
    return None


def returned_by(call: Callable[[], Any]) -> Any:
    """The kernel's result, even where `custom_op` raises in place of returning it."""
    try:
        return call()
    except RuntimeError as error:
        if (result := withheld_result(error)) is None:
            raise
        return result


def raised_by(call: Callable[[], Any]) -> Exception | None:
    try:
        call()
    except Exception as error:
        return error
    return None


def in_a_new_process(function: Callable[[], Any]) -> Any:
    """What a function returns in a fork, which leaves this process as it was."""
    ours, theirs = multiprocessing.Pipe()
    if not (pid := os.fork()):
        try:
            theirs.send(function())
        finally:
            os._exit(0)
    theirs.close()
    result = ours.recv()
    os.waitpid(pid, 0)
    return result
