"""Proves that 32-bit arithmetic wraps in a huge launch, by running a few of its blocks."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from opgen.emulator import journal
from opgen.emulator.faults import FaultKind, KernelFault, SourceLine, Thread
from opgen.emulator.memory import Allocation
from opgen.emulator.sanitizer.library import Attempt

_WRAP = 1 << 32
_VERBS = ("reads", "writes", "atomically updates")


def probe(
    run_block: Callable[[tuple[int, ...]], Attempt],
    body: bytes,
    locate: Callable[[int], SourceLine | None],
    line: SourceLine | None,
) -> None:
    """Journal an overflow, if there is one. `body` holds the values that the kernel is given."""
    first = run_block((0, 0, 0))
    fault = truncated_count(first.grid.kernel, body, bool(first.launch.touch_count), line)
    if fault := fault or _wrapped_offset(first, run_block, locate):
        journal.record(fault)


def truncated_count(
    kernel: str, body: bytes, does_work: bool, line: SourceLine | None
) -> KernelFault | None:
    """A parameter that has only the low 32 bits of a tensor's count of elements.

    Below 2^32 it may be unsigned, and is then right. A kernel that does nothing shows it is not.
    """
    whole = set(np.frombuffer(body, np.uint64, len(body) // 8).tolist())
    halves = set(np.frombuffer(body, np.uint32, len(body) // 4).tolist())
    for tensor in journal.named_tensors():
        count = math.prod(tensor.shape)
        low = count % _WRAP
        is_lost = count >= _WRAP or (count >= _WRAP // 2 and not does_work)
        if is_lost and low in halves - {0, *tensor.shape, *tensor.strides} and count not in whole:
            summary = f"{kernel} is given the {count} elements of `{tensor.name}` as a 32-bit "
            summary += f"count, which wraps to {(low + _WRAP // 2) % _WRAP - _WRAP // 2}"
            return KernelFault(FaultKind.INDEX_OVERFLOW, summary, (), tensor.address, line=line)
    return None


def _wrapped_offset(
    first: Attempt,
    run_block: Callable[[tuple[int, ...]], Attempt],
    locate: Callable[[int], SourceLine | None],
) -> KernelFault | None:
    """An access of the last block that falls short of its place by a multiple of 2^32 bytes."""
    sizes = first.grid.sizes.grid
    corner = tuple(size - 1 for size in sizes)
    last = run_block(corner)
    neighbours = [
        (steps, _addresses(run_block(tuple(int(axis == each) for each in range(3)))))
        for axis, steps in enumerate(corner)
        if steps
    ]
    starts = _addresses(first)
    for touch in last.launch.touches[: last.launch.touch_count]:
        start, site = starts.get(touch.site), touch.site
        home = start and next(_holding(last, start), None)
        if not start or not home:
            continue
        is_outside = not any(_holding(last, touch.address))
        # Where it would be if each block moved on as the second does, or else its nearest place.
        meant = [start + sum(steps * (at.get(site, start) - start) for steps, at in neighbours)]
        if is_outside and home.start - touch.address > _WRAP // 4:
            meant.append(home.start + (touch.address - home.start) % _WRAP)
        shortfalls = (address - touch.address for address in meant if not home.distance(address))
        if any(shortfall > 0 and not shortfall % _WRAP for shortfall in shortfalls):
            thread = Thread((0,), corner if any(corner[1:]) else corner[:1], locate(site))
            place = "outside" if home.distance(touch.address) else "the wrong elements of"
            summary = f"{thread} of {first.grid.kernel} computes an offset in 32 bits, which "
            summary += f"wraps, and so {_VERBS[touch.action]} {place} "
            summary += home.label or "a temporary array"
            return KernelFault(FaultKind.INDEX_OVERFLOW, summary, [thread], home.start)
    return None


def _addresses(attempt: Attempt) -> dict[int, int]:
    """The first address that the block's first thread used at each site."""
    touches = attempt.launch.touches[: attempt.launch.touch_count]
    return {touch.site: touch.address for touch in touches}


def _holding(attempt: Attempt, address: int) -> Iterator[Allocation]:
    return (each for each in attempt.memory if not each.distance(address))
